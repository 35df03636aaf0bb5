// Package descriptors asks whether an engine's transfers are cut into far more memory segments than they need.
//
// The transport merges neighbouring segments, so the count that an engine exports swings 30-fold in good health, as its
// cache is recycled. This goes by the traced count before merging, which a layout fixes, or else by the time that posting takes.
package descriptors

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/detect/transfers"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows one engine.
type Detector struct {
	// before is the last start of the engine that was not inflated.
	before, current layout
	restartedAt     time.Time
	grown           string

	// posted is where the engine's totals stood when the current batch began, at postedAt.
	posted   model.TransferTotals
	postedAt time.Time
	slowPost share.Streak
	harm     string
}

// layout is what one start of the engine moved, for each rank.
type layout struct {
	requests, descriptors, bytes, ranks float64
	// tokens came by the transfers that the metrics count in reported. unsure is set if they may include a cache's, or many transfers failed.
	tokens, reported, blockTokens float64
	unsure                        bool
	// queuedBefore requests may have had their transfer before kvscope came, and their tokens after.
	queuedBefore float64
}

const (
	// A layout's descriptors for a token do not vary, so the margin need only cover when the counters are read.
	inflation = 1.5
	// byteInflation is above the doubling that comes of halving the cache's dtype.
	byteInflation = 2.2
	// A failed transfer has descriptors and brings no tokens. Above this share of them, the ratio is off.
	mostFailed = 0.1
	// mostApart is the share of the requests that only one of the trace and the metrics may have counted.
	mostApart = 0.1
)

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	counter := transfers.Of(e)
	if counter.Step != nil {
		d.compareLayouts(e, counter)
	} else if counter.Lost {
		d.grown = ""
	}
	if e.Account.Step != nil {
		d.timePosting(e)
		d.current.countTokens(e)
	}
}

// Judge implements detector.Detector.
func (d *Detector) Judge(_ *detector.Engine, verdicts *detector.Verdicts) {
	if d.grown != "" {
		verdicts.Add(model.TransportDegraded, detector.Fault(catalogue.DescriptorsInflated, model.Warning, d.grown))
	}
	if d.slowPost.Raised {
		verdicts.Add(model.TransportDegraded, detector.Fault(catalogue.DescriptorsInflated, model.Warning, d.harm))
	}
}

// countTokens follows the steps of the metrics, which need not be those of the trace.
func (l *layout) countTokens(e *detector.Engine) {
	step := e.Account.Step
	if step.Unwatched {
		l.queuedBefore = step.Waiting
		return
	}
	l.tokens, l.reported, l.blockTokens = l.tokens+step.ReceivedTokens, l.reported+step.Transferred, step.BlockTokens
	l.unsure = l.unsure || step.BesideCache || step.Failed > mostFailed*step.Transferred
}

// knowsTokens reports whether the tokens are those of the traced transfers. Either source may be late, or have been down.
func (l layout) knowsTokens() bool {
	return l.tokens > 0 && !l.unsure && math.Abs(l.reported-l.requests) <= mostApart*l.requests
}

func (d *Detector) compareLayouts(e *detector.Engine, counter *transfers.Counter) {
	enough := share.LastingSteps * e.MinRequests()
	if counter.Restarted {
		if d.grown == "" && d.current.requests >= enough {
			d.before = d.current
		}
		d.current, d.restartedAt = layout{}, e.Now
	}
	// This is judged before the step is added, so that the tokens of the same steps are in.
	if d.before.requests > 0 && d.current.requests >= enough {
		d.grown = ""
		if growth := d.current.growthFrom(d.before, e.Account.Life.Waiting); growth != "" {
			d.grown = fmt.Sprintf("Since its restart at %s, %s.", wording.Clock(d.restartedAt), growth)
		}
	}
	// The probes count the bytes of a call whose signature they do not know, but not its descriptors.
	if slices.ContainsFunc(e.Trace.Value, func(t model.Trace) bool { return t.Dropped["descriptors"] > 0 }) {
		d.current = layout{}
	} else if ranks, step := counter.Ranks, counter.Step; ranks > 0 {
		d.current.ranks = ranks
		d.current.requests += float64(step.Transfers) / ranks
		d.current.descriptors += float64(step.Descriptors) / ranks
		d.current.bytes += float64(step.Bytes) / ranks
	}
}

// growthFrom words how the descriptors have grown, if they surely have.
func (l layout) growthFrom(before layout, waiting float64) string {
	if l.knowsTokens() && before.knowsTokens() && l.blockTokens > 0 {
		// KV moves in whole blocks, and a waiting request's tokens are not counted yet.
		mostTokens := (l.tokens + l.requests*l.blockTokens) * l.requests / max(1, l.requests-waiting)
		was := before.descriptors / before.tokens
		if l.descriptors/mostTokens > inflation*was*(1+before.queuedBefore/before.requests) {
			return fmt.Sprintf("each rank needs %s descriptors for 1,000 tokens, before merging; it needed %s", wording.Number(1000*l.descriptors/l.tokens), wording.Number(1000*was))
		}
		return ""
	}
	// More ranks cut each block into as many more slices.
	if l.descriptors*before.bytes > byteInflation*max(1, l.ranks/before.ranks)*before.descriptors*l.bytes && before.descriptors > 0 {
		return fmt.Sprintf("a descriptor carries %s bytes, before merging; it carried %s", wording.Number(l.bytes/l.descriptors), wording.Number(before.bytes/before.descriptors))
	}
	return ""
}

func (d *Detector) timePosting(e *detector.Engine) {
	now := e.Account.Transfers
	if e.Account.Step.Unwatched || e.Restarted() {
		d.posted, d.postedAt = now, e.Now
	}
	n := now.DescribedCount - d.posted.DescribedCount
	if n < e.MinRequests()*now.PerRequest {
		return
	}
	merged, posting, took := (now.Descriptors-d.posted.Descriptors)/n, (now.PostSeconds-d.posted.PostSeconds)/n, (now.Seconds-d.posted.Seconds)/n
	harmful := model.PostingHarms(merged, posting, took)
	d.slowPost.Note(harmful, d.postedAt)
	if harmful {
		d.harm = fmt.Sprintf("Since %s, a transfer has %s descriptors, and posting them takes %s of its %s.",
			wording.Clock(d.slowPost.From), wording.Number(merged), wording.Latency(posting), wording.Latency(took))
	}
	d.posted, d.postedAt = now, e.Now
}
