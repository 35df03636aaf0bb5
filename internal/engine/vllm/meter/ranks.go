package meter

import (
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// ranks knows how many times NIXL's counters move for one request: every rank
// counts, and the series have no rank label.
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/stats.py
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
	// The ratio of transfers to requests is taken only while at most mostFailed of the transfers
	// failed, and while what disturbs the count of requests is at most a minorShare of it.
	mostFailed, minorShare = 0.05, 0.25
)

func (r *ranks) observe(life *totals, settings *model.Settings, role model.Role) {
	r.transfers.observe(life.transfers)
	r.expiries.observe(life.Expired)

	requests := startedLoaded(&life.Work) + life.Waiting
	if role == model.RolePrefill {
		requests = life.Finished
	}
	tooFewLoaded := life.FullyLoaded < minRatioRequests || life.FullyLoaded < minorShare*cacheLeftovers(&life.Work)
	guessed := life.transfers > 0 && role != model.RolePrefill && tooFewLoaded
	switch {
	case guessed:
		r.perTransfer = r.transfers.guess()
	case requests >= minRatioRequests && life.transfers > 0 && life.Failed <= mostFailed*life.transfers:
		r.perTransfer = max(1, math.Round(life.transfers/requests))
		// While many requests still run, the ratio is rough, and too many ranks would pass for lost hand-overs.
		if life.Running > minorShare*life.FullyLoaded {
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
func (r *ranks) toRequests(step *model.Work, transfers float64) {
	step.Expired /= r.perExpiry
	if r.perTransfer == 0 {
		// Each request that failed has also started, or ended in an error.
		step.Transferred, step.Failed = transfers, min(step.Failed, step.Started+step.Errored)
		return
	}
	step.Transferred, step.Failed = transfers/r.perTransfer, step.Failed/r.perTransfer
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
	// A scrape may come when only some of the ranks have counted.
	const mostReadings = 0.75
	for i, ranks := range likelyRanks {
		if d.changes > 0 && d.multiples[i] >= mostReadings*d.changes {
			return ranks
		}
	}
	return 1
}
