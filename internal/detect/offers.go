package detect

import (
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// outflow keeps a prefill's side of the ledger.
type outflow struct {
	offered, failed, expired, computedTokens, seconds float64
	// latest has a time before each of the last offers, newest first.
	latest []time.Time
	// held is nil where it is not known. estimate is what the last reading alone gave.
	held, estimate *float64

	// mayBeChecks is how many more small prompts can be health checks.
	mayBeChecks float64
	// siblings have been prefilled for an n above 1, and strandedSiblings of them have yet to expire.
	siblings         pace
	strandedSiblings float64
}

// mostCheckRate is the most health checks that an engine is taken to get in a second.
const mostCheckRate = 0.6

// observe takes a step, and returns what it adds to the ledger. parents is the share of its requests that are no siblings.
func (o *outflow) observe(step traffic, parents float64, lease time.Duration) ledgerCounts {
	if step.inherited {
		return ledgerCounts{}
	}
	counts := ledgerCounts{offered: parents * o.countOffers(step), failed: parents * step.failed, expired: o.countExpired(step, lease)}
	o.offered, o.failed, o.expired = o.offered+counts.offered, o.failed+counts.failed, o.expired+counts.expired
	o.computedTokens, o.seconds = o.computedTokens+step.computedTokens, o.seconds+step.prefillSeconds
	if fresh := int(min(counts.offered+0.5, model.RunRequests)); fresh > 0 {
		// A Status keeps the slice that it was given.
		o.latest = slices.Concat(slices.Repeat([]time.Time{step.from}, fresh), o.latest[:min(len(o.latest), model.RunRequests-fresh)])
	}
	return counts
}

// countOffers tells the router's requests from health checks. Both ask for one token, but a health
// check's prompt is tiny, or small and seldom: a chat template makes some 30 tokens of a single word.
func (o *outflow) countOffers(step traffic) float64 {
	o.mayBeChecks = min(o.mayBeChecks, 2) + mostCheckRate*step.seconds
	checks := min(step.prompts.between(tinyPrompt, smallPrompt), o.mayBeChecks)
	o.mayBeChecks -= checks
	return max(0, min(step.oneToken(), step.prompts.above[tinyPrompt])-checks-step.errored)
}

// countExpired leaves out the siblings, which expire although their request has been handed over.
func (o *outflow) countExpired(step traffic, lease time.Duration) float64 {
	o.siblings.remember(step.to, step.siblings, lease)
	o.strandedSiblings += step.siblings
	siblings := min(step.expired, o.strandedSiblings)
	o.strandedSiblings = min(o.strandedSiblings-siblings, o.siblings.between(step.from.Add(-lease), step.to))
	return step.expired - siblings
}

// countHeld goes by the workers' entries, or else by the cache in use, since vLLM has no gauge of held requests.
func (e *engine) countHeld() {
	o := &e.outflow
	usage, known := e.Metrics.Value.Gauges[model.CacheUsage]
	capacity, recent := e.Metrics.Value.Gauges[model.CacheTokens], &e.meter.recent
	switch {
	case e.State.Up() && len(e.State.Value) > 0:
		o.held = new(max(0, float64(e.sendQueue.count)-o.strandedSiblings))
	case !known || capacity == 0 || usage >= fullCache:
		o.held = nil // a full cache gives only the least that is held
	case e.step != nil:
		// A request pins what it computed, and whatever it does not share of its cached prefix.
		const unsharedShare = 0.25
		each := max(recent.computedTokens, unsharedShare*recent.promptTokens) / max(1, recent.started)
		estimate := max(0, usage*capacity/max(each, edges[tinyPrompt], e.step.blockTokens)-e.step.running-o.strandedSiblings)
		// One long prompt that is being computed must not pass for many that are held.
		if o.estimate != nil {
			o.held = new(min(estimate, *o.estimate))
		}
		o.estimate = &estimate
	}
}

func (e *engine) offers() *model.Offers {
	if !e.offersKV() || !e.Metrics.Up() || e.meter.lacksForLedger() != "" {
		return nil
	}
	o := &e.outflow
	offers := &model.Offers{Offered: o.offered, Failed: o.failed, Held: o.held, Latest: o.latest, ComputedTokens: o.computedTokens, Seconds: o.seconds}
	if e.lacks(model.ExpiredRequests) == "" || e.Log.Up() {
		offers.Expired = new(o.expired)
	}
	return offers
}

func (e *engine) receipts() *model.Receipts {
	if owed, _ := e.owedKV(); !owed || !e.Metrics.Up() || e.meter.lacksForLedger() != "" {
		return nil
	}
	receipts := e.intake.receipts
	receipts.Waiting = e.meter.totals.waiting
	if e.meter.countsAtEnd {
		receipts.Waiting += e.meter.totals.running
	}
	return &receipts
}
