// Package procnet reads a process's sockets and addresses from its folder in
// /proc, where net/ shows that process's own network namespace. It sends nothing.
package procnet

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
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

// Listener is a listening TCP socket.
type Listener struct {
	Address netip.AddrPort
	Inode   uint64
}

// maxConnections is how far a table is read past its listeners. Linux lists them
// first, and a busy node's connections after them; a sandbox may mix the two.
const maxConnections = 1000

// Listeners returns the listening TCP sockets of a process's network namespace.
// It reads the tables because netlink sees another namespace only with CAP_SYS_ADMIN.
func Listeners(folder string) ([]Listener, error) {
	v4, err := readListeners(filepath.Join(folder, "net/tcp"))
	if err != nil {
		return nil, err
	}
	v6, err := readListeners(filepath.Join(folder, "net/tcp6"))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // a kernel without IPv6
	}
	return append(v4, v6...), err
}

func readListeners(table string) ([]Listener, error) {
	const (
		addressColumn, stateColumn, inodeColumn = 1, 3, 9
		listening                               = "0A"
	)
	file, err := os.Open(table)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	var listeners []Listener
	lines := bufio.NewScanner(file)
	for others := 0; others < maxConnections && lines.Scan(); {
		columns := strings.Fields(lines.Text())
		if len(columns) <= inodeColumn || columns[stateColumn] != listening {
			others++
			continue
		}
		inode, err := strconv.ParseUint(columns[inodeColumn], 10, 64)
		if address := parseAddress(columns[addressColumn]); err == nil && address.IsValid() {
			listeners = append(listeners, Listener{address, inode})
		}
	}
	return listeners, lines.Err()
}

// parseAddress reads an address that the kernel printed as 32-bit words in its own byte order.
func parseAddress(text string) netip.AddrPort {
	digits, portDigits, _ := strings.Cut(text, ":")
	raw, err := hex.DecodeString(digits)
	port, portErr := strconv.ParseUint(portDigits, 16, 16)
	if err != nil || portErr != nil {
		return netip.AddrPort{}
	}
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	address, _ := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}
