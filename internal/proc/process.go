// Package proc reads /proc and sysfs, and opens files inside another process's root.
// Much of what it reads belongs to an engine, so every read is bounded.
//
// The formats are those of https://man7.org/linux/man-pages/man5/proc.5.html. Files that
// are read seldom are left to prometheus/procfs; see [Process.Procfs].
package proc

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Process names a process's folder. It holds nothing open, so the PID may pass to another process.
type Process struct {
	// Mount is where the proc filesystem is, such as /proc.
	Mount string
	PID   int
}

// Path returns the path of a file in the process's folder, or of the folder if name is empty.
func (p Process) Path(name string) string {
	return filepath.Join(p.Mount, strconv.Itoa(p.PID), name)
}

// Procfs returns the process as prometheus/procfs reads it.
func (p Process) Procfs() (procfs.Proc, error) {
	mount, err := procfs.NewFS(p.Mount)
	if err != nil {
		return procfs.Proc{}, err
	}
	return mount.Proc(p.PID)
}

// Namespace returns the process's namespace of a kind, such as net:[4026531840] for "net".
// It is empty if that cannot be seen.
func (p Process) Namespace(kind string) string {
	link, _ := os.Readlink(p.Path("ns/" + kind))
	return link
}

// Environ returns all of the process's variables or none, so that a missing one means something.
// procfs's reader stops in silence at 1 MiB, which the variables of a namespace's Services can fill.
func (p Process) Environ() []string {
	const maxBytes = 8 << 20 // Linux lets a program start with 6 MiB
	file, err := os.Open(p.Path("environ"))
	if err != nil {
		return nil
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil || len(text) > maxBytes {
		return nil
	}
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == 0 })
}

// Stat is a part of a process's stat file. Discovery reads thousands in a round, so no more is parsed.
type Stat struct {
	Parent int
	// Start is in clock ticks since boot. An exec keeps it; a later process with the same PID has another.
	Start  uint64
	Zombie bool
	// HasMemory is false for a kernel thread, and for a process that is ending.
	HasMemory bool
}

// ParseStat returns false unless text is a stat file.
func ParseStat(text []byte) (stat Stat, ok bool) {
	// The process's name may hold spaces and brackets, so the fields are counted from its end.
	const stateField, parentField, startField, sizeField = 0, 1, 19, 20
	field := 0
	for word := range bytes.FieldsSeq(text[bytes.LastIndexByte(text, ')')+1:]) {
		switch field {
		case stateField:
			stat.Zombie = string(word) == "Z"
		case parentField:
			stat.Parent, _ = strconv.Atoi(string(word))
		case startField:
			stat.Start, _ = strconv.ParseUint(string(word), 10, 64)
		case sizeField:
			stat.HasMemory = string(word) != "0"
			return stat, true
		}
		field++
	}
	return Stat{}, false
}

// Field returns the value on the line "name: value" of a status or fdinfo file. It skips
// the first line, where a status file has the name that the process chose.
func Field(text []byte, name string) string {
	_, rest, _ := bytes.Cut(text, []byte("\n"+name+":"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(bytes.TrimSpace(value))
}

// readOwn returns a file of kvscope's, from the proc filesystem that holds the process's folder.
// That folder may be a link, so the path is not cleaned.
func (p Process) readOwn(name string) []byte {
	text, _ := ReadFile(p.Path("")+"/../self/"+name, nil)
	return text
}

// PIDOf returns what the process's proc filesystem calls the process behind a pidfd; zero if it does not show it.
func (p Process) PIDOf(pidfd int) int {
	pid, _ := strconv.Atoi(Field(p.readOwn(fmt.Sprint("fdinfo/", pidfd)), "Pid"))
	return pid
}

// LocalPID returns the process's PID in kvscope's own namespace, which is the one that
// system calls take. It returns false if the process has none there.
func (p Process) LocalPID() (int, bool) {
	// NSpid lists a process's PIDs from the namespace of the proc filesystem inwards.
	status, _ := ReadFile(p.Path("status"), nil)
	theirs := strings.Fields(Field(status, "NSpid"))
	depth := len(strings.Fields(Field(p.readOwn("status"), "NSpid"))) - 1
	if depth < 0 || depth >= len(theirs) {
		return 0, false
	}
	pid, _ := strconv.Atoi(theirs[depth])
	if depth == 0 {
		return pid, pid > 0
	}
	// Deeper down, it may be in a namespace beside ours, where the number means another process.
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, false
	}
	defer unix.Close(pidfd)
	return pid, strconv.Itoa(p.PIDOf(pidfd)) == theirs[0]
}
