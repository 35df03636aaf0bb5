package discover

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// connectTimeout is far above a connection within one node, and below a scrape's timeout, which would hide the cause.
const connectTimeout = 2 * time.Second

// remote is the state of an endpoint that is known only from a pod's spec.
type remote struct {
	// ready is set while the kubelet gets answers there, and stale while the API server is away.
	ready, stale atomic.Bool
	// reached is set once a connection has succeeded, and lost while the last has failed.
	reached, lost atomic.Bool
}

// dial connects to a pod's address. While the API server is away, a pod that has ended may pass its
// address to another, so only an address that answered the last time is tried.
func (r *remote) dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	const doubt = "it has not answered, and until the API server is back, %s may be another pod's"
	switch stale := r.stale.Load(); {
	case stale && !r.reached.Load():
		return nil, model.Failf(model.ReasonStarting, doubt, address.Addr())
	case stale && r.lost.Load():
		return nil, model.Failf(model.ReasonUnreachable, doubt, address.Addr())
	}
	conn, err := dialPod(ctx, address)
	r.lost.Store(err != nil)
	switch {
	case err == nil:
		r.reached.Store(true)
	case !errors.Is(err, syscall.ECONNREFUSED), r.reached.Load():
	case r.ready.Load():
		err = errBlocked(address, err)
	default:
		err = model.Failf(model.ReasonStarting, "the server does not listen at %s yet; if it serves already, start it with --host 0.0.0.0", address)
	}
	return conn, err
}

// dialPod connects from outside a pod, and names the remedy if the way is barred.
func dialPod(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address.String())
	if isBarred(err) {
		return nil, errBlocked(address, err)
	}
	return conn, err
}

// isBarred recognises a firewall, which drops packets or answers for the host.
func isBarred(err error) bool {
	failure, isNet := errors.AsType[net.Error](err)
	return isNet && failure.Timeout() ||
		errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.EPERM)
}

func errBlocked(address netip.AddrPort, err error) *model.Failure {
	return model.Failf(model.ReasonHidden, "a NetworkPolicy may keep kvscope out: allow ingress from its pods to port %d (%v)", address.Port(), err)
}
