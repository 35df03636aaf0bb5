package detect

import (
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// strandedDetector raises blocks_stranded. The worker's entries show a fault early
// and name its cause; vLLM's expiry counter serves where they cannot be read.
type strandedDetector struct {
	finished  pace
	expired   expiries
	unclaimed unclaimed
	growth    growth
	// These hold the entries of a condition while it lasts.
	blocked, endless, split []*entry
	// named is the latest cause that entries showed. It stands until others are stranded.
	named   namedCause
	symptom symptom
}

type namedCause struct {
	cause    model.Cause
	evidence string
	at       time.Time
}

// overduePatience is how long an overdue entry may wait for the next scan.
const overduePatience = 5 * time.Second

func (d *strandedDetector) observeStep(step traffic, held terms, thresholds model.Thresholds) {
	if len(d.finished.marks) == 0 && !d.unclaimed.raised {
		d.unclaimed = unclaimed{} // it has counted other requests than it will now
	}
	d.finished.remember(step.to, step.finished, held.lease)
	d.expired.observe(step, &d.finished, held, thresholds)
}

func (d *strandedDetector) observeEntries(l *sendQueue, held terms, thresholds model.Thresholds) {
	d.growth.remember(l.readAt, l.count)
	// With a single mark there is no pace yet to set the entries against.
	if len(d.finished.marks) != 1 || l.readAt.Sub(d.finished.marks[0].at) > minRateSpan {
		d.unclaimed.observe(l, held, &d.finished, thresholds)
	}

	// A condition begins with enough entries, and lasts while half as many remain.
	condition := func(entries *[]*entry, enough float64, matches func(*entry) bool) {
		if len(*entries) > 0 {
			enough /= 2
		}
		if *entries = l.where(matches); float64(len(*entries)) < enough {
			*entries = nil
		}
	}
	stuck := func(n *entry) bool {
		return l.readAt.Sub(n.advancedAt).Seconds() > thresholds.RenewedLeases*held.lease.Seconds()
	}
	condition(&d.blocked, thresholds.MinRequests, func(n *entry) bool {
		neverDue := n.timed && n.left > held.lease && stuck(n)
		return neverDue || n.overdueSteps >= 2 && l.readAt.Sub(n.overdueFrom) >= overduePatience
	})
	condition(&d.split, thresholds.MinRequests, func(n *entry) bool { return n.unclaimed && l.splitFor(n) >= splitLasts })
	wasEndless := map[*entry]bool{}
	for _, n := range d.endless {
		wasEndless[n] = true
	}
	condition(&d.endless, 1, func(n *entry) bool {
		return (wasEndless[n] || stuck(n)) && n.renewed && !n.overdue()
	})
}

// nameCause follows each reading of the workers' entries.
func (d *strandedDetector) nameCause(l *sendQueue, ranks []model.RankState) {
	switch {
	case len(d.endless) > 0:
		d.named = namedCause{catalogue.RenewedWithoutEnd, fmt.Sprintf("Decode's heartbeats keep %s alive, and nothing ahead of the oldest has been fetched for %s.",
			requests(float64(len(d.endless))), wording.Duration(l.readAt.Sub(d.endless[0].advancedAt))), l.readAt}
	case len(d.split) > 0 || d.unclaimed.raised && d.unclaimed.split > d.unclaimed.bad/2:
		d.named = namedCause{catalogue.RanksDisagree, "Other ranks have let go of these requests. " + heldByRank(ranks), l.readAt}
	case len(d.blocked) > 0:
		d.named = namedCause{catalogue.ExpiryBlocked, l.whyBlocked(d.blocked), l.readAt}
	case !d.unclaimed.raised && !d.expired.raised,
		slices.ContainsFunc(l.ordered, func(n *entry) bool { return n.unclaimed && n.born.After(d.named.at) }):
		d.named = namedCause{}
	}
}

func (d *strandedDetector) raisedByEntries() bool {
	return d.unclaimed.raised || len(d.blocked)+len(d.endless)+len(d.split) > 0
}

// forgetEntries leaves the judgement to the counter.
func (d *strandedDetector) forgetEntries() {
	*d = strandedDetector{finished: d.finished, expired: d.expired, symptom: d.symptom}
}
