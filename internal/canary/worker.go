package canary

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/nixlprobe"
)

// Setup is how this machine's agents are made. A peer has no say in it.
type Setup struct {
	// Command is the argument list with which this program calls Work.
	Command []string
	// Library is found anew for each round if it is empty.
	Library string
	Memory  nixlprobe.Memory
	GPU     int

	// exitWait replaces the constant in tests.
	exitWait time.Duration
}

// Work is the child process: it runs one agent until its parent hangs up.
func Work() error {
	const firstExtraFile = 3
	conn, err := net.FileConn(os.NewFile(firstExtraFile, "control"))
	if err != nil {
		return fmt.Errorf("only kvscope probe can start its worker: %w", err)
	}
	// A sidecar whose NIXL aborts every round must not fill the disk.
	_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{})
	parent, w := newWire(conn), new(worker)
	if err := parent.receive(&w.setup); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for o := range parent.orders(ctx, cancel) {
		_ = parent.send(w.obey(ctx, o)) // if the parent has gone, so have the orders
	}
	if w.agent == nil {
		return nil
	}
	return w.agent.Close()
}

type worker struct {
	setup Setup
	agent *nixlprobe.Agent
	peer  *nixlprobe.Peer
}

func (w *worker) obey(ctx context.Context, o order) (r reply) {
	var err error
	outcome := model.ProbeTransferError // of an error that has none of its own
	switch {
	case o.Verb == verbPing:
	case !o.Shape.valid() || (w.agent == nil) != (o.Verb == verbOpen):
		err = failf(model.ProbeRefused, "the order is out of bounds, or out of turn")
	case o.Verb == verbOpen:
		r, err = w.open(o.Shape.span())
		outcome = whyNotOpen(err)
	case o.Verb == verbConnect:
		start := time.Now()
		w.peer, err = w.agent.Connect(o.Endpoint)
		r.Took, outcome = time.Since(start), model.ProbeConnectFailed
	case o.Verb == verbFill:
		err = o.Shape.fill(w.agent, o.Seed, o.Content)
	case o.Verb == verbTransfer && w.peer != nil:
		r.Took, err = w.peer.Transfer(ctx, o.Operation, o.Shape.segments(), o.Notification.Text)
	case o.Verb == verbCheck:
		// Only the notification says that a write has landed.
		err = w.awaitNotification(ctx, o)
		if err == nil {
			err = o.Shape.check(w.agent, o.Seed, o.Content)
		}
	default:
		err = failf(model.ProbeRefused, "unknown order")
	}
	r.Failure = asFailure(err, outcome)
	return r
}

func (w *worker) open(size int64) (r reply, err error) {
	library, err := nixlprobe.Open(w.setup.Library)
	if err != nil {
		return r, err
	}
	r.Name, r.Library = "kvscope-probe-"+rand.Text(), w.setup.Library
	w.agent, err = library.NewAgent(nixlprobe.Config{Name: r.Name, Size: size, Memory: cmp.Or(w.setup.Memory, nixlprobe.Host), Device: w.setup.GPU})
	if err == nil {
		r.Endpoint, err = w.agent.Endpoint()
	}
	return r, err
}

func whyNotOpen(err error) model.ProbeOutcome {
	switch {
	case errors.Is(err, nixlprobe.ErrNoLibrary), errors.Is(err, nixlprobe.ErrNoCgo):
		return model.ProbeNoLibrary
	case errors.Is(err, nixlprobe.ErrNoGPU):
		return model.ProbeNoGPU
	default:
		return model.ProbeStartFailed
	}
}

func (w *worker) awaitNotification(ctx context.Context, o order) error {
	if o.Notification.Text == "" {
		return nil
	}
	const pollInterval = 200 * time.Microsecond // NIXL has no call that waits
	deadline := time.Now().Add(o.Wait)
	for ctx.Err() == nil {
		late := time.Now().After(deadline)
		arrived, err := w.agent.Notifications()
		switch {
		case err != nil:
			return err
		case len(arrived) == 1 && arrived[0] == o.Notification:
			return nil
		case len(arrived) > 0:
			return failf(model.ProbeNotificationLost, "%q was sent, and %q arrived", o.Notification, arrived[:min(len(arrived), 2)])
		case late:
			return failf(model.ProbeNotificationLost, "none arrived within %v", o.Wait)
		}
		time.Sleep(pollInterval)
	}
	return ctx.Err()
}
