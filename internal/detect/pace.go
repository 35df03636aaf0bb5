package detect

import (
	"slices"
	"time"
)

// pace remembers when a count lately rose, such as that of the finished requests,
// so that what becomes of them later can be set against their number.
type pace struct {
	// marks are the running count at each recent step.
	marks []mark
}

type mark struct {
	at    time.Time
	count float64
}

const (
	// minHorizon is how far back, beyond a lease, counts are asked for.
	minHorizon = 10 * time.Minute
	// A rate is taken over at least this long and this many, so that its peak is not noise.
	minRateSpan, minRateRequests = 10 * time.Second, 20
)

// remember adds what a step brought. The first only sets the starting point.
func (p *pace) remember(at time.Time, count float64, lease time.Duration) {
	if len(p.marks) == 0 {
		p.marks = []mark{{at: at}}
		return
	}
	last := p.marks[len(p.marks)-1]
	if at.Before(last.at) { // the clock was set back
		p.marks = p.marks[:0]
	}
	p.marks = append(p.marks, mark{at, last.count + count})
	horizon := lease + minHorizon
	recent := slices.IndexFunc(p.marks, func(m mark) bool { return at.Sub(m.at) <= horizon })
	p.marks = p.marks[max(0, recent-1):]
}

// between spreads each step's count evenly over it, since a step may span a long gap in the readings.
func (p *pace) between(from, to time.Time) float64 {
	at := func(t time.Time) float64 {
		after, exact := p.search(t)
		if exact || after == 0 || after == len(p.marks) {
			return p.countAt(t)
		}
		a, b := p.marks[after-1], p.marks[after]
		return a.count + (b.count-a.count)*float64(t.Sub(a.at))/float64(b.at.Sub(a.at))
	}
	return at(to) - at(from)
}

// rises counts the steps since a time that brought any.
func (p *pace) rises(from time.Time) (count int) {
	first, _ := p.search(from)
	for i := max(1, first); i < len(p.marks); i++ {
		if p.marks[i].count > p.marks[i-1].count {
			count++
		}
	}
	return count
}

// endsBefore reports whether the metrics were read, but not as late as a time.
func (p *pace) endsBefore(at time.Time) bool {
	return len(p.marks) > 0 && p.marks[len(p.marks)-1].at.Before(at)
}

func (p *pace) search(at time.Time) (after int, exact bool) {
	return slices.BinarySearchFunc(p.marks, at, func(m mark, at time.Time) int { return m.at.Compare(at) })
}

// countAt is the count at the last mark up to a time.
func (p *pace) countAt(at time.Time) float64 {
	after, exact := p.search(at)
	if exact || after == 0 {
		return p.marks[after].count
	}
	return p.marks[after-1].count
}

// countAround bounds the count at a time. Outside the marks it assumes the peak rate.
func (p *pace) countAround(at time.Time) (least, most float64) {
	first, last := p.marks[0], p.marks[len(p.marks)-1]
	switch after, _ := p.search(at); {
	case after == 0:
		least = first.count - p.peakRate()*first.at.Sub(at).Seconds()
		return least, least
	case after == len(p.marks):
		return last.count, last.count + p.peakRate()*at.Sub(last.at).Seconds()
	default:
		return p.countAt(at), p.marks[after].count
	}
}

// peakRate is the most requests a second that the engine has lately finished.
func (p *pace) peakRate() float64 {
	rate := func(from, to mark) float64 { return (to.count - from.count) / max(1, to.at.Sub(from.at).Seconds()) }
	marks := p.marks
	peak, start := rate(marks[0], marks[len(marks)-1]), 0
	enough := func(from, to mark) bool {
		return to.at.Sub(from.at) >= minRateSpan && to.count-from.count >= minRateRequests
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
