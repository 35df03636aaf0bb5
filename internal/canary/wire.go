package canary

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/nixlprobe"
)

// maxMessage has room for the metadata of an agent with many network cards.
const maxMessage = 256 << 10

type verb string

const (
	verbOpen  verb = "open"
	verbFill  verb = "fill"
	verbCheck verb = "check"
	verbPing  verb = "ping"
	// These are for the initiator. A listener refuses them, so nobody can aim it at a third party.
	verbConnect  verb = "connect"
	verbTransfer verb = "transfer"
)

// order is one step of a round, for one agent.
type order struct {
	Verb    verb
	Shape   shape
	Seed    string  `json:",omitempty"`
	Content content `json:",omitempty"`
	// Notification is sent by a transfer, and awaited by a check.
	Notification nixlprobe.Notification `json:",omitzero"`
	// Wait is for that notification, or in opening for a busy listener.
	Wait      time.Duration       `json:",omitempty"`
	Endpoint  nixlprobe.Endpoint  `json:",omitzero"`
	Operation nixlprobe.Operation `json:",omitempty"`
}

type reply struct {
	Failure       *failure           `json:",omitempty"`
	Name, Library string             `json:",omitempty"`
	Endpoint      nixlprobe.Endpoint `json:",omitzero"`
	Took          time.Duration      `json:",omitempty"`
}

type failure struct {
	Outcome model.ProbeOutcome
	Detail  string
	Output  []string
}

func (f *failure) Error() string { return f.Detail }

func failf(outcome model.ProbeOutcome, format string, args ...any) error {
	return &failure{Outcome: outcome, Detail: fmt.Sprintf(format, args...)}
}

// asFailure gives the outcome to an error that has none.
func asFailure(err error, outcome model.ProbeOutcome) *failure {
	if f, is := errors.AsType[*failure](err); is || err == nil {
		return f
	}
	return &failure{Outcome: outcome, Detail: err.Error()}
}

// wire carries a JSON value a line, to a child or between the two ends of a probe.
type wire struct {
	net.Conn
	lines *bufio.Scanner
}

func newWire(conn net.Conn) *wire {
	lines := bufio.NewScanner(conn)
	lines.Buffer(nil, maxMessage)
	return &wire{conn, lines}
}

func (w *wire) send(value any) error { return json.NewEncoder(w).Encode(value) }

func (w *wire) receive(value any) error {
	if !w.lines.Scan() {
		if errors.Is(w.lines.Err(), bufio.ErrTooLong) {
			return fmt.Errorf("a message is larger than %d KiB", maxMessage>>10)
		}
		return cmp.Or(w.lines.Err(), io.EOF)
	}
	return json.Unmarshal(w.lines.Bytes(), value)
}

// ask returns an error only if no reply came, which is a hang if ctx has ended.
func (w *wire) ask(ctx context.Context, o order) (r reply, err error) {
	defer interrupt(ctx, w)()
	// A side that gives up says why before it closes, so read even if the order cannot be sent.
	_ = w.send(o)
	err = w.receive(&r)
	if err != nil && ctx.Err() != nil {
		return r, failf(model.ProbeHung, "%v", context.Cause(ctx))
	}
	return r, err
}

// orders reads ahead, so that it can call gone while an order is still being carried out.
func (w *wire) orders(ctx context.Context, gone func()) <-chan order {
	orders := make(chan order)
	go func() {
		defer close(orders)
		defer gone()
		for {
			var o order
			if w.receive(&o) != nil {
				return
			}
			select {
			case orders <- o:
			case <-ctx.Done():
				return
			}
		}
	}()
	return orders
}

// interrupt ends the connection's reads and writes when ctx ends.
func interrupt(ctx context.Context, conn net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
}
