package recording

import (
	"slices"
	"sort"
	"time"
)

const (
	// Times outside the years 2001 to 2286 are not Unix milliseconds.
	minMillis, maxMillis = 1e12, 1e13
	// missedRounds is how many rounds may pass without a reading before the source
	// is taken to be down: a failed scrape leaves no file, and a failed read of a worker no line.
	missedRounds = 3
	// slowRound is the interval that is assumed for a source with a single reading.
	slowRound = time.Minute
)

func isUnixMillis(n int64) bool { return n >= minMillis && n < maxMillis }

// timeline is all that was recorded of one source. Once the recording has been read, it is in order of time.
type timeline[T any] []timed[T]

type timed[T any] struct {
	at    time.Time
	value T
}

func (t timeline[T]) sort() {
	slices.SortStableFunc(t, func(a, b timed[T]) int { return a.at.Compare(b.at) })
}

func (t timeline[T]) times() []time.Time {
	times := make([]time.Time, len(t))
	for i, entry := range t {
		times[i] = entry.at
	}
	return times
}

// upTo returns the entries that are not after now.
func (t timeline[T]) upTo(now time.Time) timeline[T] {
	return t[:sort.Search(len(t), func(i int) bool { return t[i].at.After(now) })]
}

// last returns the zero entry if there is none.
func (t timeline[T]) last() timed[T] {
	if len(t) == 0 {
		return timed[T]{}
	}
	return t[len(t)-1]
}

// lifetime is how long an entry stays current, going by the median time between them.
func (t timeline[T]) lifetime() time.Duration {
	var gaps []time.Duration
	for i := 1; i < len(t); i++ {
		gaps = append(gaps, t[i].at.Sub(t[i-1].at))
	}
	if len(gaps) == 0 {
		return missedRounds * slowRound
	}
	slices.Sort(gaps)
	return missedRounds * gaps[len(gaps)/2]
}
