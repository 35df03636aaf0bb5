package discover

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"

	"github.com/prometheus/procfs"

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

// findUnixSocket goes by the path, because a front end also listens for its engine cores.
func findUnixSocket(p proc.Process, held map[uint64]proc.File, path string) (proc.File, bool) {
	const listening = 1 << 16 // __SO_ACCEPTCON
	// Under a process's folder, net/ shows its own network namespace.
	tables, err := procfs.NewFS(p.Path(""))
	if err != nil {
		return proc.File{}, false
	}
	unix, err := tables.NetUNIX()
	if err != nil {
		return proc.File{}, false
	}
	path, _, _ = strings.Cut(path, " ") // as procfs cuts it
	for _, row := range unix.Rows {
		if socket, ok := held[row.Inode]; ok && row.Flags == listening && row.Path == path {
			return socket, true
		}
	}
	return proc.File{}, false
}
