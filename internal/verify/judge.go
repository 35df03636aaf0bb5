package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// mostOfPrompt is the share of a prompt's tokens that a counter must gain for the prompt to be among them.
	mostOfPrompt = 1.0 / 2
	// tailOfPrompt is the most that decode may compute of a prompt that it received, such as a last block.
	tailOfPrompt = 1.0 / 8
)

// outcome is what became of a request whose KV should have come from prefill.
type outcome int

const (
	unseen    outcome = iota // no decode counted it
	unclear                  // other traffic hides it, or it was refused for another reason
	received                 // decode took its tokens from outside, and bytes moved
	computed                 // decode never asked for its KV
	unproven                 // its tokens came from outside, but the side that would count the bytes is not in view
	unmoved                  // NIXL moved nothing, whatever the token counts say
	failed                   // decode asked, and NIXL counted a failure
	uncounted                // decode asked in vain, and NIXL counted nothing
	hung                     // decode asked, and still waits
	crashed                  // decode went away
)

// A request is missed if no transfer was tried for it, and broke if one was tried in vain.
func (o outcome) missed() bool { return o == computed || o == unmoved }
func (o outcome) broke() bool  { return o >= failed }

func (o outcome) word() string {
	switch {
	case o == received:
		return "ok"
	case o.missed() || o.broke():
		return "NO KV"
	default:
		return "unclear"
	}
}

// follow waits for the metrics to decide a trial.
func (r *run) follow(ctx context.Context, t *trial) error {
	if t.timedOut {
		r.judgeRefused(t)
		return nil
	}
	// The first window that holds the request has the least other traffic in it.
	var first *trial
	err := r.await(ctx, &t.window, func() bool {
		if t.refusal != nil {
			r.judgeRefused(t)
			return t.outcome == failed
		}
		if first == nil {
			if !r.locate(t) {
				r.judgeUnlocated(t)
				return r.markerTaken(t)
			}
			first = new(*t)
		}
		r.judge(t, first.window)
		// NIXL's counters can trail the tokens, and in push mode are another server's.
		return t.outcome != unmoved && t.outcome != unproven && t.outcome != uncounted
	})
	if down, ok := errors.AsType[*scrapeError](err); ok && t.refusal != nil && ctx.Err() == nil &&
		down.failure.Reason == model.ReasonUnreachable && slices.Contains(r.decodes, down.server) {
		t.engine, t.outcome, t.account = down.server.engines[0], crashed, fmt.Sprintf("the request failed (%v), and decode has not answered since", t.refusal)
		return nil
	}
	return err
}

func (r *run) judgeUnlocated(t *trial) {
	t.outcome, t.account = unclear, "other traffic hides which engine counted it"
	decodes := enginesOf(r.decodes)
	if marked, known := t.inBucket(model.MaxTokens, float64(t.maxTokens), decodes...); known && marked == 0 || t.rise(model.PromptTokens, decodes...) < t.size() {
		t.outcome, t.account = unseen, "no --decode counted it: list every replica, or raise --settle if their metrics lag"
	}
}

// judge concludes only what holds whichever of the window's tokens are the request's.
func (r *run) judge(t *trial, first window) {
	e, size, prefills := t.engine, t.size(), enginesOf(r.prefills)
	external, local, _ := first.tokens(e)
	movers := append([]engine{e}, prefills...)
	// An engine that has ever pulled is in pull mode, where prefill's transfers are not its own.
	pulls := t.after.of(e).Histograms[model.TransferBytes].Count > 0
	if pulls {
		movers = movers[:1]
	}
	moved, failures := t.observed(model.TransferBytes, movers...), t.rise(model.FailedTransfers, movers...)
	t.account = fmt.Sprintf("for a prompt of %.0f tokens decode counted %.0f external and %.0f computed", size, external, local)
	if r.overNIXL() || moved.Sum > 0 {
		t.account += fmt.Sprintf(", and %.0f bytes moved", moved.Sum)
	}
	if failures > 0 {
		t.account += fmt.Sprintf(", and %.0f transfers failed", failures)
	}
	if !t.alone {
		t.account += ", other traffic included"
	}

	arrived, missing := tokensArrived(t, first)
	// The scheduler counts external tokens when decode asks for them. If more were asked for than came, and
	// no other request is still waiting for its own, then decode asked for this one's in vain.
	askedInVain := first.rise(model.PromisedTokens, e)-external >= size*mostOfPrompt && !inFlight(first.after.of(e)) &&
		first.observed(model.PromptSizes, e).Count <= 1
	// In push mode prefill counts the bytes, so none is proof only if the request's prefill is among those named.
	inView := pulls || !t.bySource(e) || t.rise(model.PromptTokens, prefills...) >= size

	switch {
	case failures > 0 && (t.alone || moved.Count == 0):
		t.outcome = failed
	case failures > 0:
		t.outcome = unclear
	case missing && t.alone && askedInVain:
		t.outcome = uncounted
	case missing:
		t.outcome = computed
	// Other connectors need not count bytes. No cache has seen this prompt, so what arrived came from prefill.
	case arrived && (moved.Sum > 0 || !r.overNIXL() && t.bySource(e)):
		t.outcome = received
	case moved.Sum > 0, t.alone && !arrived:
		t.outcome = unclear
	case arrived && !t.bySource(e) && !t.after.of(e).Cache:
		t.outcome = uncounted
	case inView || !t.after.of(e).NIXL:
		t.outcome = unmoved
	default:
		t.outcome = unproven
		t.account += "; in push mode prefill counts the bytes, so name every prefill with --prefill"
	}
}

