package proc

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sync/singleflight"
)

// Listener is a listening TCP socket.
type Listener struct {
	Address netip.AddrPort
	Inode   uint64
}

// FromInside returns the address that reaches a listener from within its network namespace.
func FromInside(bound netip.AddrPort) netip.AddrPort {
	switch address := bound.Addr(); {
	case !address.IsUnspecified():
		return bound
	case address.Is4():
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), bound.Port())
	default:
		return netip.AddrPortFrom(netip.IPv6Loopback(), bound.Port())
	}
}

// maxConnections is how far a table is read past its listeners. Linux lists them
// first, and a busy node's connections after them; a sandbox may mix the two.
const maxConnections = 1000

// Listeners returns the listening TCP sockets of the process's network namespace, from the tables of
// https://docs.kernel.org/networking/proc_net_tcp.html. Netlink sees another namespace only with CAP_SYS_ADMIN.
//
// A table takes milliseconds however short it is, as the kernel walks a hash table that is sized by the
// node's memory. So callers that ask of one namespace at the same time share a result, and none may change it.
func (p Process) Listeners() ([]Listener, error) {
	if namespace := p.Namespace("net"); namespace != "" {
		shared, err, _ := readings.Do(namespace, func() (any, error) { return p.readListeners() })
		// An error may be that of another caller's process, which has ended.
		if err == nil {
			return shared.([]Listener), nil
		}
	}
	return p.readListeners()
}

var readings singleflight.Group

func (p Process) readListeners() ([]Listener, error) {
	var listeners []Listener
	for _, table := range tcpTables {
		others := 0
		err := p.eachRow(table, func(r row) bool {
			if !r.listens {
				others++
			} else if r.local.IsValid() {
				listeners = append(listeners, Listener{r.local, r.inode})
			}
			return others < maxConnections
		})
		if err != nil {
			return nil, err
		}
	}
	return listeners, nil
}

// HasPeerPort reports whether the process's network namespace has a connection whose far end has that port.
func (p Process) HasPeerPort(port uint16) (found bool) {
	for _, table := range tcpTables {
		_ = p.eachRow(table, func(r row) bool { // what cannot be read is not known to be there
			found = r.remote.Port() == port
			return !found
		})
		if found {
			break
		}
	}
	return found
}

var tcpTables = []string{"tcp", "tcp6"}

type row struct {
	local, remote netip.AddrPort
	listens       bool
	inode         uint64
}

// eachRow goes on for as long as visit returns true.
func (p Process) eachRow(table string, visit func(row) bool) error {
	const (
		localColumn, remoteColumn, stateColumn, inodeColumn = 1, 2, 3, 9
		listening                                           = "0A"
	)
	file, err := os.Open(p.Path("net/" + table))
	if table == "tcp6" && errors.Is(err, fs.ErrNotExist) {
		return nil // a kernel without IPv6
	} else if err != nil {
		return err
	}
	defer file.Close()

	lines := bufio.NewScanner(&tableReader{file: file})
	for lines.Scan() {
		columns := strings.Fields(lines.Text())
		if len(columns) <= inodeColumn {
			continue
		}
		inode, err := strconv.ParseUint(columns[inodeColumn], 10, 64)
		if err != nil {
			continue // the heading
		}
		more := visit(row{parseAddress(columns[localColumn]), parseAddress(columns[remoteColumn]), columns[stateColumn] == listening, inode})
		if !more {
			break
		}
	}
	return lines.Err()
}

// tableReader takes a read that had room for another row as the end. Asked
// again, the kernel would walk its hash table twice more, to find nothing.
type tableReader struct {
	file  io.Reader
	ended bool
}

func (p *tableReader) Read(buffer []byte) (int, error) {
	const smallestPage, longestRow = 4096, 256
	if p.ended {
		return 0, io.EOF
	}
	buffer = buffer[:min(len(buffer), smallestPage)]
	n, err := p.file.Read(buffer)
	p.ended = n+longestRow < len(buffer)
	return n, err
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
