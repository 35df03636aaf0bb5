package discovertest

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// Socket is bound, and listens only when told to, as vLLM's does once its model has loaded.
type Socket struct {
	Port int

	t      testing.TB
	fd     int
	file   *os.File
	server *httptest.Server
}

// Bind binds a socket to ip:port, where port 0 picks a free one, or else to a path.
func Bind(t testing.TB, address string) *Socket {
	t.Helper()
	s, err := TryBind(t, address)
	must(t, err)
	return s
}

// TryBind is Bind for an address that may be in use or absent.
func TryBind(t testing.TB, address string) (*Socket, error) {
	family, name := unix.AF_UNIX, unix.Sockaddr(&unix.SockaddrUnix{Name: address})
	if ip, err := netip.ParseAddrPort(address); err == nil && ip.Addr().Is4() {
		family, name = unix.AF_INET, &unix.SockaddrInet4{Addr: ip.Addr().As4(), Port: int(ip.Port())}
	} else if err == nil {
		family, name = unix.AF_INET6, &unix.SockaddrInet6{Addr: ip.Addr().As16(), Port: int(ip.Port())}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	s := &Socket{t: t, fd: fd, file: os.NewFile(uintptr(fd), address)}
	t.Cleanup(s.Close)
	if err := errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, name)); err != nil {
		return nil, err
	}
	name, err = unix.Getsockname(fd)
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		s.Port = name.Port
	case *unix.SockaddrInet6:
		s.Port = name.Port
	}
	return s, err
}

// Serve listens, and answers HTTP.
func (s *Socket) Serve(handler http.Handler) *Socket {
	s.listen(handler).Start()
	return s
}

// ServeTLS listens, and answers HTTPS.
func (s *Socket) ServeTLS(handler http.Handler) *Socket {
	s.listen(handler).StartTLS()
	return s
}

func (s *Socket) listen(handler http.Handler) *httptest.Server {
	must(s.t, unix.Listen(s.fd, unix.SOMAXCONN))
	listener, err := net.FileListener(s.file)
	must(s.t, err)
	s.server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	return s.server
}

// Trap listens as a side channel does, and fails the test if anything connects.
func (s *Socket) Trap() *Socket {
	must(s.t, unix.Listen(s.fd, unix.SOMAXCONN))
	s.t.Cleanup(func() {
		if conn, _, err := unix.Accept(s.fd); !errors.Is(err, unix.EAGAIN) {
			unix.Close(conn)
			s.t.Errorf("%s is not an HTTP port, but got a connection (accept: %v)", s.file.Name(), err)
		}
	})
	return s
}

// Close closes the test's side of the socket. It listens on while a process holds it.
func (s *Socket) Close() {
	if s.server != nil {
		s.server.Close()
	}
	s.file.Close()
}
