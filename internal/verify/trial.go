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
	// judge sets the outcome, and the account of it for a reader.
	outcome outcome
	account string
	// onPrefill is set by tracePrefill.
	onPrefill prefillSigns
	// followLegs sets the servers whose hand-overs succeeded meanwhile, or else the fault.
	working []*server
	fault   fault
}

// size is the prompt's length in tokens.
func (t *trial) size() float64 { return float64(t.promptTokens) }

// try sends a marked request. Its error is one that trying again will not cure.
func (r *run) try(ctx context.Context, before scrape, to engine, side []*server, q request) (*trial, error) {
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
		// The gauges show a waiting request only until it is cancelled, so scrape first.
		after, err := r.scrapeAll(ctx)
		cancel()
		<-done
		if err != nil {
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
	rejected := code != 0 && code < http.StatusInternalServerError
	if t.timedOut || rejected {
		r.markers.withdraw(q.maxTokens, side)
	}
	if rejected && code != http.StatusTooManyRequests || errors.Is(t.refusal, errNotAPI) {
		return nil, t.refusal
	}
	return t, ctx.Err()
}

// locate reports whether the window holds the request for certain, and sets its engine.
func (r *run) locate(t *trial) bool {
	var found []engine
	for _, e := range enginesOf(t.side) {
		counted := t.rise(model.PromptTokens, e)
		marked, hasMarkers := t.inBucket(model.MaxTokens, float64(t.maxTokens), e)
		sized, hasSizes := t.inBucket(model.PromptSizes, t.size(), e)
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

// markerTaken reports whether other clients use the request's marker, so that no wait will help to locate it.
func (r *run) markerTaken(t *trial) bool {
	marked, known := t.inBucket(model.MaxTokens, float64(t.maxTokens), enginesOf(t.side)...)
	return known && marked > 0 && !r.markers.ours(t.maxTokens, t.after, t.side)
}

// sendDirect sends an engine an ordinary request, and waits for its metrics to count it.
// Whatever the engine did earlier is then counted too.
func (r *run) sendDirect(ctx context.Context, to engine, side []*server, q request) (t *trial, located bool, err error) {
	before, err := r.scrapeAll(ctx)
	if err != nil {
		return nil, false, err
	}
	t, err = r.try(ctx, before, to, side, q)
	if err != nil {
		return nil, false, err
	}
	if t.refusal != nil {
		return nil, false, t.refusal
	}
	err = r.await(ctx, &t.window, func() bool {
		located = r.locate(t)
		return located || r.markerTaken(t)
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
