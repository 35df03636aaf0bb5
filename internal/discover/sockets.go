package discover

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

const unixListening = 1 << 16

// findEndpoint returns neither endpoint nor failure if nothing listens yet.
func (s *Scanner) findEndpoint(listener engine.Listener, network network, owners []int) (*Endpoint, *model.Failure) {
	owned, err := s.socketsOf(owners)
	if errors.Is(err, fs.ErrPermission) {
		return nil, model.Failf(model.ReasonDenied,
			"its sockets cannot be listed: run kvscope as the engine's user, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, or name it with --engine")
	}
	// Under a process's folder, net/ shows its own network namespace.
	tables, err := procfs.NewFS(s.folder(owners[0]))
	if err != nil {
		return nil, nil // it has just ended
	}

	endpoint := &Endpoint{TLS: listener.TLS, network: network}
	if listener.UnixSocket != "" {
		held, listens := findUnixSocket(tables, owned, listener.UnixSocket)
		if !listens {
			return nil, nil
		}
		if endpoint.unix, err = s.jail(owners[0]).pin(listener.UnixSocket); err != nil {
			return nil, model.Failf(model.ReasonUnreachable, "its --uds socket: %v", err)
		}
		endpoint.socket = held
		return endpoint, nil
	}

	for _, row := range s.listenersIn(owners[0]) {
		if held, ok := owned[row.Inode]; ok && int(row.Address.Port()) == listener.Port {
			endpoint.socket, endpoint.bound = held, row.Address
			return endpoint, nil
		}
	}
	return nil, nil
}

// listenersIn reads each network namespace once a scan, however many servers are starting in it.
func (s *Scanner) listenersIn(pid int) []proc.Listener {
	namespace, unknown := os.Readlink(filepath.Join(s.folder(pid), "ns/net"))
	if listening, read := s.listeners[namespace]; read {
		return listening
	}
	listening, err := proc.Listeners(s.folder(pid)) // without a table, nothing is known to listen
	if err == nil && unknown == nil {
		s.listeners[namespace] = listening
	}
	return listening
}

// findUnixSocket goes by the path, because a front end also listens for its engine cores.
func findUnixSocket(tables procfs.FS, owned map[uint64]proc.Descriptor, path string) (proc.Descriptor, bool) {
	unix, err := tables.NetUNIX()
	if err != nil {
		return proc.Descriptor{}, false
	}
	path, _, _ = strings.Cut(path, " ") // as procfs cuts it
	for _, row := range unix.Rows {
		if held, ok := owned[row.Inode]; ok && row.Flags == unixListening && row.Path == path {
			return held, true
		}
	}
	return proc.Descriptor{}, false
}

// socketsOf returns the processes' sockets by inode. Only the first process's error counts.
func (s *Scanner) socketsOf(pids []int) (map[uint64]proc.Descriptor, error) {
	sockets := map[uint64]proc.Descriptor{}
	for i, pid := range pids {
		if err := proc.Descriptors(s.folder(pid), sockets); err != nil && i == 0 {
			return nil, err
		}
	}
	return sockets, nil
}

func (s *Scanner) folder(pid int) string { return filepath.Join(s.root, strconv.Itoa(pid)) }
