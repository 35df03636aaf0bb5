package detect

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// expiries finds stranded blocks from vLLM's counter: a lasting share of
// prefill's requests expire unfetched.
//
// An expiry comes a lease after its request, and the lease is not always known.
// So expiries are set against the busiest recent traffic to raise a finding, and
// only requests that have outlived the lease can clear it.
type expiries struct {
	excess
	// blind is how long the requests that kvscope did not see may go on expiring.
	blind time.Duration
}

func (d *expiries) observe(step traffic, finished *pace, lease time.Duration, thresholds model.Thresholds) {
	if len(finished.marks) == 1 {
		if step.inherited && step.finished > 0 && step.expired < thresholds.ExpiredShare*step.finished {
			d.blind = lease
		}
		return
	}
	d.blind = max(0, d.blind-seconds(step.seconds))

	if d.raised {
		due := finished.countAt(step.to.Add(-lease)) - finished.countAt(step.from.Add(-lease))
		if d.recover(tally{step.expired, max(step.expired, due)}, thresholds.ExpiredShare/2, thresholds.ExpiredShare, thresholds) {
			d.excess = excess{}
		}
		return
	}
	if step.expired == 0 && !d.open() || d.blind > 0 {
		return
	}
	possible := max(step.expired, finished.peakRate()*step.seconds)
	d.accumulate(step.from, tally{step.expired, possible}, thresholds.ExpiredShare, thresholds)
	d.raised = d.sustained(thresholds)
}

func (d *expiries) evidence() string {
	return fmt.Sprintf("The blocks of %s expired unfetched since %s: %s of those that this engine prefilled.",
		requests(d.bad), wording.Clock(d.from), about(d.share()))
}
