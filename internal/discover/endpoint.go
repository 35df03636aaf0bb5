package discover

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"

	"github.com/kvscope/kvscope/internal/model"
)

// Endpoint is a socket on which a server's front end listens for HTTP.
type Endpoint struct {
	TLS bool

	socket  socket
	network network
	bound   netip.AddrPort
	// unixPath, if set, is a path inside jail.
	unixPath string
	jail     jail
}

// URL is the address of the metrics page. It must be reached through Dial.
func (e *Endpoint) URL() *url.URL {
	page := &url.URL{Scheme: "http", Host: e.fromInside().String(), Path: "/metrics"}
	if e.unixPath != "" {
		page.Host = "localhost"
	}
	if e.TLS {
		page.Scheme = "https"
	}
	return page
}

func (e *Endpoint) String() string {
	if e.unixPath != "" {
		return "unix:" + model.CleanLabel(e.unixPath)
	}
	return e.URL().String()
}

// Accepts reports whether a connection from kvscope to address reaches this socket.
func (e *Endpoint) Accepts(address netip.AddrPort) bool {
	if e.unixPath != "" || address.Port() != e.bound.Port() {
		return false
	}
	if e.network.foreign {
		outside, reachable := e.fromOutside()
		return reachable && outside == address
	}
	return address.Addr() == e.bound.Addr() || e.bound.Addr().IsUnspecified() && IsLocal(address.Addr())
}

// Dial connects to the socket, whatever address it is asked for.
func (e *Endpoint) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	// Once the server has let go of its port, another's side channel may take it.
	if !e.socket.stillOpen() {
		return nil, model.Failf(model.ReasonUnreachable, "the server no longer listens for HTTP")
	}
	if e.unixPath != "" {
		return e.jail.dialUnix(ctx, e.unixPath)
	}
	var dialer net.Dialer
	if !e.network.foreign {
		return dialer.DialContext(ctx, "tcp", e.fromInside().String())
	}

	conn, err := e.network.dialInside(ctx, e.fromInside())
	if !errors.Is(err, errCannotEnter) {
		return conn, err
	}
	outside, reachable := e.fromOutside()
	if !reachable {
		return nil, model.Failf(model.ReasonHidden,
			"it listens only on %s in its own network namespace: start it with --host 0.0.0.0, or give kvscope CAP_SYS_ADMIN", e.bound)
	}
	return dialer.DialContext(ctx, "tcp", outside.String())
}

func (e *Endpoint) fromInside() netip.AddrPort {
	switch address := e.bound.Addr(); {
	case !address.IsUnspecified():
		return e.bound
	case address.Is4():
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), e.bound.Port())
	default:
		return netip.AddrPortFrom(netip.IPv6Loopback(), e.bound.Port())
	}
}

func (e *Endpoint) fromOutside() (netip.AddrPort, bool) {
	address := e.bound.Addr()
	if address.IsUnspecified() {
		address = e.network.firstAddress(address.Is4())
	}
	// An address that this namespace has too would lead here, and not there.
	return netip.AddrPortFrom(address, e.bound.Port()), address.IsValid() && !IsLocal(address)
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
