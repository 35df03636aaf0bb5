package canary

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
	"github.com/kvscope/kvscope/nixlprobe"
)

// Self is the target of a round between two agents on this machine.
const Self = "self"

// Prober runs rounds.
type Prober struct {
	Setup   Setup
	Plan    Plan
	Token   Token
	Timeout time.Duration
}

// Target is something to check: Self or a listener's address for NIXL, or a side channel's.
type Target struct {
	Check   model.ProbeCheck
	Address string
}

// Run runs one round. Its result means nothing if ctx has ended.
func (p *Prober) Run(ctx context.Context, target Target) model.ProbeResult {
	ctx, cancel := context.WithTimeoutCause(ctx, p.Timeout, fmt.Errorf("no answer when the round's %v ran out", p.Timeout))
	defer cancel()
	r := &round{Prober: p, result: model.ProbeResult{Check: target.Check, Target: target.Address, Outcome: model.ProbeOK, Transfers: []model.ProbeTransfer{}}}
	var err error
	if target.Check == model.ProbeSideChannel {
		r.stage = "the greeting"
		r.result.HandshakeSeconds, err = greet(ctx, target.Address)
	} else {
		err = r.run(ctx)
	}
	if f := asFailure(err, model.ProbeCannotRun); f != nil {
		// Any of this may be a peer's text.
		r.result.Outcome, r.result.Stage, r.result.Detail = f.Outcome, r.stage, model.CleanText(f.Detail, maxLineBytes)
		for _, line := range f.Output[:min(len(f.Output), maxLines)] {
			r.result.Output = append(r.result.Output, model.CleanText(line, maxLineBytes))
		}
	}
	r.result.Time = time.Now().UTC()
	return r.result
}

// agent is a child, or a listener's.
type agent interface {
	call(context.Context, order) (reply, error)
	close(context.Context)
}

type round struct {
	*Prober
	initiator *child
	responder agent
	// name is the initiator's, which its notifications must bear.
	name   string
	stage  string
	result model.ProbeResult
}

func (r *round) run(ctx context.Context) (err error) {
	r.stage = "starting the initiator"
	r.initiator, err = spawn(r.Setup)
	if err != nil {
		return err
	}
	defer func() {
		r.initiator.close(ctx)
		if r.responder != nil {
			r.responder.close(ctx)
		}
		r.initiator.output.nameTransports(r.result.Transfers)
	}()
	endpoint, err := r.open(ctx)
	if err != nil {
		return err
	}
	if err := r.handshake(ctx, endpoint); err != nil {
		return r.blame(ctx, err)
	}
	for _, s := range r.Plan.shapes() {
		for _, operation := range []nixlprobe.Operation{nixlprobe.Read, nixlprobe.Write} {
			if err := r.measure(ctx, operation, s); err != nil {
				return r.blame(ctx, err)
			}
		}
	}
	return nil
}

// open starts both agents, and returns the way to the responder.
func (r *round) open(ctx context.Context) (nixlprobe.Endpoint, error) {
	open := order{Verb: verbOpen, Shape: r.Plan.largest()}
	describe := func(opened reply) model.ProbeAgent {
		return model.ProbeAgent{Library: model.CleanLabel(opened.Library), Memory: model.CleanLabel(string(opened.Endpoint.Memory))}
	}
	opened, err := r.initiator.call(ctx, open)
	if err != nil {
		return opened.Endpoint, err
	}
	r.name, r.result.Initiator = opened.Name, describe(opened)
	if err := r.reachResponder(ctx); err != nil {
		return opened.Endpoint, err
	}

	// A busy listener may keep the round waiting for half of the time that is left.
	deadline, _ := ctx.Deadline()
	r.stage, open.Wait = "starting the responder", time.Until(deadline)/2
	opened, err = r.responder.call(ctx, open)
	if err == nil {
		r.result.Responder = describe(opened)
	}
	return opened.Endpoint, err
}

