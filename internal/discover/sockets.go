package discover

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/kvscope/kvscope/internal/launch"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	tcpListen     = 0x0a
	unixListening = 1 << 16
)

// socket is a listening socket, by way of the descriptor that holds it.
type socket struct {
	descriptor, target string
}

func (s socket) stillOpen() bool {
	target, err := os.Readlink(s.descriptor)
	return err == nil && target == s.target
}

// findEndpoint returns neither endpoint nor failure if nothing listens yet.
func (s *Scanner) findEndpoint(listener launch.Listener, network network, owners []int) (*Endpoint, *model.Failure) {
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

	for _, row := range tcpSockets(tables) {
		held, ok := owned[row.Inode]
		if bound, valid := netip.AddrFromSlice(row.LocalAddr); ok && valid && row.St == tcpListen && row.LocalPort == uint64(listener.Port) {
			endpoint.socket, endpoint.bound = held, netip.AddrPortFrom(bound.Unmap(), uint16(listener.Port))
			return endpoint, nil
		}
	}
	return nil, nil
}

// findUnixSocket goes by the path, because a front end also listens for its engine cores.
func findUnixSocket(tables procfs.FS, owned map[uint64]socket, path string) (socket, bool) {
	unix, err := tables.NetUNIX()
	if err != nil {
		return socket{}, false
	}
	path, _, _ = strings.Cut(path, " ") // as procfs cuts it
	for _, row := range unix.Rows {
		if held, ok := owned[row.Inode]; ok && row.Flags == unixListening && row.Path == path {
			return held, true
		}
	}
	return socket{}, false
}

//nolint:staticcheck // netlink, the advised way, sees another network namespace only with CAP_SYS_ADMIN
func tcpSockets(tables procfs.FS) procfs.NetTCP {
	v4, _ := tables.NetTCP()
	v6, _ := tables.NetTCP6() // a kernel without IPv6 has no such table
	return append(v4, v6...)
}

// socketsOf returns the processes' sockets by inode. Only the first process's error counts.
func (s *Scanner) socketsOf(pids []int) (map[uint64]socket, error) {
	sockets := map[uint64]socket{}
	for i, pid := range pids {
		folder := filepath.Join(s.folder(pid), "fd")
		descriptors, err := os.ReadDir(folder)
		if err != nil && i == 0 {
			return nil, err
		}
		for _, entry := range descriptors {
			descriptor := filepath.Join(folder, entry.Name())
			target, err := os.Readlink(descriptor)
			if errors.Is(err, fs.ErrPermission) && i == 0 {
				return nil, err
			}
			var inode uint64
			if _, err := fmt.Sscanf(target, "socket:[%d]", &inode); err == nil {
				sockets[inode] = socket{descriptor, target}
			}
		}
	}
	return sockets, nil
}

func (s *Scanner) folder(pid int) string { return filepath.Join(s.root, strconv.Itoa(pid)) }
