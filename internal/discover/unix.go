package discover

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// socketFile is the file of a Unix socket, inside its server's root.
type socketFile struct {
	owner proc.Process
	path  string
	// info tells it from another socket, which may take its path while it still listens.
	info fs.FileInfo
}

func findSocketFile(owner proc.Process, path string) (*socketFile, error) {
	handle, err := owner.Pin(path)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	if handle.Info.Mode().Type() != fs.ModeSocket {
		return nil, proc.ErrWrongType
	}
	return &socketFile{owner, path, handle.Info}, nil
}

func (f *socketFile) dial(ctx context.Context) (net.Conn, error) {
	handle, err := f.owner.Pin(f.path)
	if err != nil {
		return nil, fmt.Errorf("its --uds socket: %w", err)
	}
	defer handle.Close()
	if !os.SameFile(handle.Info, f.info) {
		return nil, model.Failf(model.ReasonUnreachable, "another socket has taken the place of its --uds socket")
	}
	return new(net.Dialer).DialContext(ctx, "unix", handle.Path())
}
