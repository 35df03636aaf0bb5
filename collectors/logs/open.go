package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

var errNotAFile = errors.New("it is not a regular file")

// kernelFilesystems have files that pass for regular, but that block or lose what is read, as /proc/kmsg does.
var kernelFilesystems = []int64{
	unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC,
	unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.SECURITYFS_MAGIC,
}

// openRegular opens a regular file and nothing else. It looks before it opens,
// since merely opening a FIFO or a device can block, or disturb its user.
// flags may hold O_NOFOLLOW.
func openRegular(path string, flags int) (*os.File, error) {
	handle, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC|flags, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(handle)

	var file unix.Stat_t
	var filesystem unix.Statfs_t
	if err := errors.Join(unix.Fstat(handle, &file), unix.Fstatfs(handle, &filesystem)); err != nil {
		return nil, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	if file.Mode&unix.S_IFMT != unix.S_IFREG || slices.Contains(kernelFilesystems, filesystem.Type) {
		return nil, &fs.PathError{Op: "open", Path: path, Err: errNotAFile}
	}
	// This name reaches the very file that was looked at.
	descriptor, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", handle), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(descriptor), path), nil
}
