package proc

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxFiles is far above what a busy API server has open.
const maxFiles = 1 << 15

// ErrTooManyFiles ends a walk that would cost too much.
var ErrTooManyFiles = fmt.Errorf("it has more than %d open files", maxFiles)

// EachFile calls visit with each of a process's descriptors and what it leads
// to, as soon as that is read. It opens none of them, and stops at visit's first error.
func EachFile(folder string, visit func(number int, target string) error) error {
	table, err := os.Open(filepath.Join(folder, "fd"))
	if err != nil {
		return err
	}
	defer table.Close()
	names, err := table.Readdirnames(maxFiles + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if len(names) > maxFiles {
		return ErrTooManyFiles
	}
	at, target := int(table.Fd()), make([]byte, unix.PathMax)
	for _, name := range names {
		n, err := unix.Readlinkat(at, name, target)
		if errors.Is(err, fs.ErrPermission) {
			return err
		} else if err != nil {
			continue // closed meanwhile
		}
		number, _ := strconv.Atoi(name)
		if err := visit(number, string(target[:n])); err != nil {
			return err
		}
	}
	return nil
}

// SocketInode returns the inode in a descriptor's target, if that is a socket.
func SocketInode(target string) (uint64, bool) {
	digits, isSocket := strings.CutPrefix(target, "socket:[")
	if !isSocket {
		return 0, false
	}
	inode, err := strconv.ParseUint(strings.TrimSuffix(digits, "]"), 10, 64)
	return inode, err == nil
}
