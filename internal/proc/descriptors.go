package proc

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Descriptor is a socket, by way of a file descriptor that holds it.
type Descriptor struct {
	path, target string
}

// StillOpen reports whether the descriptor still holds that socket.
func (d Descriptor) StillOpen() bool {
	target, err := os.Readlink(d.path)
	return err == nil && target == d.target
}

// Descriptors adds a process's sockets to a map by inode.
func Descriptors(folder string, sockets map[uint64]Descriptor) error {
	entries, err := os.ReadDir(filepath.Join(folder, "fd"))
	for _, entry := range entries {
		path := filepath.Join(folder, "fd", entry.Name())
		target, err := os.Readlink(path)
		if errors.Is(err, fs.ErrPermission) {
			return err
		}
		if inode, isSocket := SocketInode(target); isSocket {
			sockets[inode] = Descriptor{path, target}
		}
	}
	return err
}
