package stranded

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// expiries finds stranded blocks from the engine's counter: more of prefill's requests expire unfetched than
// cancellations explain. An expiry comes a lease after its request, so it is set against the requests of then.
type expiries struct {
	share.Episode
	expired detector.History
	// usual is the share that expires in good health.
	usual share.Tally
	// blind is how long expiries say nothing new: their requests came before kvscope, or in a fault that is over.
	blind time.Duration
}

// expiryWindows are the spans that are judged: one for speed, and one for thin traffic.
var expiryWindows = [...]time.Duration{45 * time.Second, 8 * time.Minute}

const (
	// LeastExpired is the share that is taken to expire in any pool.
	LeastExpired = 0.04
	// usualRequests is how many requests the usual share rests on.
	usualRequests = 2000
)

func (d *expiries) observe(step *model.Work, r *requests, lease model.Lease, thresholds model.Thresholds) {
	finished, dueFrom, dueTo := &r.finished, step.From.Add(-lease.Duration), step.To.Add(-lease.Duration)
	d.expired.Add(step.To, step.Expired, lease.Duration)
	if len(finished.Marks) == 1 {
		life := share.Of(step.Expired, step.Finished)
		if step.Unwatched && life.Total > 0 && life.Share() < thresholds.ExpiredShare {
			d.blind, d.usual = lease.Duration, life
		}
		return
	}
	d.blind = max(0, d.blind-detector.Seconds(step.Seconds))
	switch {
	case d.Raised:
		d.Recover(share.Of(step.Expired, max(step.Expired, r.inUse(dueFrom, dueTo))), thresholds.ExpiredShare/2, thresholds.ExpiredShare, thresholds.MinRequests)
		if !d.Raised {
			d.expired = detector.History{}
		}
	case d.blind > 0:
		d.expired = detector.History{}
	default:
		if step.Expired > 0 {
			d.raiseIfLeaking(step.To, finished, lease, thresholds)
		}
		due, keep := finished.Between(dueFrom, dueTo), min(1, usualRequests/max(1, d.usual.Total))
		// A step brings at most the tolerated share, so that a leak is never learnt.
		d.usual.Fade(keep, share.Of(min(step.Expired, 1+thresholds.ExpiredShare*due), due))
	}
}

func (d *expiries) raiseIfLeaking(now time.Time, finished *detector.History, lease model.Lease, thresholds model.Thresholds) {
	for _, window := range expiryWindows {
		from := detector.Later(now.Add(-window), d.expired.Marks[0].At)
		due := finished.Between(from.Add(-lease.Duration), now.Add(-lease.Duration))
		if !lease.Exact || from.Add(-lease.Duration).Before(finished.Marks[0].At) {
			// It is not known when these requests finished, and that may have been in a busier time.
			const chanceOfPeak = 0.6
			due = max(due, chanceOfPeak*finished.PeakRate()*now.Sub(from).Seconds())
		}
		expired := d.expired.Between(from, now)
		seen, before := share.Of(expired, max(expired, due)), share.Of(max(0, d.usual.Bad-expired), d.usual.Total-due)
		test := share.Test{Fewest: thresholds.MinRequests, Share: thresholds.ExpiredShare, Usual: min(max(LeastExpired, before.Share()), thresholds.ExpiredShare)}
		if test.Holds(seen) && d.expired.Rises(from) >= share.LastingSteps {
			d.Episode = share.Episode{Tally: seen, From: from, Raised: true}
			return
		}
	}
}

func (d *expiries) evidence() string {
	return fmt.Sprintf("The blocks of %s expired unfetched since %s: %s of those that this engine prefilled.",
		wording.Requests(d.Bad), wording.Clock(d.From), wording.About(d.Share()))
}