func (r *round) reachResponder(ctx context.Context) (err error) {
	var responder agent
	if r.result.Target == Self {
		r.stage = "starting the responder"
		responder, err = spawn(r.Setup)
	} else {
		r.stage = "reaching the listener"
		responder, err = dial(ctx, r.result.Target, r.Token)
	}
	if err == nil {
		r.responder = responder
	}
	return err
}

// handshake includes a first byte, since UCX connects lazily.
func (r *round) handshake(ctx context.Context, endpoint nixlprobe.Endpoint) error {
	r.stage = "the handshake"
	oneByte := shape{1, 1}
	connected, err := r.initiator.call(ctx, order{Verb: verbConnect, Shape: oneByte, Endpoint: endpoint})
	if err != nil {
		return err
	}
	took, err := r.move(ctx, nixlprobe.Read, oneByte)
	if f, is := errors.AsType[*failure](err); is && f.Outcome == model.ProbeTransferError {
		f.Outcome = model.ProbeConnectFailed
	} else if err == nil {
		r.result.HandshakeSeconds = (connected.Took + took).Seconds()
	}
	return err
}

func (r *round) measure(ctx context.Context, operation nixlprobe.Operation, s shape) (err error) {
	r.stage = fmt.Sprintf("a %s of %s in %s", operation, formatSize(s.Bytes), wording.Count(int(s.Descriptors), "descriptor"))
	times := make([]time.Duration, r.Plan.Repeats)
	for i := range times {
		times[i], err = r.move(ctx, operation, s)
		if err != nil {
			return err
		}
	}
	slices.Sort(times)
	// The median is at least a nanosecond, so that the speed is finite.
	median := max(times[(len(times)-1)/2]+times[len(times)/2], 2).Seconds() / 2
	r.result.Transfers = append(r.result.Transfers, model.ProbeTransfer{
		Operation: string(operation), Bytes: s.Bytes, Descriptors: s.Descriptors, Seconds: median, BytesPerSecond: float64(s.Bytes) / median,
	})
	return nil
}

// move makes one transfer of fresh bytes, and checks both buffers and the notification.
func (r *round) move(ctx context.Context, operation nixlprobe.Operation, s shape) (took time.Duration, err error) {
	type contents struct{ before, after content }
	here, there := contents{source, source}, contents{blank, received}
	if operation == nixlprobe.Read {
		here, there = there, here
	}
	seed := rand.Text()
	notification := nixlprobe.Notification{From: r.name, Text: seed}
	for _, step := range []struct {
		agent agent
		order order
	}{
		{r.responder, order{Verb: verbFill, Content: there.before}},
		{r.initiator, order{Verb: verbFill, Content: here.before}},
		{r.initiator, order{Verb: verbTransfer, Operation: operation, Notification: notification}},
		{r.responder, order{Verb: verbCheck, Content: there.after, Notification: notification, Wait: r.Plan.NotificationWait}},
		{r.initiator, order{Verb: verbCheck, Content: here.after}},
	} {
		step.order.Shape, step.order.Seed = s, seed
		done, err := step.agent.call(ctx, step.order)
		if err != nil {
			return 0, r.at(step.agent, err)
		}
		if step.order.Verb == verbTransfer {
			took = done.Took
		}
	}
	return took, nil
}

// at notes which side failed.
func (r *round) at(a agent, err error) error {
	if a == r.responder {
		r.stage += ", at the responder"
	}
	return err
}

// blame finds the real failure. A responder that dies shows as the initiator's failed transfer, so it is pinged after one.
func (r *round) blame(ctx context.Context, err error) error {
	outcome := asFailure(err, "").Outcome
	if !r.initiator.failed || outcome != model.ProbeTransferError && outcome != model.ProbeConnectFailed {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*exitWait)
	defer cancel()
	if _, silence := r.responder.call(ctx, order{Verb: verbPing}); silence != nil && asFailure(silence, "").Outcome == model.ProbeCrashed {
		return r.at(r.responder, silence)
	}
	return err
}
