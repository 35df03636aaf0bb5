package detect

import (
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// strandedDetector raises blocks_stranded when a lasting share of prefill's
// requests expire unfetched.
//
// An expiry comes a lease after its request, and the lease is not always known.
// So expiries are set against the busiest recent traffic to raise a finding, and
// only requests that have outlived the lease can clear it.
type strandedDetector struct {
	excess
	// finished is the running count of requests at each recent step.
	finished []mark
	// blindUntil is when the last request that kvscope did not see has expired.
	blindUntil time.Time
}

type mark struct {
	at    time.Time
	count float64
}

const (
	// minHorizon covers the longest default lease.
	minHorizon = 10 * time.Minute
	// A rate is taken over at least this long and this many, so that its peak is not noise.
	minRateSpan, minRateRequests = 10 * time.Second, 20
)

func (d *strandedDetector) observe(step traffic, lease time.Duration, thresholds model.Thresholds) {
	if len(d.finished) == 0 {
		d.finished = []mark{{at: step.to}}
		if step.inherited && step.finished > 0 && step.expired < thresholds.ExpiredShare*step.finished {
			d.blindUntil = step.to.Add(lease)
		}
		return
	}
	d.remember(step, max(minHorizon, lease+lease/4))

	if d.raised {
		due := d.countAt(step.to.Add(-lease)) - d.countAt(step.from.Add(-lease))
		if d.recover(tally{step.expired, max(step.expired, due)}, thresholds.ExpiredShare/2, thresholds.ExpiredShare, thresholds) {
			d.excess = excess{}
		}
		return
	}
	if step.expired == 0 && !d.open() || step.to.Before(d.blindUntil) {
		return
	}
	possible := max(step.expired, d.peakRate()*step.seconds)
	d.accumulate(step.from, tally{step.expired, possible}, thresholds.ExpiredShare, thresholds)
	d.raised = d.sustained(thresholds)
}

func (d *strandedDetector) remember(step traffic, horizon time.Duration) {
	last := d.finished[len(d.finished)-1]
	if step.to.Before(last.at) { // the clock was set back
		d.finished, d.blindUntil = d.finished[:0], time.Time{}
	}
	d.finished = append(d.finished, mark{step.to, last.count + step.finished})
	recent := slices.IndexFunc(d.finished, func(m mark) bool { return step.to.Sub(m.at) <= horizon })
	d.finished = d.finished[max(0, recent-1):]
}

func (d *strandedDetector) countAt(at time.Time) float64 {
	after, exact := slices.BinarySearchFunc(d.finished, at, func(m mark, at time.Time) int { return m.at.Compare(at) })
	if exact || after == 0 {
		return d.finished[after].count
	}
	return d.finished[after-1].count
}

// peakRate is the most requests a second that the engine has lately finished.
func (d *strandedDetector) peakRate() float64 {
	rate := func(from, to mark) float64 { return (to.count - from.count) / max(1, to.at.Sub(from.at).Seconds()) }
	marks := d.finished
	peak, start := rate(marks[0], marks[len(marks)-1]), 0
	enough := func(from, to mark) bool {
		return to.at.Sub(from.at) >= minRateSpan && to.count-from.count >= minRateRequests
	}
	for end, to := range marks {
		for start < end && enough(marks[start+1], to) {
			start++
		}
		if enough(marks[start], to) {
			peak = max(peak, rate(marks[start], to))
		}
	}
	return peak
}

func (e *engine) strandedVerdict() model.Verdict {
	d := &e.stranded
	if !d.raised {
		return model.Verdict{Judgement: model.Healthy}
	}
	evidence := []string{fmt.Sprintf("The blocks of %s expired unfetched since %s: about %s of those that this engine prefilled.",
		requests(d.bad), clock(d.from), percent(d.share()))}
	if usage, known := e.Metrics.Value.Gauges[model.CacheUsage]; known {
		evidence = append(evidence, fmt.Sprintf("Its KV cache is %s full, with %s running.", percent(usage), requests(e.meter.totals.running)))
	}
	return model.Verdict{Judgement: model.Faulty, Cause: model.Undetermined, Severity: model.Warning, Evidence: evidence}
}
