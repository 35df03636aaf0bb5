package stranded

import (
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
)

// queue follows the requests that an engine's workers hold, from one reading to the next.
// A worker keeps only each one's deadline, which heartbeats move, so ages have to be watched.
type queue struct {
	readAt   time.Time
	engineID string
	entries  map[string]*entry
	// ordered has the entries as the first rank to hold each one lists them.
	ordered []*entry
	// count includes the entries that were not read.
	count int
	// nameless is set while entries are counted but not listed, and untimed while they have no deadlines.
	nameless, untimed bool
	// seen counts all entries so far, and numbers them; seenBefore is its value at the last reading.
	seen, seenBefore int
	// steppedAt is the latest time at which the engine is known to have run a
	// step. Only in a step does it read notices, take heartbeats and expire entries.
	steppedAt, countedStep time.Time
	holdings               []model.Holding

	// fetched lists the entries that left before their deadline since the last reading.
	fetched []*entry
	// waits has, for recent readings, the age in seconds of the oldest of those. waited is the greatest.
	waits  []detector.Mark
	waited time.Duration
}

// entry is one held request, over all the ranks that hold it.
type entry struct {
	id     string
	number int
	// It came between earliest and born, so its age is at least the time since born.
	earliest, born time.Time
	// timed is false where a recording has no deadlines. left is negative once overdue.
	timed    bool
	deadline float64
	left     time.Duration
	renewed  bool
	// overdueFrom is zero while it is not overdue; overdueSteps counts the readings since then that showed a step.
	overdueFrom  time.Time
	overdueSteps int
	// ranks is how many hold it; splitFrom is since when that is not all.
	ranks     int
	splitFrom time.Time
	// advancedAt is when an older entry last left.
	advancedAt time.Time
	// unclaimed is set once it has been counted as such.
	unclaimed bool
}

func (n *entry) overdue() bool { return !n.overdueFrom.IsZero() }

// read takes a new reading.
func (q *queue) read(state model.Reading[[]model.RankState], lease model.Lease) {
	now, before := state.Time, q.readAt
	if id := model.DetailsOf(state.Value).EngineID; q.entries == nil || id != q.engineID || now.Before(before) {
		*q, before = queue{entries: map[string]*entry{}, engineID: id, seen: q.seen}, time.Time{}
	}
	q.readAt, q.seenBefore, q.ordered, q.fetched = now, q.seen, q.ordered[:0], q.fetched[:0]

	for _, n := range q.entries {
		n.ranks = 0
	}
	whole := true
	q.count, q.untimed = 0, false
	for _, rank := range state.Value {
		whole, q.count = whole && len(rank.Held) == rank.HeldCount, max(q.count, rank.HeldCount)
		q.untimed = q.untimed || rank.Clock == 0
		for _, request := range rank.Held {
			q.note(request, rank.Clock, before, lease)
		}
	}
	q.count = max(q.count, len(q.ordered))
	if q.count > 0 {
		q.nameless = len(q.ordered) == 0
	}
	oldestGone := q.forget(before, whole)
	q.noteWaits(before)
	if lease.NeverRests {
		q.steppedAt = now
	}
	q.guessOverdue(state.Value, lease)

	for _, n := range q.ordered {
		if n.number > oldestGone {
			n.advancedAt = now
		}
		if n.timed {
			n.overdueFrom = when(n.left < 0, now.Add(n.left))
		}
		if !n.overdue() {
			n.overdueSteps = 0
		} else if q.steppedAt.After(q.countedStep) && q.steppedAt.After(n.overdueFrom) {
			n.overdueSteps++
		}
		if split := whole && n.ranks < len(state.Value); !split || n.splitFrom.IsZero() {
			n.splitFrom = when(split, now)
		}
	}
	q.countedStep = q.steppedAt
	q.sumUp(state.Value)
}

func (q *queue) splitFor(n *entry) time.Duration {
	if n.splitFrom.IsZero() {
		return 0
	}
	return q.readAt.Sub(n.splitFrom)
}

func (q *queue) stepped(at time.Time) { q.steppedAt = detector.Later(q.steppedAt, at) }

func when(condition bool, at time.Time) time.Time {
	if condition {
		return at
	}
	return time.Time{}
}

