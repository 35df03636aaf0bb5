package discover

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"sync/atomic"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

var errNoLongerListens = model.Failf(model.ReasonUnreachable, "the server no longer listens for HTTP")

// Endpoint is a socket on which a server's front end listens for HTTP.
type Endpoint struct {
	TLS bool

	socket  proc.File
	network network
	bound   netip.AddrPort
	// unix is nil for a TCP socket.
	unix *socketFile
	// remote is nil unless it is known only from a pod's spec. bound is then at the pod's IP.
	remote *remote
	// routed is set once a connection from outside was seen to arrive in network.
	routed atomic.Bool
}

// URL is the address of the metrics. It must be reached through Dial.
func (e *Endpoint) URL() *url.URL {
	address := &url.URL{Scheme: "http", Host: proc.FromInside(e.bound).String(), Path: "/metrics"}
	if e.unix != nil {
		address.Host = "localhost"
	}
	if e.TLS {
		address.Scheme = "https"
	}
	return address
}

func (e *Endpoint) String() string {
	if e.unix != nil {
		return "unix:" + model.CleanLabel(e.unix.path)
	}
	return e.URL().String()
}

// Accepts reports whether a connection from kvscope to address reaches this socket.
func (e *Endpoint) Accepts(address netip.AddrPort) bool {
	if e.unix != nil || address.Port() != e.bound.Port() {
		return false
	}
	if e.remote != nil {
		return address == e.bound
	}
	if e.network.foreign {
		outside, reachable := e.fromOutside()
		return reachable && outside == address
	}
	bound, asked := e.bound.Addr(), address.Addr()
	return asked == bound || bound.IsUnspecified() && (asked.Is4() || bound.Is6()) && IsLocal(asked)
}

// Dial connects to the socket, whatever address it is asked for.
func (e *Endpoint) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	if e.remote != nil {
		return e.remote.dial(ctx, e.bound)
	}
	// Once the server has let go of its port, another's side channel may take it.
	// That can happen while connecting, too; a side channel survives if nothing is sent.
	if !e.socket.StillOpen() {
		return nil, errNoLongerListens
	}
	conn, err := e.connect(ctx)
	if err == nil && !e.socket.StillOpen() {
		conn.Close()
		return nil, errNoLongerListens
	}
	return conn, err
}

func (e *Endpoint) connect(ctx context.Context) (net.Conn, error) {
	if e.unix != nil {
		return e.unix.dial(ctx)
	}
	if !e.network.foreign {
		return new(net.Dialer).DialContext(ctx, "tcp", proc.FromInside(e.bound).String())
	}
	conn, err := e.network.dialInside(ctx, proc.FromInside(e.bound))
	if errors.Is(err, errCannotEnter) {
		return e.dialFromOutside(ctx)
	}
	return conn, err
}

func (e *Endpoint) dialFromOutside(ctx context.Context) (net.Conn, error) {
	outside, reachable := e.fromOutside()
	if !reachable {
		return nil, model.Failf(model.ReasonHidden,
			"it listens only on %s in its own network namespace: start it with --host 0.0.0.0, or give kvscope CAP_SYS_ADMIN", e.bound)
	}
	conn, err := dialPod(ctx, outside)
	if err != nil {
		return nil, err
	}
	// On a network that is not joined to this one, the address may be another host's here.
	if !e.routed.Load() && !e.network.received(conn) {
		conn.Close()
		return nil, model.Failf(model.ReasonHidden,
			"from here, %s does not lead to its network namespace: give kvscope CAP_SYS_ADMIN, or name it with --engine", outside)
	}
	e.routed.Store(true)
	return conn, nil
}

func (e *Endpoint) fromOutside() (netip.AddrPort, bool) {
	address := e.bound.Addr()
	if address.IsUnspecified() {
		address = e.network.firstAddress(address.Is4())
	}
	// An address that this namespace has too would lead here, and not there,
	// and a link-local one to a cloud's metadata service.
	return netip.AddrPortFrom(address, e.bound.Port()), address.IsGlobalUnicast() && !IsLocal(address)
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
