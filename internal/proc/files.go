package proc

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// UsualFiles bounds a walk that is made in every round. It is far above what a busy API server has open.
	UsualFiles = 1 << 15
	// mostFiles is the highest limit that Linux lets a process have by default (fs.nr_open).
	mostFiles = 1 << 20
)

// ErrTooManyFiles refuses a walk that would cost too much.
var ErrTooManyFiles = errors.New("too many open files")

// File is one of a process's descriptors.
type File struct {
	Process Process
	Number  int
	// Target is what it led to when it was listed, such as a path or socket:[123].
	Target string
}

// Path reaches what the descriptor holds now.
func (f File) Path() string { return f.Process.Path("fd/" + strconv.Itoa(f.Number)) }

// StillOpen reports whether the descriptor still leads to Target.
func (f File) StillOpen() bool {
	target, err := os.Readlink(f.Path())
	return err == nil && target == f.Target
}

// Socket returns the inode of the descriptor's socket, if it holds one.
func (f File) Socket() (inode uint64, ok bool) {
	digits, isSocket := strings.CutPrefix(f.Target, "socket:[")
	if !isSocket {
		return 0, false
	}
	inode, err := strconv.ParseUint(strings.TrimSuffix(digits, "]"), 10, 64)
	return inode, err == nil
}

// EachFile calls visit with each of the process's descriptors as soon as that is read, unless
// there are more than limit. It opens none of them, and stops at visit's first error.
func (p Process) EachFile(limit int, visit func(File) error) error {
	folder, err := os.Open(p.Path("fd"))
	if err != nil {
		return err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(limit + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if len(names) > limit {
		return fmt.Errorf("%w: more than %d", ErrTooManyFiles, limit)
	}
	at, target := int(folder.Fd()), make([]byte, unix.PathMax)
	for _, name := range names {
		n, err := unix.Readlinkat(at, name, target)
		if errors.Is(err, fs.ErrPermission) {
			return err
		} else if err != nil {
			continue // closed meanwhile
		}
		number, _ := strconv.Atoi(name)
		if err := visit(File{p, number, string(target[:n])}); err != nil {
			return err
		}
	}
	return nil
}

// AddSockets adds the descriptors of the process's sockets to a map by inode.
func (p Process) AddSockets(sockets map[uint64]File) error {
	return p.EachFile(mostFiles, func(f File) error {
		if inode, ok := f.Socket(); ok {
			sockets[inode] = f
		}
		return nil
	})
}
