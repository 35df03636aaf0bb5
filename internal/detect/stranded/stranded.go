// Package stranded asks whether a prefill holds more blocks for decode than cancellations explain.
//
// The entries in its workers' memory show a fault early and name its cause.
// Its count of expired requests serves where they cannot be read.
package stranded

import (
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows one engine.
type Detector struct {
	queue queue
	// unread runs while the workers' memory cannot be read.
	unread detector.Stopwatch
	byCounter
	byEntries
}

// byCounter is what the engine's metrics show.
type byCounter struct {
	requests
	expired expiries
}

// byEntries is what its workers' memory shows.
type byEntries struct {
	unclaimed unclaimed
	growth    growth
	// These hold the entries of a condition while it lasts: past their deadline and still
	// there, renewed for ever, and held by only some of the ranks.
	blocked, endless, split []*entry
	// named is the latest cause that entries showed. It stands until others are stranded.
	named namedCause
}

type namedCause struct {
	cause    model.Cause
	evidence string
	at       time.Time
}

// An overdue entry is blocked once it has outlasted OverduePatience, and overdueSteps of the engine that could have freed it.
const (
	OverduePatience = 5 * time.Second
	overdueSteps    = 2
)

// Of returns the engine's Detector.
func Of(e *detector.Engine) *Detector { return detector.Of[*Detector](e) }

// Held is how many requests the workers hold, and Newly how many have joined them at the last reading.
func (d *Detector) Held() (held, newly float64) {
	return float64(d.queue.count), float64(d.queue.seen - d.queue.seenBefore)
}

// Stranded counts the requests of the current fault, and gives their share of all.
func (d *Detector) Stranded() (requests, ofAll float64) {
	return max(d.expired.Bad, d.unclaimed.Bad), max(d.expired.Share(), d.unclaimed.Share())
}

// UsualShare is the share of the requests that expire in good health.
func (d *Detector) UsualShare() float64 { return d.expired.usual.Share() }

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	holds, lease, thresholds := e.Account.Part.Holds, e.Account.Lease, e.Policy.Thresholds
	if !holds {
		d.byCounter, d.byEntries = byCounter{}, byEntries{}
	}
	if step := e.Account.Step; step != nil {
		if holds {
			d.observeStep(step, lease, thresholds)
		}
		// An engine whose cache is full of held blocks finishes nothing, but goes on stepping for the requests that wait.
		choked := step.Running == 0 && step.Waiting > 0 && e.CacheIsFull()
		if (step.Finished > 0 || choked) && !step.Unwatched {
			d.queue.stepped(step.From)
		}
	}

	d.unread.Note(!e.State.Up(), e.Now, detector.GoneAfter)
	if d.unread.Reached(detector.GoneAfter) && e.Metrics.Up() {
		d.byEntries = byEntries{} // its end can no longer be seen, and the counter takes over
	}
	e.Report.Holdings = nil
	if !e.State.Up() {
		return
	}
	if !e.State.Time.Equal(d.queue.readAt) {
		d.queue.read(e.State, lease)
		if holds {
			d.observeEntries(lease, thresholds)
			d.nameCause(e.State.Value)
		}
	}
	e.Report.Holdings = d.queue.holdings
}

func (d *Detector) observeStep(step *model.Work, lease model.Lease, thresholds model.Thresholds) {
	if len(d.finished.Marks) == 0 && !d.unclaimed.Raised {
		d.unclaimed = unclaimed{} // so far it has counted only the requests that it saw held
	}
	d.noteRequests(step, lease.Duration)
	d.expired.observe(step, &d.requests, lease, thresholds)
}

func (d *Detector) observeEntries(lease model.Lease, thresholds model.Thresholds) {
	q, wasRaised := &d.queue, d.unclaimed.Raised
	d.growth.remember(q.readAt, q.count)
	// With a single mark there is no rate yet to set the entries against.
	if len(d.finished.Marks) != 1 || q.readAt.Sub(d.finished.Marks[0].At) > detector.RateSpan {
		d.unclaimed.observe(q, lease, &d.requests, thresholds)
	}
	if wasRaised && !d.unclaimed.Raised {
		d.expired.blind = lease.Duration // what that fault stranded has yet to expire
	}

	// A condition begins with enough entries, and lasts while half as many remain.
	condition := func(before []*entry, enough float64, matches func(*entry) bool) []*entry {
		if len(before) > 0 {
			enough /= 2
		}
		if entries := q.where(matches); float64(len(entries)) >= enough {
			return entries
		}
		return nil
	}
	stuck := func(n *entry) bool {
		return q.readAt.Sub(n.advancedAt).Seconds() > thresholds.RenewedLeases*lease.Duration.Seconds()
	}
	d.blocked = condition(d.blocked, thresholds.MinRequests, func(n *entry) bool {
		neverDue := n.timed && n.left > lease.Duration && stuck(n)
		return neverDue || n.overdueSteps >= overdueSteps && q.readAt.Sub(n.overdueFrom) >= OverduePatience
	})
	d.split = condition(d.split, thresholds.MinRequests, func(n *entry) bool { return n.unclaimed && q.splitFor(n) >= splitLasts })
	wasEndless := setOf(d.endless)
	d.endless = condition(d.endless, 1, func(n *entry) bool { return (wasEndless[n] || stuck(n)) && n.renewed && !n.overdue() })
}

func setOf(entries []*entry) map[*entry]bool {
	set := map[*entry]bool{}
	for _, n := range entries {
		set[n] = true
	}
	return set
}

// nameCause follows each reading of the workers' entries.
func (d *Detector) nameCause(ranks []model.RankState) {
	q := &d.queue
	switch {
	case len(d.endless) > 0:
		d.named = namedCause{catalogue.RenewedWithoutEnd, fmt.Sprintf("Decode's heartbeats keep %s alive, and nothing ahead of the oldest has been fetched for %s.",
			wording.Count(len(d.endless), "request"), wording.Duration(q.readAt.Sub(d.endless[0].advancedAt))), q.readAt}
	case len(d.split) > 0 || d.unclaimed.Raised && d.unclaimed.split > d.unclaimed.Bad/2:
		d.named = namedCause{catalogue.RanksDisagree, "Other ranks have let go of these requests. " + heldByRank(ranks), q.readAt}
	case len(d.blocked) > 0:
		d.named = namedCause{catalogue.ExpiryBlocked, q.whyBlocked(d.blocked), q.readAt}
	case !d.unclaimed.Raised && !d.expired.Raised,
		slices.ContainsFunc(q.ordered, func(n *entry) bool { return n.unclaimed && n.born.After(d.named.at) }):
		d.named = namedCause{}
	}
}

func (d *byEntries) entriesRaised() bool {
	return d.unclaimed.Raised || len(d.blocked)+len(d.endless)+len(d.split) > 0
}
