package statuspage

import (
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// activity is when an engine was last seen to do things. A finding outlasts idleness, but good health does not.
type activity struct {
	// since is when the engine came into sight.
	since time.Time
	// handedOver is a KV arrival on decode, or an offer on prefill. worked is any request but a health check.
	handedOver, failed, worked event
}

// event follows a count. at is when it last rose, or zero if kvscope has not seen it rise.
type event struct {
	at    time.Time
	count float64
	known bool
}

func (e *event) note(now time.Time, count float64) {
	if e.known && count > e.count {
		e.at = now
	}
	e.count, e.known = count, true
}

func (t *activity) note(now time.Time, a model.Assessment) {
	if t.since.IsZero() || a.Restarted {
		*t = activity{since: now}
	}
	switch r, o := a.Receipts, a.Offers; {
	case r != nil:
		t.handedOver.note(now, r.Received)
		t.failed.note(now, r.Failed)
		t.worked.note(now, r.DryPrompts)
	case o != nil:
		t.handedOver.note(now, o.Offered)
		t.failed.note(now, o.Failed)
	case a.Engine.Metrics.Up() && !a.Intake.Owed:
		// Without a side of the ledger, any prompt is all that it can show.
		t.handedOver.note(now, a.Engine.Metrics.Value.Counters[model.PromptTokens])
	}
}

// recency says what an engine has done lately.
type recency struct {
	handsOver bool
	// fails is set if no hand-over has come since the last failure, and works if it has requests of any kind.
	fails, works bool
	// last is its last hand-over; zero if none was seen.
	last time.Time
}

// lately is how long one hand-over vouches for an engine, or a few rounds if those are longer.
const lately = time.Minute

func (h *history) recency(a model.Assessment) recency {
	t := h.trackOf(a.Engine.Name).activity
	isRecent := func(e event) bool { return !e.at.IsZero() && h.now.Sub(e.at) <= max(lately, recentSteps*h.step) }
	r := recency{handsOver: isRecent(t.handedOver), fails: isRecent(t.failed) && t.failed.at.After(t.handedOver.at), last: t.handedOver.at}
	r.works = isRecent(t.worked) || a.Receipts != nil && a.Receipts.Waiting > 0 || a.Legs != nil && a.Legs.Waiting > 0
	return r
}
