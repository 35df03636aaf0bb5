package legs

import (
	"math"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/model"
)

// mend tells a stall that stands from one that has only left a backlog. The requests that it caught go on waiting
// once it is mended, and fail at their timeout. So neither the queue nor the failures show its end. The new requests do.
type mend struct {
	// since is when new requests began to get their KV again; zero while they do not.
	since time.Time
	// excess counts those that have missed it since, beyond what is tolerated, and relapse runs while they are many.
	excess  float64
	relapse detector.Stopwatch
	// relapses double the time that the next mend must last, so that a fault which comes and goes stays one finding.
	relapses int
}

// missed sets the requests that missed their KV against those that got it, which leaves out health checks.
func missed(legs model.Legs) share.Tally { return share.Of(legs.Missed, legs.Missed+legs.Delivered) }

// followMend takes in the latest reading. Memory alone misses the requests that pass quickly, and so cannot show a mend.
func (d *Detector) followMend(e *detector.Engine) {
	legs, m := d.latest(), &d.mend
	switch {
	case legs.Sampled:
		if !m.since.IsZero() { // nor can it show that one has ended, so the stall is judged afresh
			*m, d.stall.deliveredSinceRaised = mend{}, 0
		}
	case !m.since.IsZero():
		// It takes twice the share to undo a mend, and for longer than a queue takes to drain.
		m.excess = max(0, m.excess+legs.Missed-2*e.Policy.Thresholds.FailedShare*missed(legs).Total)
		m.relapse.Note(m.excess >= e.MinRequests(), legs.At, d.limit)
		// The backlog is gone after a timeout, so what is overdue then came later.
		outlived := d.suspected > 0 && legs.At.Sub(m.since) > legs.Timeout+d.limit
		if m.relapse.Reached(d.limit) || outlived {
			const mostDoublings = 3
			*m = mend{relapses: min(m.relapses+1, mostDoublings)}
		}
	case d.stall.severity != "":
		m.since = d.flowsSince(e)
	}
}

// flowsSince looks for a time before which the stall's requests missed their KV, and after which many came and hardly any did.
func (d *Detector) flowsSince(e *detector.Engine) (since time.Time) {
	counts := func(reading model.Legs) share.Tally {
		if reading.At.Before(d.stall.from.Add(-d.limit)) {
			return share.Tally{}
		}
		return missed(reading)
	}
	var all, before share.Tally
	for _, reading := range d.readings {
		all.Add(counts(reading))
	}
	for _, reading := range d.readings {
		if d.latest().At.Sub(reading.At) < d.limit<<d.mend.relapses {
			break
		}
		before.Add(counts(reading))
		delivered := all.Total - all.Bad - (before.Total - before.Bad)
		after := missed(model.Legs{Missed: max(0, all.Bad-before.Bad), Delivered: delivered})
		if delivered >= 2*e.MinRequests() && after.Share() <= e.Policy.Thresholds.FailedShare && before.Bad >= e.MinRequests() && hasFallen(before, after) {
			since = reading.At
		}
	}
	return since
}

// hasFallen reports whether a share has fallen by more than chance, which a steady loss of a few requests does not.
func hasFallen(before, after share.Tally) bool {
	both := share.Of(before.Bad+after.Bad, before.Total+after.Total).Share()
	return before.Share()-after.Share() >= model.Sigmas*math.Sqrt(both*(1-both)*(1/before.Total+1/after.Total))
}
