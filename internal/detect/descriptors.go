package detect

import (
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// layoutDetector raises descriptors_inflated. The count after merging swings
// 30-fold in good health, so it goes by the traced count before merging, or by harm.
type layoutDetector struct {
	// before is the last start that was not inflated.
	before, current pieces
	restartedAt     time.Time
	grown           string

	// posts is vLLM's own count as the heat began at from.
	posts posts
	from  time.Time
	streak
	harm string
}

// pieces is what one start of the engine moved, for each rank.
type pieces struct {
	requests, descriptors, bytes, ranks float64
	// tokens came by transfer, and unsure is set if they may include others, or miss some.
	tokens, blockTokens float64
	unsure              bool
	// queuedBefore requests may have had their transfer before kvscope looked, and their tokens after.
	queuedBefore float64
}

// posts is what vLLM says of its transfers.
type posts struct {
	transfers, merged, postSeconds, seconds float64
}

const (
	// A layout's ratio does not vary, so the margin need only cover when the counters are read.
	inflation = 1.5
	// byteInflation is above the doubling that comes of halving the cache's dtype.
	byteInflation = 2.2
)

func (e *engine) detectInflation() {
	if e.step != nil {
		e.judgePosting()
	}
	if e.flows.step != nil {
		e.judgeLayout()
	} else if e.flows.lost {
		e.layout.grown = ""
	}
	if e.step != nil {
		e.layout.current.countTokens(e)
	}
}

// countTokens follows the steps of the metrics, which need not be those of the trace.
func (p *pieces) countTokens(e *engine) {
	step := e.step
	if step.inherited {
		p.queuedBefore = step.waiting
		return
	}
	p.tokens, p.blockTokens = p.tokens+step.receivedTokens, step.blockTokens
	missed := !e.Trace.Up() && step.moved > 0 || step.restarted && e.meter.totals.transfers > 0
	p.unsure = p.unsure || missed || step.otherConnector || step.failed > step.moved/10
}

func (e *engine) judgeLayout() {
	d, f, enough := &e.layout, &e.flows, streakLength*e.Policy.Thresholds.MinRequests
	if f.restarted {
		if d.grown == "" && d.current.requests >= enough {
			d.before = d.current
		}
		d.current, d.restartedAt = pieces{}, e.seen
	}
	// This is judged before the step is added, so that the tokens of the same steps are in.
	if d.before.requests > 0 && d.current.requests >= enough {
		if d.grown = d.current.growthFrom(d.before, e.meter.totals.waiting); d.grown != "" {
			d.grown = fmt.Sprintf("Since its restart at %s, %s.", wording.Clock(d.restartedAt), d.grown)
		}
	}
	// Transfers that an unknown overload made add bytes, and no descriptors.
	if slices.ContainsFunc(e.Trace.Value, func(t model.Trace) bool { return t.Dropped["descriptors"] > 0 }) {
		d.current = pieces{}
	} else if f.ranks > 0 {
		d.current.ranks = f.ranks
		d.current.requests += float64(f.step.Transfers) / f.ranks
		d.current.descriptors += float64(f.step.Descriptors) / f.ranks
		d.current.bytes += float64(f.step.Bytes) / f.ranks
		d.current.unsure = d.current.unsure || e.step == nil && !e.Metrics.Up() && f.step.Transfers > 0
	}
}

// growthFrom words how the descriptors have grown, if they surely have.
func (p pieces) growthFrom(before pieces, waiting float64) string {
	if p.tokens > 0 && before.tokens > 0 && p.blockTokens > 0 && !p.unsure && !before.unsure {
		// KV moves in whole blocks, and a waiting request's tokens are not counted yet.
		mostTokens := (p.tokens + p.requests*p.blockTokens) * p.requests / max(1, p.requests-waiting)
		was := before.descriptors / before.tokens
		if p.descriptors/mostTokens > inflation*was*(1+before.queuedBefore/before.requests) {
			return fmt.Sprintf("each rank needs %s descriptors for 1,000 tokens, before merging; it needed %s", wording.Number(1000*p.descriptors/p.tokens), wording.Number(1000*was))
		}
		return ""
	}
	// More ranks cut each block into as many more slices.
	if p.descriptors*before.bytes > byteInflation*max(1, p.ranks/before.ranks)*before.descriptors*p.bytes && before.descriptors > 0 {
		return fmt.Sprintf("a descriptor carries %s bytes, before merging; it carried %s", wording.Number(p.bytes/p.descriptors), wording.Number(before.bytes/before.descriptors))
	}
	return ""
}

func (e *engine) judgePosting() {
	d, h := &e.layout, e.Metrics.Value.Histograms
	now := posts{h[model.TransferDescriptors].Count, h[model.TransferDescriptors].Sum, h[model.PostSeconds].Sum, h[model.TransferSeconds].Sum}
	if e.step.inherited || e.step.restarted {
		d.posts, d.from = now, e.seen
	}
	n := now.transfers - d.posts.transfers
	if n < e.Policy.Thresholds.MinRequests*max(1, e.meter.ranks.perTransfer) {
		return
	}
	merged, posting, took := (now.merged-d.posts.merged)/n, (now.postSeconds-d.posts.postSeconds)/n, (now.seconds-d.posts.seconds)/n
	harmful := model.PostingHarms(merged, posting, took)
	if d.note(harmful, d.from); harmful {
		d.harm = fmt.Sprintf("Since %s, a transfer has %s descriptors, and posting them takes %s of its %s.", wording.Clock(d.streak.from), wording.Number(merged), moment(posting), moment(took))
	}
	d.posts, d.from = now, e.seen
}

func (d *layoutDetector) evidence() (evidence []string) {
	if d.grown != "" {
		evidence = append(evidence, d.grown)
	}
	if d.raised {
		evidence = append(evidence, d.harm)
	}
	return evidence
}
