package detect

import (
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// unclaimed finds stranded blocks before they expire: more of prefill's requests
// than cancellations explain have waited too long without a sign from decode.
type unclaimed struct {
	// The tally runs from the first request of the episode.
	excess
	// split counts those among the bad that only some ranks hold.
	split float64
	// counted is how far the engine's count of requests has been taken into the tally.
	counted float64
	until   time.Time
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

// patience is the age at which an entry without a heartbeat counts as unclaimed.
func (t terms) patience() time.Duration {
	patience := time.Duration((1 - unrenewedShare) * float64(t.lease))
	if t.heartbeats {
		return patience
	}
	return min(patience, maxQueue)
}

// abandoned reports whether no decode seems to want the entry. An engine at rest
// has not looked at its notices, so its last entries prove nothing.
func (l *sendQueue) abandoned(n *entry, held terms) bool {
	watched := l.steppedAt.Sub(n.born)
	switch {
	case l.splitFor(n) >= splitLasts && l.steppedAt.After(n.splitFrom) && watched >= splitPatience && !n.renewed:
		return true
	case n.overdue():
		return watched >= noticePatience
	case held.heartbeats:
		return n.timed && held.lease-n.left-l.readAt.Sub(l.steppedAt) > held.patience() && n.born.Before(l.steppedAt)
	default:
		return watched >= held.patience()
	}
}

// observe takes the entries after a new reading. finished has no marks if the engine's metrics were never read.
func (d *unclaimed) observe(l *sendQueue, held terms, finished *pace, thresholds model.Thresholds) {
	var seen tally
	var split float64
	example := d.example
	from := l.readAt
	d.until = later(d.until, l.steppedAt.Add(-held.patience()))
	for _, n := range l.ordered {
		switch abandoned := l.abandoned(n, held); {
		case abandoned && !n.unclaimed:
			n.unclaimed, d.until, example = true, later(d.until, n.born), n.id
			if seen.bad++; !n.splitFrom.IsZero() {
				split++
			}
			if n.earliest.Before(from) {
				from = n.earliest
			}
		case !abandoned && n.unclaimed && n.renewed:
			d.retract(n)
		}
	}
	for _, n := range l.fetched {
		if n.unclaimed {
			d.retract(n)
		}
	}

	if !d.raised && !d.open() {
		*d = unclaimed{excess: excess{from: from}, until: d.until, example: d.example}
		if seen.bad == 0 {
			return
		}
		d.counted, _ = countAround(l, finished, from)
	}
	count := d.countUntil(l, finished)
	// Bad requests are counted too, in case the engine's count misses them.
	seen.total = max(0, count-d.counted, seen.bad+d.bad-d.total)
	d.counted, d.split, d.example = max(d.counted, count), d.split+split, example

	if d.raised {
		if finished.endsBefore(d.until) {
			seen.total += float64(len(l.fetched)) // no other sign of health is left
		}
		seen.total = max(seen.total, seen.bad)
		if d.recover(seen, thresholds.ExpiredShare/2, thresholds.ExpiredShare, thresholds) || d.bad < thresholds.MinRequests/2 {
			*d = unclaimed{until: d.until, example: d.example}
		}
		return
	}
	d.bad, d.total = d.bad+seen.bad, d.total+seen.total
	d.score = d.bad - thresholds.ExpiredShare*d.total
	// Before kvscope looked, the traffic may have been heavier than it is taken to be.
	guessed := len(finished.marks) > 0 && d.from.Before(finished.marks[0].at) && d.until.Sub(finished.marks[0].at) < held.patience()
	const beyondChance, beyondGuess = 0.75, 0.75
	d.raised = d.bad >= thresholds.MinRequests && d.score >= beyondChance*thresholds.MinRequests*(1-thresholds.ExpiredShare) &&
		(!guessed || d.share() >= beyondGuess)
}

// countUntil is the engine's count of requests as far as they can be judged. Those that are only assumed,
// since the metrics lag, speak against raising a finding. They neither clear one nor stand in for later ones.
func (d *unclaimed) countUntil(l *sendQueue, finished *pace) float64 {
	_, count := countAround(l, finished, d.until)
	if len(finished.marks) == 0 {
		return count
	}
	known := finished.marks[len(finished.marks)-1].count
	if d.raised {
		count = min(count, known)
	}
	d.counted = min(d.counted, max(count, known))
	return count
}

// retract takes back an entry that decode has claimed after all.
func (d *unclaimed) retract(n *entry) {
	n.unclaimed = false
	if !n.earliest.Before(d.from) {
		d.bad = max(0, d.bad-1)
		d.split = min(d.split, d.bad)
	}
}

// countAround bounds how many requests the engine had finished by a time.
// Without its metrics, only those that were seen held can be counted.
func countAround(l *sendQueue, finished *pace, at time.Time) (least, most float64) {
	if len(finished.marks) > 0 {
		return finished.countAround(at)
	}
	count := l.seen
	for _, n := range l.ordered {
		if !n.born.Before(at) {
			count--
		}
	}
	return float64(count), float64(count)
}
