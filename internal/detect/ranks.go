package detect

import (
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// ranks knows how many times NIXL's counters move for one request: every rank
// counts, and the page has no rank label.
type ranks struct {
	// perTransfer is zero until it is known. It is the larger side's tensor
	// parallelism, so the engine's own settings give only its least value.
	perTransfer, perExpiry float64
	transfers, expiries    divisor
}

const (
	// minRatioRequests is the fewest requests from which a ratio is taken.
	minRatioRequests = 4
	// minGuessChanges is the fewest readings on which a guess may overrule the settings.
	minGuessChanges = 12
)

func (r *ranks) observe(life *totals, settings *model.Settings, role model.Role) {
	r.transfers.observe(life.transfers)
	r.expiries.observe(life.expired)

	requests := life.startedLoaded() + life.waiting
	if role == model.RolePrefill {
		requests = life.finished
	}
	guessed := life.transfers > 0 && role != model.RolePrefill && (life.loaded < minRatioRequests || life.loaded < life.cacheLeftovers()/4)
	switch {
	case guessed:
		r.perTransfer = r.transfers.guess()
	case requests >= minRatioRequests && life.transfers > 0 && life.failed <= life.transfers/20:
		r.perTransfer = max(1, math.Round(life.transfers/requests))
		// While many requests still run, the ratio is rough, and too many ranks would pass for lost hand-overs.
		if life.running > life.loaded/4 {
			r.perTransfer = min(r.perTransfer, r.transfers.guess())
		}
	}
	r.perExpiry = r.expiries.guess()
	if settings != nil && settings.TensorParallel > 0 {
		if guessed && r.transfers.changes < minGuessChanges {
			r.perTransfer = 0
		}
		r.perTransfer = max(r.perTransfer, float64(settings.TensorParallel))
		r.perExpiry = float64(settings.TensorParallel * max(1, settings.PipelineParallel))
	}
}

// toRequests converts a step's NIXL counts.
func (r *ranks) toRequests(step *traffic, transfers float64) {
	step.expired /= r.perExpiry
	if r.perTransfer == 0 {
		// Each request that failed has also started, or ended in an error.
		step.moved, step.failed = transfers, min(step.failed, step.started+step.errored)
		return
	}
	step.moved, step.failed = transfers/r.perTransfer, step.failed/r.perTransfer
}

// likelyRanks are the usual degrees of tensor parallelism.
var likelyRanks = [...]float64{16, 8, 4, 2}

// divisor guesses the number of ranks from a counter that they all raise: its
// value is nearly always a multiple of it. Too high a guess only delays a finding.
type divisor struct {
	last, changes float64
	multiples     [len(likelyRanks)]float64
}

func (d *divisor) observe(value float64) {
	if value == d.last || value == 0 {
		return
	}
	d.last = value
	d.changes++
	for i, ranks := range likelyRanks {
		if math.Mod(value, ranks) == 0 {
			d.multiples[i]++
		}
	}
}

func (d *divisor) guess() float64 {
	for i, ranks := range likelyRanks {
		if d.changes > 0 && d.multiples[i] >= 0.75*d.changes {
			return ranks
		}
	}
	return 1
}