// tokensArrived tells from decode's token counts whether the trial's KV came from outside. Neither is set if they cannot tell.
func tokensArrived(t *trial, w window) (arrived, missing bool) {
	size := t.size()
	external, local, sure := w.tokens(t.engine)
	mostly := external >= size*mostOfPrompt
	switch {
	case t.alone:
		return mostly && local <= size*tailOfPrompt, local > size*tailOfPrompt
	case !mostly:
		return false, true
	case sure && local < size*mostOfPrompt:
		return true, false
	}
	arrived, missing = bySizes(w, t.engine, size)
	// If all other requests fared the other way, one source has exactly this prompt's tokens.
	missing = missing || sure && local == size && external != size
	return !missing && (arrived || external == size && local != size), missing
}

// bySizes tells from the histograms of finished requests, when the token totals cannot.
func bySizes(w window, e engine, size float64) (arrived, missing bool) {
	if heavy, bound := w.above(model.ComputedSizes, size*mostOfPrompt, e); bound > 0 && heavy == 0 {
		return true, false
	}
	long, bound := w.above(model.PromptSizes, size, e)
	heavy, sameBound := w.above(model.ComputedSizes, size, e)
	return false, bound > 0 && bound == sameBound && heavy >= long
}

// judgeRefused looks for the decode engine that explains an error or a timeout.
func (r *run) judgeRefused(t *trial) {
	t.outcome, t.account = unclear, t.refusal.Error()
	prefills, most := enginesOf(r.prefills), 0.0
	for _, e := range enginesOf(r.decodes) {
		now := t.after.of(e)
		asked := t.rise(model.PromisedTokens, e) >= t.size()*mostOfPrompt
		still := r.nothingMoved(t.window, append(prefills, e))
		waiting, byReason := now.Gauges[model.DeferredRequests]
		if !byReason {
			waiting = now.Gauges[model.WaitingRequests]
		}
		failures := t.rise(model.FailedTransfers, e)
		if asked && still {
			failures += t.rise(model.FailedTransfers, prefills...)
		}
		switch {
		case failures > most:
			most = failures
			t.outcome, t.account = failed, fmt.Sprintf("the request failed (%v), and %.0f transfers failed", t.refusal, failures)
		case most > 0 || !asked || !still:
			continue
		case t.timedOut && waiting > 0:
			t.outcome, t.account = hung, fmt.Sprintf("after %s decode still waited for the KV, and no transfer had ended", r.Timeout)
		case t.rise(model.ErroredRequests, e) > 0:
			t.outcome, t.account = uncounted, fmt.Sprintf("decode asked for the KV and failed the request (%v)", t.refusal)
		default:
			continue
		}
		t.engine, t.alone = e, t.observed(model.PromptSizes, e).Count <= 1 && t.rise(model.PromisedTokens, e) < 2*t.size()
	}
}

func (r *run) nothingMoved(w window, engines []engine) bool {
	return w.observed(model.TransferBytes, engines...).Count == 0 && (r.overNIXL() || w.rise(model.ExternalTokens, engines...) == 0)
}
