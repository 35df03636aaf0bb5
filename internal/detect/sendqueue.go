package detect

import (
	"maps"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// sendQueue follows the entries of _reqs_to_send from one reading to the next. vLLM
// keeps only a deadline, which heartbeats move, so ages have to be watched.
type sendQueue struct {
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

// read takes a reading, and reports whether it is new.
func (l *sendQueue) read(state model.Reading[[]model.RankState], held terms) bool {
	now, before := state.Time, l.readAt
	if now.Equal(before) {
		return false
	}
	if id := model.DetailsOf(state.Value).EngineID; l.entries == nil || id != l.engineID || now.Before(before) {
		*l, before = sendQueue{entries: map[string]*entry{}, engineID: id, seen: l.seen}, time.Time{}
	}
	l.readAt, l.seenBefore, l.ordered, l.fetched = now, l.seen, l.ordered[:0], l.fetched[:0]

	for _, n := range l.entries {
		n.ranks = 0
	}
	whole := true
	l.count, l.untimed = 0, false
	for _, rank := range state.Value {
		whole, l.count = whole && len(rank.Held) == rank.HeldCount, max(l.count, rank.HeldCount)
		l.untimed = l.untimed || rank.Clock == 0
		for _, request := range rank.Held {
			l.note(request, rank.Clock, before, held)
		}
	}
	if l.count = max(l.count, len(l.ordered)); l.count > 0 {
		l.nameless = len(l.ordered) == 0
	}
	oldestGone := l.forget(before, whole)
	if held.neverRests {
		l.steppedAt = now
	}
	l.guessOverdue(state.Value, held)

	for _, n := range l.ordered {
		if n.number > oldestGone {
			n.advancedAt = now
		}
		if n.timed {
			n.overdueFrom = when(n.left < 0, now.Add(n.left))
		}
		if !n.overdue() {
			n.overdueSteps = 0
		} else if l.steppedAt.After(l.countedStep) && l.steppedAt.After(n.overdueFrom) {
			n.overdueSteps++
		}
		if split := whole && n.ranks < len(state.Value); !split || n.splitFrom.IsZero() {
			n.splitFrom = when(split, now)
		}
	}
	l.countedStep = l.steppedAt
	l.sumUp(state.Value)
	return true
}

func (l *sendQueue) splitFor(n *entry) time.Duration {
	if n.splitFrom.IsZero() {
		return 0
	}
	return l.readAt.Sub(n.splitFrom)
}

func (l *sendQueue) stepped(at time.Time) { l.steppedAt = later(l.steppedAt, at) }

func when(condition bool, at time.Time) time.Time {
	if condition {
		return at
	}
	return time.Time{}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// note enters one rank's view of a request.
func (l *sendQueue) note(request model.HeldRequest, clock float64, before time.Time, held terms) {
	n := l.entries[request.ID]
	left := seconds(request.Deadline - clock)
	if n == nil {
		l.seen++
		n = &entry{id: request.ID, number: l.seen, timed: clock != 0, deadline: request.Deadline, left: left, advancedAt: l.readAt}
		n.date(l.readAt, before, held)
		l.entries[n.id] = n
		if n.timed && held.exact {
			l.stepped(n.born)
		} else {
			l.stepped(before)
		}
	}
	if n.ranks++; n.ranks == 1 {
		l.ordered = append(l.ordered, n)
		n.left = left
	}
	// Its blocks stay until the last rank lets go.
	n.left = max(n.left, left)
	// Ranks may convert one deadline a little differently.
	const jitterSeconds = 0.05
	if n.timed && request.Deadline > n.deadline+jitterSeconds && n.number <= l.seenBefore {
		n.renewed = true
		l.stepped(before)
	}
	n.deadline = max(n.deadline, request.Deadline)
}

// date bounds the birth of an entry that is first seen now. A renewed deadline
// is never a whole lease away, so what is used of the lease cannot overstate the age.
func (n *entry) date(now, before time.Time, held terms) {
	n.earliest, n.born = now.Add(-held.lease), now
	if n.timed {
		n.earliest = now.Add(min(0, n.left-held.lease))
		if n.born = now.Add(min(0, n.left)); held.exact {
			n.born = n.earliest
		}
	}
	if !before.IsZero() {
		n.earliest, n.born = later(n.earliest, before), later(n.born, before)
	}
}

// forget drops the entries that no rank holds, and returns the number of the oldest.
func (l *sendQueue) forget(before time.Time, whole bool) (oldest int) {
	// Of a long list only the beginning is read, which says nothing of later entries.
	lastRead := l.seen
	if !whole && len(l.ordered) > 0 {
		lastRead = l.ordered[len(l.ordered)-1].number
	}
	oldest = l.seen
	maps.DeleteFunc(l.entries, func(_ string, n *entry) bool {
		if n.ranks > 0 || n.number > lastRead {
			return false
		}
		if n.timed && n.left > l.readAt.Sub(before) {
			l.fetched = append(l.fetched, n)
		}
		oldest = min(oldest, n.number)
		l.stepped(before)
		return true
	})
	return oldest
}

// guessOverdue serves recordings that say only how many entries are overdue. It
// picks the oldest that have not outlived their lease, which shows a renewal.
func (l *sendQueue) guessOverdue(ranks []model.RankState, held terms) {
	var unplaced int
	for _, rank := range ranks {
		if rank.Clock != 0 {
			return
		}
		unplaced = max(unplaced, rank.Overdue)
	}
	for _, n := range l.ordered {
		if n.overdue() && unplaced > 0 {
			unplaced--
		} else {
			n.overdueFrom = time.Time{}
		}
	}
	for _, renewed := range []bool{false, true} {
		for _, n := range l.ordered {
			if unplaced > 0 && !n.overdue() && n.renewed == renewed {
				n.overdueFrom = l.readAt
				unplaced--
			}
		}
	}
	for _, n := range l.ordered {
		n.renewed = n.renewed || held.heartbeats && !n.overdue() && l.readAt.Sub(n.born) > held.lease+held.lease/10
	}
}

func (l *sendQueue) sumUp(ranks []model.RankState) {
	l.holdings = make([]model.Holding, len(ranks))
	for i, rank := range ranks {
		holding := &l.holdings[i]
		for _, request := range rank.Held {
			n := l.entries[request.ID]
			holding.OldestAge = max(holding.OldestAge, l.readAt.Sub(n.born))
			if n.renewed && !n.overdue() {
				holding.Renewed++
			}
		}
	}
}

// where returns the entries that match, in the worker's order.
func (l *sendQueue) where(matches func(*entry) bool) []*entry {
	var found []*entry
	for _, n := range l.ordered {
		if matches(n) {
			found = append(found, n)
		}
	}
	return found
}

// seconds converts a number from an engine's memory, which may be anything.
func seconds(n float64) time.Duration {
	const tenYears = 10 * 365 * 24 * 3600
	if !(n < tenYears) {
		n = tenYears
	}
	return time.Duration(max(n, -tenYears) * float64(time.Second))
}
