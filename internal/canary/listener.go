package canary

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// maxConnections bounds the peers that greet or wait for their turn. More wait in the kernel's backlog.
	maxConnections = 64
	// leastTurnWait lets a peer that is out of time still take a turn that is free.
	leastTurnWait = 10 * time.Millisecond
)

// Listener is the responder for peers that have its token. It gives each round a new
// child with a new buffer, one round at a time, so that memory is bounded and speeds mean something.
type Listener struct {
	Setup   Setup
	Token   Token
	MaxSize int64
	Timeout time.Duration
	Logger  *slog.Logger

	// turn is held by the round that runs.
	turn chan struct{}
}

// Try starts an agent, to tell of a fault here before any peer comes.
func (l *Listener) Try(ctx context.Context) error {
	ctx, cancel := l.deadline(ctx)
	defer cancel()
	c, err := spawn(l.Setup)
	if err == nil {
		defer c.close(ctx)
		_, err = c.call(ctx, order{Verb: verbOpen, Shape: shape{1, 1}})
	}
	if f := asFailure(err, model.ProbeCannotRun); f != nil {
		return errors.New(explain(f))
	}
	return nil
}

func (l *Listener) deadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, l.Timeout, fmt.Errorf("no answer when the listener's %v ran out", l.Timeout))
}

// Serve closes the socket, and returns, when ctx ends.
func (l *Listener) Serve(ctx context.Context, socket net.Listener) error {
	defer socket.Close()
	config, err := throwawayTLS()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	l.turn = make(chan struct{}, 1)
	var sessions sync.WaitGroup
	defer sessions.Wait()
	room := make(chan struct{}, maxConnections)
	for {
		room <- struct{}{}
		conn, err := socket.Accept()
		if err == nil {
			sessions.Go(func() {
				l.session(ctx, conn, config)
				<-room
			})
			continue
		}
		<-room
		if ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
			return nil
		}
		l.Logger.Warn("Cannot accept a peer", "err", err)
		time.Sleep(time.Second)
	}
}

func (l *Listener) session(ctx context.Context, conn net.Conn, config *tls.Config) {
	defer conn.Close()
	log := l.Logger.With("peer", conn.RemoteAddr().String())
	peer, err := admit(ctx, conn, config, l.Token)
	if errors.Is(err, io.EOF) {
		return // a TCP health check
	} else if err != nil {
		log.Warn("Turned a connection away", "err", model.CleanLabel(err.Error()))
		return
	}

	// A session may wait one timeout for its turn, and run for another. The rest is for the child to end, and to say why.
	// The bound is for a peer that does not read.
	last, cancel := context.WithTimeout(ctx, 2*l.Timeout+3*exitWait)
	defer cancel()
	defer interrupt(last, conn)()
	round, gone := context.WithCancelCause(last)
	defer gone(nil)
	orders := peer.orders(round, func() { gone(errors.New("the peer left")) })
	if f := asFailure(l.respond(round, peer, orders), model.ProbeCannotRun); f != nil {
		log.Warn("A round failed", "outcome", f.Outcome, "detail", model.CleanText(f.Detail, maxLineBytes))
		_ = peer.send(reply{Failure: f})
		// To close with an order unread would reset the connection, and could lose that reply.
		select {
		case <-orders:
		case <-time.After(exitWait):
		}
		return
	}
	log.Info("A peer ended its round")
}

func (l *Listener) respond(ctx context.Context, peer *wire, orders <-chan order) error {
	o, err := l.awaitTurn(ctx, orders)
	if err != nil {
		return err
	}
	defer func() { <-l.turn }()
	c, err := spawn(l.Setup)
	if err != nil {
		return err
	}
	// A peer ends a good round by leaving, which must not cut the tidying up short.
	defer c.close(context.WithoutCancel(ctx))

	ctx, cancel := l.deadline(ctx)
	defer cancel()
	for {
		r, err := c.call(ctx, o)
		if err != nil {
			return err
		}
		if err := peer.send(r); err != nil {
			return asFailure(err, model.ProbeUnreachable)
		}
		select {
		case o = <-orders:
		case <-ctx.Done():
			o = order{}
		}
		switch {
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			return failf(model.ProbeRefused, "the round outlasted the listener's --timeout of %v", l.Timeout)
		case ctx.Err() != nil:
			return nil
		case o.Verb != verbFill && o.Verb != verbCheck && o.Verb != verbPing:
			return failf(model.ProbeRefused, "a listener only fills and checks its own buffer")
		}
	}
}

// awaitTurn returns the opening order, once no other round runs.
func (l *Listener) awaitTurn(ctx context.Context, orders <-chan order) (o order, err error) {
	select {
	case o = <-orders:
	case <-time.After(greetingWait):
	}
	switch {
	case o.Verb != verbOpen || !o.Shape.valid():
		return o, failf(model.ProbeRefused, "the round did not open with a valid size")
	case o.Shape.Bytes > l.MaxSize:
		return o, failf(model.ProbeRefused, "%s is above the listener's --listen.max-size of %s", formatSize(o.Shape.Bytes), formatSize(l.MaxSize))
	}
	wait := max(min(o.Wait, l.Timeout), leastTurnWait)
	select {
	case l.turn <- struct{}{}:
		return o, nil
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return o, failf(model.ProbeBusy, "no turn came within %v", wait.Round(time.Millisecond))
}
