package verify

import (
	"context"
	"fmt"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// manyRequests is enough of them to judge a busy prefill by.
	manyRequests = 10
	// cancelledShare of requests may expire on a healthy prefill, since clients leave.
	cancelledShare = 0.1
	// A busy prefill releases blocks if its cache in use falls under littleOfPrompt, or stays level while it computes manyPrompts.
	littleOfPrompt, manyPrompts = 1.0 / 4, 4
	// It keeps them if the cache grows by keptShare of what it computes.
	keptShare = 0.8
)

// checkRelease checks whether prefill let go of the blocks that decode has read.
func (r *run) checkRelease(ctx context.Context, p pair, t *trial) (told bool, err error) {
	w, own := window{before: t.before}, t.size()
	var gone, kept bool
	var sign string
	// Up to vLLM 0.21 an idle prefill handles no notice and updates no gauge, so it is
	// given a step. The second is for a notice that arrived just after the first.
	for _, patient := range []bool{false, true} {
		tokens, current, err := r.nudge(ctx, p.prefill, r.prefills)
		if err != nil {
			return false, err
		}
		own += tokens
		if !current {
			continue
		}
		err = r.await(ctx, &w, func() bool {
			gone, kept, sign = weighRelease(w, p.prefill, t, own)
			return gone || !patient
		})
		if err != nil {
			return false, err
		}
		if gone {
			r.prove("By hand, %s: prefill let go of the blocks.", p)
			return true, nil
		}
		kept = kept && patient
	}
	if !kept {
		return false, nil
	}
	f, advice := fault{HopPrefill, model.BlocksStranded, model.Undetermined}, "Search prefill's log for 'unrecognized request', and decode's for 'notification_failed'."
	if w.rise(model.PromptTokens, p.prefill) != own {
		f.hop, advice = "", "Other requests were served meanwhile: the blocks may be theirs, if the router drops them or their kv_transfer_params."
	}
	r.find(p.prefill, f, fmt.Sprintf("%s read the blocks of a request, but %s.", p.decode.name, sign), advice)
	r.notePinned()
	return true, nil
}

// weighRelease reads prefill's cache usage. own is how many of the window's prompt tokens verify sent.
func weighRelease(w window, e engine, t *trial, own float64) (gone, kept bool, sign string) {
	now := w.after.of(e)
	usage, known := now.Gauges[model.CacheUsage]
	if !known {
		return false, false, ""
	}
	before, capacity := w.before.of(e).Gauges[model.CacheUsage], now.Gauges[model.CacheTokens]
	_, countsExpiry := now.Counters[model.ExpiredRequests]
	expired := w.rise(model.ExpiredRequests, e) / max(1, readParams(t.request.params).Ranks)
	sign = fmt.Sprintf("prefill's cache usage went from %.3g%% to %.3g%%, and %.0f leases ran out", 100*before, 100*usage, expired)

	tokens, requests := w.rise(model.PromptTokens, e), w.observed(model.PromptSizes, e).Count
	if tokens == own && !inFlight(now) && !inFlight(w.before.of(e)) {
		// Leases that were held before can run out too, and then prove nothing.
		return expired == 0 && usage <= before, usage > before || expired > 0 && before == 0, sign
	}
	// If nothing were released, the cache would grow by all that prefill computes, or the leases run out.
	tokens -= w.rise(model.LocalHitTokens, e)
	grown, many := (usage-before)*capacity, requests >= manyRequests && capacity > 0
	empty := usage == 0 || capacity > 0 && usage*capacity < t.size()*littleOfPrompt
	turnsOver := many && countsExpiry && grown < t.size()*mostOfPrompt && tokens > manyPrompts*t.size()
	return expired <= cancelledShare*requests && (empty || turnsOver), many && (grown > keptShare*tokens || expired > requests*model.HeldForCause), sign
}
