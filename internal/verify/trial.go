package verify

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// trial is one request, and what the metrics did around it.
type trial struct {
	window
	request
	answer
	// side holds the servers on which it can end.
	side []*server
	// refusal is why there is no answer.
	refusal  error
	timedOut bool

	// engine counted the request, or shows its failure. alone says that it counted no other.
	engine engine
	alone  bool
	// outcome and account are set by judge.
	outcome outcome
	account string
}

// size is the prompt's length in tokens.
func (t *trial) size() float64 { return float64(t.promptTokens) }

// try sends a marked request. Its error is one that trying again will not cure.
func (r *run) try(ctx context.Context, before reading, to engine, side []*server, q request) (*trial, error) {
	q.maxTokens = r.markers.next(before, side)
	t := &trial{window: window{before: before}, request: q, side: side}
	sending, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		t.answer, t.refusal = r.generate(sending, to, q)
	}()
	select {
	case <-done:
	case <-cmp.Or(r.expiry, time.After(r.Timeout)):
		// A request that waits shows only until it is cancelled.
		after, err := r.read(ctx)
		cancel()
		if <-done; err != nil {
			return nil, err
		}
		if t.refusal != nil {
			t.after, t.timedOut, t.refusal = after, true, errors.New(to.server.String()+": no reply within --timeout")
		}
	}
	if t.refusal == nil {
		return t, nil
	}
	t.promptTokens = r.PromptTokens
	code := status(t.refusal)
	if t.timedOut || code != 0 && code < 500 {
		r.markers.withdraw(q.maxTokens, side)
	}
	if code != 0 && code < 500 && code != http.StatusTooManyRequests || errors.Is(t.refusal, errNotAPI) {
		return nil, t.refusal
	}
	return t, ctx.Err()
}

// locate reports whether the window holds the request for certain, and sets its engine.
func (r *run) locate(t *trial) bool {
	var found []engine
	for _, e := range enginesOf(t.side) {
		counted := t.rise(model.PromptTokens, e)
		marked, hasMarkers := t.alike(model.MaxTokens, float64(t.maxTokens), e)
		sized, hasSizes := t.alike(model.PromptSizes, t.size(), e)
		switch {
		case counted < t.size() || hasSizes && sized == 0 || hasMarkers && marked == 0:
		case counted == t.size(), marked == 1 && r.markers.ours(t.maxTokens, t.after, t.side):
			found = append(found, e)
		}
	}
	if len(found) != 1 {
		return false
	}
	t.engine, t.alone = found[0], t.rise(model.PromptTokens, found[0]) == t.size()
	return true
}

// lost reports whether waiting cannot help to locate the request, since others bear its marker.
func (r *run) lost(t *trial) bool {
	marked, known := t.alike(model.MaxTokens, float64(t.maxTokens), enginesOf(t.side)...)
	return known && marked > 0 && !r.markers.ours(t.maxTokens, t.after, t.side)
}

// sendDirect sends an engine an ordinary request, and waits for its metrics to count it.
// Whatever the engine did earlier is then counted too.
func (r *run) sendDirect(ctx context.Context, to engine, side []*server, q request) (t *trial, located bool, err error) {
	before, err := r.read(ctx)
	if err != nil {
		return nil, false, err
	}
	if t, err = r.try(ctx, before, to, side, q); err != nil {
		return nil, false, err
	}
	if t.refusal != nil {
		return nil, false, t.refusal
	}
	err = r.await(ctx, &t.window, func() bool {
		located = r.locate(t)
		return located || r.lost(t)
	})
	return t, located, err
}

// nudge has an engine take a step and bring its metrics up to date. It returns the tokens that this added.
func (r *run) nudge(ctx context.Context, e engine, side []*server) (tokens float64, current bool, err error) {
	t, located, err := r.sendDirect(ctx, e, side, request{api: r.apis[0], prompt: "Hello"})
	if err != nil {
		return 0, false, err
	}
	return t.size(), located, nil
}
