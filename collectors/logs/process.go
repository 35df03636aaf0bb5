package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/proc"
)

// descriptor is a process's stdout or stderr, or the file of its tee.
type descriptor struct{ proc.File }

func descriptorOf(p proc.Process, number int) descriptor {
	return descriptor{proc.File{Process: p, Number: number}}
}

// open opens the regular file that the process writes to through the descriptor.
// That takes no path of the process's choosing, and reaches only what it can write.
func (d descriptor) open() (opened, error) {
	file, err := proc.OpenRegular(d.Path(), 0)
	if err != nil {
		return opened{}, err
	}
	info, err := proc.ReadFile(d.Process.Path(fmt.Sprint("fdinfo/", d.Number)), nil)
	flags, _ := strconv.ParseInt(proc.Field(info, "flags"), 8, 64)
	if err == nil && flags&unix.O_ACCMODE == unix.O_RDONLY {
		err = fmt.Errorf("%s is not open for writing: %w", file.Name(), proc.ErrWrongType)
	}
	if err != nil {
		file.Close()
		return opened{}, err
	}
	return opened{file: file, appended: flags&unix.O_APPEND != 0}, nil
}

// findTee returns the first file of the tee that reads a pipe, which is named like pipe:[123].
func findTee(procPath, pipe string) (descriptor, bool) {
	const stdin, firstFile = 0, 3
	if !strings.HasPrefix(pipe, "pipe:") {
		return descriptor{}, false
	}
	entries, _ := os.ReadDir(procPath)
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		reader := proc.Process{Mount: procPath, PID: pid}
		if err != nil || !(proc.File{Process: reader, Number: stdin, Target: pipe}).StillOpen() {
			continue
		}
		if name, _ := os.ReadFile(reader.Path("comm")); string(name) == "tee\n" {
			return descriptorOf(reader, firstFile), true
		}
	}
	return descriptor{}, false
}

// startOf returns when a process began, or the zero time if that is unknown.
// It goes by the uptime, since the kernel gives the boot time only to the second.
func startOf(p proc.Process, now func() time.Time) time.Time {
	const tick = time.Second / 100 // USER_HZ
	text, _ := proc.ReadFile(p.Path("stat"), nil)
	stat, ok := proc.ParseStat(text)
	text, _ = proc.ReadFile(filepath.Join(p.Mount, "uptime"), nil)
	var uptime float64
	_, err := fmt.Sscan(string(text), &uptime)
	if !ok || err != nil {
		return time.Time{}
	}
	return now().Add(time.Duration(stat.Start)*tick - time.Duration(uptime*float64(time.Second)))
}
