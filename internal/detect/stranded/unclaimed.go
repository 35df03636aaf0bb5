package stranded

import (
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/model"
)

// unclaimed finds stranded blocks before they expire: more of prefill's requests
// than cancellations explain have waited too long without a sign from decode.
type unclaimed struct {
	share.Episode
	// split counts those among the bad that only some ranks hold.
	split float64
	// counted is how far the engine's count of requests has been taken into the tally.
	counted float64
	// until is the time of birth up to which entries have been judged.
	until time.Time
	// settled is the same, but not beyond an entry that may have been born earlier than it was seen.
	settled time.Time
	// example is the id of the latest bad one.
	example string
}

const (
	// Heartbeats keep at least half of the lease ahead. An entry with less than this gets none.
	unrenewedShare = 0.45
	// Without heartbeats only age tells, and a queue on decode may be long.
	maxQueue = 2 * time.Minute
	// splitPatience is how much longer one rank's transfer may take than another's.
	splitPatience = 15 * time.Second
	// splitLasts tells a disagreement from ranks that were read at different moments.
	splitLasts = 10 * time.Second
	// noticePatience is how long the notice of a prompt read takes, at most.
	noticePatience = 3 * time.Second
)

// patience is the age at which an entry without a heartbeat counts as unclaimed. Where no entry gets
// any, that is well beyond the age at which others are fetched, so that a queue which moves is no leak.
func (q *queue) patience(lease model.Lease) time.Duration {
	age := time.Duration((1 - unrenewedShare) * float64(lease.Duration))
	if lease.Heartbeats {
		return age
	}
	return min(lease.Duration, max(min(age, maxQueue), q.waited+q.waited/2))
}

// abandoned reports whether no decode seems to want the entry. An engine at rest
// has not looked at its notices, so its last entries prove nothing.
func (q *queue) abandoned(n *entry, lease model.Lease) bool {
	watched := q.steppedAt.Sub(n.born)
	switch {
	case q.splitFor(n) >= splitLasts && q.steppedAt.After(n.splitFrom) && watched >= splitPatience && !n.renewed:
		return true
	case n.overdue():
		return watched >= noticePatience
	case lease.Heartbeats:
		return n.timed && lease.Duration-n.left-q.readAt.Sub(q.steppedAt) > q.patience(lease) && n.born.Before(q.steppedAt)
	default:
		return watched >= q.patience(lease)
	}
}

// observe takes the entries after a new reading. The requests have no marks if the engine's metrics were never read.
func (d *unclaimed) observe(q *queue, lease model.Lease, r *requests, thresholds model.Thresholds) {
	finished := &r.finished
	var seen share.Tally
	var split float64
	example := d.example
	from := q.readAt
	d.until = detector.Later(d.until, q.steppedAt.Add(-q.patience(lease)))
	for _, n := range q.ordered {
		switch abandoned := q.abandoned(n, lease); {
		case abandoned && !n.unclaimed:
			n.unclaimed, d.until, example = true, detector.Later(d.until, n.born), n.id
			seen.Bad++
			if !n.splitFrom.IsZero() {
				split++
			}
			if n.earliest.Before(from) {
				from = n.earliest
			}
		case !abandoned && n.unclaimed && n.renewed:
			d.retract(n)
		}
	}
	for _, n := range q.fetched {
		if n.unclaimed {
			d.retract(n)
		}
	}

	settledBefore := d.settled
	d.settled = detector.Later(d.settled, q.surelyBornBy(d.until))

	if !d.Raised && !d.Open() {
		*d = unclaimed{Episode: share.Episode{From: from}, until: d.until, settled: d.settled, example: d.example}
		if seen.Bad == 0 {
			return
		}
		d.counted, _ = countAround(q, finished, from)
	}
	count := d.countUntil(q, finished)
	// Bad requests are counted too, in case the engine's count misses them.
	seen.Total = max(0, count-d.counted, seen.Bad+d.Bad-d.Total)
	d.counted, d.split, d.example = max(d.counted, count), d.split+split, example

	if d.Raised {
		if len(finished.Marks) > 0 {
			seen.Total = r.inUse(settledBefore, d.settled)
		}
		if finished.EndsBefore(d.until) {
			seen.Total += float64(len(q.fetched)) // no other sign of health is left
		}
		seen.Total = max(seen.Total, seen.Bad)
		d.Recover(seen, thresholds.ExpiredShare/2, thresholds.ExpiredShare, thresholds.MinRequests)
		if !d.Raised || d.Bad < thresholds.MinRequests/2 { // or decode has claimed most of them after all
			*d = unclaimed{until: d.until, settled: d.settled, example: d.example}
		}
		return
	}
	d.Add(seen)
	d.Excess = d.Bad - thresholds.ExpiredShare*d.Total
	// The excess must be most of what min_requests in a row would bring.
	const most = 0.75
	test := share.Test{Fewest: thresholds.MinRequests}
	// Before kvscope came, there may have been more requests than it assumes. Then most of all must be stranded.
	if len(finished.Marks) > 0 && d.From.Before(finished.Marks[0].At) && d.until.Sub(finished.Marks[0].At) < q.patience(lease) {
		test.Share = most
	}
	d.Raised = test.Holds(d.Tally) && d.Excess >= most*thresholds.MinRequests*(1-thresholds.ExpiredShare)
}

// surelyBornBy goes back from a time to before any gap in the readings that spans it.
func (q *queue) surelyBornBy(at time.Time) time.Time {
	sure := at
	for _, n := range q.ordered {
		if n.born.After(at) && n.earliest.Before(sure) {
			sure = n.earliest
		}
	}
	return sure
}

// countUntil is how many requests the engine had finished by the time up to which entries have been judged. The
// metrics may lag behind that time, and the rest is then assumed, which may delay a finding.
func (d *unclaimed) countUntil(q *queue, finished *detector.History) float64 {
	_, count := countAround(q, finished, d.until)
	if len(finished.Marks) == 0 {
		return count
	}
	known := finished.Marks[len(finished.Marks)-1].Count
	d.counted = min(d.counted, max(count, known))
	return count
}

// retract takes back an entry that decode has claimed after all.
func (d *unclaimed) retract(n *entry) {
	n.unclaimed = false
	if !n.earliest.Before(d.From) {
		d.Bad = max(0, d.Bad-1)
		d.split = min(d.split, d.Bad)
	}
}

// countAround bounds how many requests the engine had finished by a time.
// Without its metrics, only those that were seen held can be counted.
func countAround(q *queue, finished *detector.History, at time.Time) (least, most float64) {
	if len(finished.Marks) > 0 {
		return finished.CountAround(at)
	}
	count := q.seen
	for _, n := range q.ordered {
		if !n.born.Before(at) {
			count--
		}
	}
	return float64(count), float64(count)
}
