package handover

import (
	"math"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/stranded"
	"github.com/kvscope/kvscope/internal/model"
)

// prefillSide keeps a prefill's side of the ledger.
type prefillSide struct {
	offered, failed, expired, computedTokens, seconds float64
	// latest has a time before each of the last offers, newest first.
	latest []time.Time
	// offeredBy is a time after the last.
	offeredBy time.Time
	// held is nil where it is not known. estimate is what the last reading alone gave.
	held, estimate *float64

	// siblings have been prefilled for an n above 1, and strandedSiblings of them have yet to expire.
	siblings         detector.History
	strandedSiblings float64
}

// observe takes a step, and returns what it adds to the ledger. parents is the share of its requests that are no siblings.
func (side *prefillSide) observe(step model.Work, parents float64, lease time.Duration) counts {
	if step.Unwatched {
		return counts{}
	}
	added := counts{offered: parents * step.Offered, failed: parents * step.Failed, expired: side.countExpired(step, lease)}
	side.offered, side.failed, side.expired = side.offered+added.offered, side.failed+added.failed, side.expired+added.expired
	side.computedTokens, side.seconds = side.computedTokens+step.ComputedTokens, side.seconds+step.PrefillSeconds
	if fresh := int(min(math.Round(added.offered), model.RunRequests)); fresh > 0 {
		side.offeredBy = step.To
		// A Status keeps the slice that it was given.
		side.latest = slices.Concat(slices.Repeat([]time.Time{step.From}, fresh), side.latest[:min(len(side.latest), model.RunRequests-fresh)])
	}
	return added
}

// countExpired leaves out the siblings, which expire although their request has been handed over.
func (side *prefillSide) countExpired(step model.Work, lease time.Duration) float64 {
	side.siblings.Add(step.To, step.Siblings, lease)
	side.strandedSiblings += step.Siblings
	siblings := min(step.Expired, side.strandedSiblings)
	side.strandedSiblings = min(side.strandedSiblings-siblings, side.siblings.Between(step.From.Add(-lease), step.To))
	return step.Expired - siblings
}

// countHeld goes by the workers' entries, or else by the cache in use, since no engine has a gauge of held requests.
func (side *prefillSide) countHeld(e *detector.Engine) {
	load, step, recent := e.Account.Load, e.Account.Step, &e.Account.Recent
	switch {
	case !e.Account.Part.Holds:
		side.held = nil
	case e.State.Up() && len(e.State.Value) > 0:
		held, _ := stranded.Of(e).Held()
		side.held = new(max(0, held-side.strandedSiblings))
		side.estimate = side.held
	case len(e.State.Value) > 0 && e.Now.Sub(e.State.Time) < model.LedgerWindows[0]:
		side.held = nil // the step from a count to an estimate would pass for blocks that were freed
	case !load.CacheKnown || load.CacheTokens == 0 || load.CacheUsage >= model.FullCache:
		side.held = nil // a full cache gives only the least that is held
	case step != nil:
		// A request pins what it computed, and whatever it does not share of its cached prefix.
		const unsharedShare = 0.25
		each := max(recent.ComputedTokens, unsharedShare*recent.PromptTokens) / max(1, recent.Started)
		estimate := max(0, load.CacheUsage*load.CacheTokens/max(each, model.TinyPrompt.Tokens(), step.BlockTokens)-step.Running-side.strandedSiblings)
		// One long prompt that is being computed must not pass for many that are held.
		if side.estimate != nil {
			side.held = new(min(estimate, *side.estimate))
		}
		side.estimate = &estimate
	}
}

func (side *prefillSide) offers(countsExpiries bool) *model.Offers {
	offers := &model.Offers{Offered: side.offered, Failed: side.failed, Held: side.held, Latest: side.latest, ComputedTokens: side.computedTokens, Seconds: side.seconds}
	if countsExpiries {
		offers.Expired = new(side.expired)
	}
	return offers
}