// note enters one rank's view of a request.
func (q *queue) note(request model.HeldRequest, clock float64, before time.Time, lease model.Lease) {
	n := q.entries[request.ID]
	left := detector.Seconds(request.Deadline - clock)
	if n == nil {
		q.seen++
		n = &entry{id: request.ID, number: q.seen, timed: clock != 0, deadline: request.Deadline, left: left, advancedAt: q.readAt}
		n.date(q.readAt, before, lease)
		q.entries[n.id] = n
		if n.timed && lease.Exact {
			q.stepped(n.born)
		} else {
			q.stepped(before)
		}
	}
	n.ranks++
	if n.ranks == 1 {
		q.ordered = append(q.ordered, n)
		n.left = left
	}
	// Its blocks stay until the last rank lets go.
	n.left = max(n.left, left)
	// Ranks may convert one deadline a little differently.
	const jitterSeconds = 0.05
	if n.timed && request.Deadline > n.deadline+jitterSeconds && n.number <= q.seenBefore {
		n.renewed = true
		q.stepped(before)
	}
	n.deadline = max(n.deadline, request.Deadline)
}

// date bounds the birth of an entry that is first seen now. With 20 s left of a lease of 30 s, it is at
// least 10 s old: a heartbeat moves the deadline by less than a whole lease, so it can only be older.
func (n *entry) date(now, before time.Time, lease model.Lease) {
	n.earliest, n.born = now.Add(-lease.Duration), now
	if n.timed {
		n.earliest = now.Add(min(0, n.left-lease.Duration))
		n.born = now.Add(min(0, n.left))
		if lease.Exact {
			n.born = n.earliest
		}
	}
	if !before.IsZero() {
		n.earliest, n.born = detector.Later(n.earliest, before), detector.Later(n.born, before)
	}
}

// forget drops the entries that no rank holds, and returns the number of the oldest.
func (q *queue) forget(before time.Time, whole bool) (oldest int) {
	// Of a long list only the beginning is read, which says nothing of later entries.
	lastRead := q.seen
	if !whole && len(q.ordered) > 0 {
		lastRead = q.ordered[len(q.ordered)-1].number
	}
	oldest = q.seen
	maps.DeleteFunc(q.entries, func(_ string, n *entry) bool {
		if n.ranks > 0 || n.number > lastRead {
			return false
		}
		if n.timed && n.left > q.readAt.Sub(before) {
			q.fetched = append(q.fetched, n)
		}
		oldest = min(oldest, n.number)
		q.stepped(before)
		return true
	})
	return oldest
}

// noteWaits remembers a wait for as long as it took, by when the entries that stood behind it have had their turn.
func (q *queue) noteWaits(before time.Time) {
	latest := detector.Mark{At: q.readAt}
	for _, n := range q.fetched {
		latest.Count = max(latest.Count, before.Sub(n.born).Seconds())
	}
	q.waits = append(slices.DeleteFunc(q.waits, func(m detector.Mark) bool { return q.readAt.Sub(m.At).Seconds() > m.Count }), latest)
	q.waited = 0
	for _, m := range q.waits {
		q.waited = max(q.waited, detector.Seconds(m.Count))
	}
}

// guessOverdue serves recordings that say only how many entries are overdue, and not which.
// It picks the oldest, and those that are known to have been renewed only if no others are left.
func (q *queue) guessOverdue(ranks []model.RankState, lease model.Lease) {
	var unplaced int
	for _, rank := range ranks {
		if rank.Clock != 0 {
			return
		}
		unplaced = max(unplaced, rank.Overdue)
	}
	for _, n := range q.ordered {
		if n.overdue() && unplaced > 0 {
			unplaced--
		} else {
			n.overdueFrom = time.Time{}
		}
	}
	for _, renewed := range []bool{false, true} {
		for _, n := range q.ordered {
			if unplaced > 0 && !n.overdue() && n.renewed == renewed {
				n.overdueFrom = q.readAt
				unplaced--
			}
		}
	}
	// An entry that has outlived its lease, by more than the readings could be off, was renewed.
	const margin = 1.1
	for _, n := range q.ordered {
		n.renewed = n.renewed || lease.Heartbeats && !n.overdue() && q.readAt.Sub(n.born).Seconds() > margin*lease.Duration.Seconds()
	}
}

func (q *queue) sumUp(ranks []model.RankState) {
	q.holdings = make([]model.Holding, len(ranks))
	for i, rank := range ranks {
		holding := &q.holdings[i]
		for _, request := range rank.Held {
			n := q.entries[request.ID]
			holding.OldestAge = max(holding.OldestAge, q.readAt.Sub(n.born))
			if n.renewed && !n.overdue() {
				holding.Renewed++
			}
		}
	}
}

// where returns the entries that match, in the worker's order.
func (q *queue) where(matches func(*entry) bool) []*entry {
	var found []*entry
	for _, n := range q.ordered {
		if matches(n) {
			found = append(found, n)
		}
	}
	return found
}
