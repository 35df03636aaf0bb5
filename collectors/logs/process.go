package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// process is a process as a proc filesystem shows it.
type process struct {
	procPath string
	pid      int
}

func (p process) path(parts ...string) string {
	return filepath.Join(append([]string{p.procPath, strconv.Itoa(p.pid)}, parts...)...)
}

func (p process) proc() (procfs.Proc, error) {
	fs, err := procfs.NewFS(p.procPath)
	if err != nil {
		return procfs.Proc{}, err
	}
	return fs.Proc(p.pid)
}

// started returns when the process began, or the zero time if that is unknown.
// It goes by the uptime, since the boot time is given only to the second.
func (p process) started(now func() time.Time) time.Time {
	const tick = time.Second / 100
	proc, err := p.proc()
	if err != nil {
		return time.Time{}
	}
	stat, err := proc.Stat()
	if err != nil {
		return time.Time{}
	}
	text, _ := os.ReadFile(filepath.Join(p.procPath, "uptime"))
	var uptime float64
	if _, err := fmt.Sscan(string(text), &uptime); err != nil {
		return time.Time{}
	}
	return now().Add(time.Duration(stat.Starttime)*tick - time.Duration(uptime*float64(time.Second)))
}

// target returns what a descriptor is open on, such as a path or pipe:[123].
func (p process) target(descriptor int) (string, error) {
	return os.Readlink(p.path("fd", strconv.Itoa(descriptor)))
}

// openOutput opens the regular file that the process writes to through a descriptor.
// That takes no path of the process's choosing, and reaches only what it can write.
func (p process) openOutput(descriptor int) (opened, error) {
	name := strconv.Itoa(descriptor)
	file, err := openRegular(p.path("fd", name), 0)
	if err != nil {
		return opened{}, err
	}
	flags, err := p.flags(name)
	if err == nil && flags&unix.O_ACCMODE == unix.O_RDONLY {
		err = fmt.Errorf("%s is not open for writing: %w", file.Name(), errNotAFile)
	}
	if err != nil {
		file.Close()
		return opened{}, err
	}
	return opened{file: file, appended: flags&unix.O_APPEND != 0}, nil
}

func (p process) flags(descriptor string) (int64, error) {
	proc, err := p.proc()
	if err != nil {
		return 0, err
	}
	info, err := proc.FDInfo(descriptor)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(info.Flags, 8, 64)
}

// findTee returns the tee that reads the pipe which a descriptor's target names.
func findTee(procPath, target string) (process, bool) {
	if !strings.HasPrefix(target, "pipe:") {
		return process{}, false
	}
	entries, _ := os.ReadDir(procPath)
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		reader := process{procPath, pid}
		if input, _ := reader.target(0); input != target {
			continue
		}
		if name, _ := os.ReadFile(reader.path("comm")); string(name) == "tee\n" {
			return reader, true
		}
	}
	return process{}, false
}
