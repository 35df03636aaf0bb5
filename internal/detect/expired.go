package detect

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// expiries finds stranded blocks from vLLM's counter: more of prefill's requests expire unfetched than
// cancellations explain. An expiry comes a lease after its request, so it is set against the requests of then.
type expiries struct {
	excess
	expired pace
	// usual is the share that expires in good health.
	usual tally
	// blind is how long the requests that kvscope did not see may go on expiring.
	blind time.Duration
}

// expiryWindows are the spans that are judged: one for speed, and one for thin traffic.
var expiryWindows = [...]time.Duration{45 * time.Second, 8 * time.Minute}

const (
	// leastCancelled is the share that is taken to expire in any pool.
	leastCancelled = 0.04
	// usualRequests is how many requests the usual share rests on.
	usualRequests = 2000
	// leastExpiryReadings tells a leak from one burst of cancellations.
	leastExpiryReadings = 3
)

func (d *expiries) observe(step traffic, finished *pace, held terms, thresholds model.Thresholds) {
	d.expired.remember(step.to, step.expired, held.lease)
	if len(finished.marks) == 1 {
		life := tally{step.expired, step.finished}
		if step.inherited && life.total > 0 && life.share() < thresholds.ExpiredShare {
			d.blind, d.usual = held.lease, life
		}
		return
	}
	d.blind = max(0, d.blind-seconds(step.seconds))
	due := finished.between(step.from.Add(-held.lease), step.to.Add(-held.lease))
	switch {
	case d.raised:
		if d.recover(tally{step.expired, max(step.expired, due)}, thresholds.ExpiredShare/2, thresholds.ExpiredShare, thresholds) {
			d.excess, d.expired = excess{}, pace{}
		}
	case d.blind > 0:
		d.expired = pace{}
	default:
		if step.expired > 0 {
			d.raiseIfLeaking(step.to, finished, held, thresholds)
		}
		keep := min(1, usualRequests/max(1, d.usual.total))
		// A step brings at most the tolerated share, so that a leak is never learnt.
		d.usual = tally{keep*d.usual.bad + min(step.expired, 1+thresholds.ExpiredShare*due), keep*d.usual.total + due}
	}
}

func (d *expiries) raiseIfLeaking(now time.Time, finished *pace, held terms, thresholds model.Thresholds) {
	for _, window := range expiryWindows {
		from := later(now.Add(-window), d.expired.marks[0].at)
		due := finished.between(from.Add(-held.lease), now.Add(-held.lease))
		if !held.exact || from.Add(-held.lease).Before(finished.marks[0].at) {
			// These requests may be from busier times than the lease points to.
			const chanceOfPeak = 0.6
			due = max(due, chanceOfPeak*finished.peakRate()*now.Sub(from).Seconds())
		}
		expired := d.expired.between(from, now)
		seen, before := tally{expired, max(expired, due)}, tally{max(0, d.usual.bad-expired), d.usual.total - due}
		usual := min(max(leastCancelled, before.share()), thresholds.ExpiredShare)
		if seen.bad >= thresholds.MinRequests && seen.share() > thresholds.ExpiredShare && seen.exceeds(usual) && d.expired.rises(from) >= leastExpiryReadings {
			d.excess = excess{tally: seen, from: from, raised: true}
			return
		}
	}
}

func (d *expiries) evidence() string {
	return fmt.Sprintf("The blocks of %s expired unfetched since %s: %s of those that this engine prefilled.",
		requests(d.bad), wording.Clock(d.from), about(d.share()))
}
