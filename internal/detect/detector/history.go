package detector

import (
	"slices"
	"time"
)

// History remembers when a count lately rose, such as that of the finished requests. A request
// expires a lease after it finished, so expiries are set against the requests of that time.
type History struct {
	// Marks are the running count at each recent step.
	Marks []Mark
}

// Mark is a count at a time.
type Mark struct {
	At    time.Time
	Count float64
}

const (
	// horizon is how far back, beyond a lease, counts are asked for.
	horizon = 10 * time.Minute
	// RateSpan and rateRequests are the least over which a rate is taken, so that its peak is not noise.
	RateSpan, rateRequests = 10 * time.Second, 20
)

// Add takes what a step brought. The first only sets the starting point.
func (h *History) Add(at time.Time, count float64, lease time.Duration) {
	if len(h.Marks) == 0 {
		h.Marks = []Mark{{At: at}}
		return
	}
	last := h.Marks[len(h.Marks)-1]
	if at.Before(last.At) { // the clock was set back
		h.Marks = h.Marks[:0]
	}
	h.Marks = append(h.Marks, Mark{at, last.Count + count})
	recent := slices.IndexFunc(h.Marks, func(m Mark) bool { return at.Sub(m.At) <= lease+horizon })
	h.Marks = h.Marks[max(0, recent-1):]
}

// Between spreads each step's count evenly over it, since a step may span a long gap in the readings.
func (h *History) Between(from, to time.Time) float64 {
	at := func(t time.Time) float64 {
		after, exact := h.search(t)
		if exact || after == 0 || after == len(h.Marks) {
			return h.countAt(t)
		}
		a, b := h.Marks[after-1], h.Marks[after]
		return a.Count + (b.Count-a.Count)*float64(t.Sub(a.At))/float64(b.At.Sub(a.At))
	}
	return at(to) - at(from)
}

// Rises counts the steps since a time that brought any.
func (h *History) Rises(from time.Time) (count int) {
	first, _ := h.search(from)
	for i := max(1, first); i < len(h.Marks); i++ {
		if h.Marks[i].Count > h.Marks[i-1].Count {
			count++
		}
	}
	return count
}

// EndsBefore reports whether the metrics were read, but not as late as a time.
func (h *History) EndsBefore(at time.Time) bool {
	return len(h.Marks) > 0 && h.Marks[len(h.Marks)-1].At.Before(at)
}

func (h *History) search(at time.Time) (after int, exact bool) {
	return slices.BinarySearchFunc(h.Marks, at, func(m Mark, at time.Time) int { return m.At.Compare(at) })
}

// countAt is the count at the last mark up to a time.
func (h *History) countAt(at time.Time) float64 {
	after, exact := h.search(at)
	if exact || after == 0 {
		return h.Marks[after].Count
	}
	return h.Marks[after-1].Count
}

// CountAround bounds the count at a time. Outside the marks it assumes the peak rate.
func (h *History) CountAround(at time.Time) (least, most float64) {
	first, last := h.Marks[0], h.Marks[len(h.Marks)-1]
	switch after, _ := h.search(at); {
	case after == 0:
		least = first.Count - h.PeakRate()*first.At.Sub(at).Seconds()
		return least, least
	case after == len(h.Marks):
		return last.Count, last.Count + h.PeakRate()*at.Sub(last.At).Seconds()
	default:
		return h.countAt(at), h.Marks[after].Count
	}
}

// PeakRate is the most requests a second that the engine has lately finished.
func (h *History) PeakRate() float64 {
	rate := func(from, to Mark) float64 { return (to.Count - from.Count) / max(1, to.At.Sub(from.At).Seconds()) }
	marks := h.Marks
	peak, start := rate(marks[0], marks[len(marks)-1]), 0
	enough := func(from, to Mark) bool {
		return to.At.Sub(from.At) >= RateSpan && to.Count-from.Count >= rateRequests
	}
	for end, to := range marks {
		for start < end && enough(marks[start+1], to) {
			start++
		}
		if enough(marks[start], to) {
			peak = max(peak, rate(marks[start], to))
		}
	}
	return peak
}
