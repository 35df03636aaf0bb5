package discover

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/proc"
)

var errCannotEnter = errors.New("cannot enter the network namespace")

// network is a process's network namespace.
type network struct {
	process proc.Process
	// foreign is set if the namespace is not kvscope's own.
	foreign bool
	// podIP is not valid outside a pod that the API server has listed.
	podIP netip.Addr
}

func (s *Scanner) networkOf(pid int) network {
	theirs := s.process(pid).Namespace("net")
	ours, err := os.Readlink("/proc/thread-self/ns/net")
	return network{process: s.process(pid), foreign: err == nil && theirs != "" && theirs != ours}
}

// address is the one that names a server in a foreign namespace; else empty.
func (n network) address() string {
	if !n.foreign {
		return ""
	}
	for _, v4 := range []bool{true, false} {
		if address := n.firstAddress(v4); address.IsValid() {
			return address.String()
		}
	}
	return ""
}

// firstAddress returns an address at which the namespace can be reached from outside.
func (n network) firstAddress(v4 bool) netip.Addr {
	addresses, _ := n.process.Addresses(v4) // some are enough
	// A pod's other addresses, such as those of its RDMA networks, mostly cannot be reached from other pods.
	if n.podIP.IsGlobalUnicast() && slices.Contains(addresses, n.podIP) {
		return n.podIP
	}
	for _, address := range addresses {
		// This leaves out loopback and link-local addresses, and so a cloud's metadata service.
		if address.IsGlobalUnicast() {
			return address
		}
	}
	return netip.Addr{}
}

// received reports whether the far end of conn is in the namespace. It goes by
// the caller's port, which address translation on the way mostly keeps.
func (n network) received(conn net.Conn) bool {
	caller, isTCP := conn.LocalAddr().(*net.TCPAddr)
	return isTCP && n.process.HasPeerPort(caller.AddrPort().Port())
}

// dialInside connects from within the namespace, which needs CAP_SYS_ADMIN:
// https://man7.org/linux/man-pages/man2/setns.2.html.
func (n network) dialInside(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	namespace, err := os.Open(n.process.Path("ns/net"))
	if err != nil {
		return nil, errCannotEnter
	}
	defer namespace.Close()

	var conn net.Conn
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		conn, err = dialFromThread(ctx, namespace, address)
	}()
	<-done
	return conn, err
}

// dialFromThread takes a locked thread into a namespace and back. If it cannot
// come back it stays locked, and Go ends it with the goroutine.
func dialFromThread(ctx context.Context, namespace *os.File, address netip.AddrPort) (net.Conn, error) {
	home, err := os.Open("/proc/thread-self/ns/net")
	if err == nil {
		defer home.Close()
		err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
	}
	if err != nil {
		runtime.UnlockOSThread()
		return nil, errCannotEnter
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.String())
	if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return conn, err
}

// IsLocal reports whether an address is one of kvscope's own network namespace.
func IsLocal(address netip.Addr) bool {
	if address.IsLoopback() || address.IsUnspecified() {
		return true
	}
	own, _ := net.InterfaceAddrs() // without the list, only loopback is known to be local
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr() == address
	})
}
