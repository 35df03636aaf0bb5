package discover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/model"
)

const maxConfigBytes = 1 << 20

// jail opens paths as a process would, so that none leads out of its root.
type jail struct {
	// folder is the process's, in /proc.
	folder string
}

func (s *Scanner) jail(pid int) jail { return jail{s.folder(pid)} }

// locate returns a handle on a file of the wanted type without opening it, which
// could block on a FIFO or disturb a device. Its Name reaches that very file.
func (j jail) locate(name string, wanted fs.FileMode) (*os.File, error) {
	if !path.IsAbs(name) {
		directory, err := os.Readlink(filepath.Join(j.folder, "cwd"))
		if err != nil {
			return nil, errors.Unwrap(err)
		}
		name = directory + "/" + name
	}
	root, err := unix.Open(filepath.Join(j.folder, "root"), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(root)
	descriptor, err := unix.Openat2(root, name, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	})
	if err != nil {
		return nil, err
	}

	handle := os.NewFile(uintptr(descriptor), fmt.Sprintf("/proc/self/fd/%d", descriptor))
	if info, err := handle.Stat(); err != nil || info.Mode().Type() != wanted {
		handle.Close()
		return nil, errors.New("not the right type of file")
	}
	return handle, nil
}

func (j jail) readFile(name string) ([]byte, error) {
	handle, err := j.locate(name, 0)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	// Files in /proc pass for regular, and some block; all of them claim to be empty.
	if info, err := handle.Stat(); err != nil || info.Size() == 0 || info.Size() > maxConfigBytes {
		return nil, fmt.Errorf("it is empty, or larger than %d MiB", maxConfigBytes>>20)
	}
	file, err := os.Open(handle.Name())
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxConfigBytes))
}

// socketFile is a Unix socket's file. Another socket may take its path while it still listens.
type socketFile struct {
	jail jail
	path string
	info fs.FileInfo
}

func (j jail) pin(name string) (*socketFile, error) {
	handle, err := j.locate(name, fs.ModeSocket)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	info, err := handle.Stat()
	return &socketFile{j, name, info}, err
}

func (f *socketFile) dial(ctx context.Context) (net.Conn, error) {
	handle, err := f.jail.locate(f.path, fs.ModeSocket)
	if err != nil {
		return nil, fmt.Errorf("its --uds socket: %w", err)
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || !os.SameFile(info, f.info) {
		return nil, model.Failf(model.ReasonUnreachable, "another socket has taken the place of its --uds socket")
	}
	return new(net.Dialer).DialContext(ctx, "unix", handle.Name())
}
