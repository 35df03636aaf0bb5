package detector

import (
	"math"
	"time"
)

// Stopwatch measures how long something has been seen to last.
type Stopwatch struct {
	last   time.Time
	lasted time.Duration
}

// Note takes one observation of whether the condition holds.
//
// The whole machine may have been paused between two observations,
// so one span between them brings at most half of the limit.
func (s *Stopwatch) Note(holds bool, now time.Time, limit time.Duration) {
	if !holds {
		*s = Stopwatch{}
		return
	}
	if !s.last.IsZero() {
		s.lasted += min(now.Sub(s.last), limit/2)
	}
	s.last = now
}

// Reached reports whether the condition has held for the limit.
func (s *Stopwatch) Reached(limit time.Duration) bool { return !s.last.IsZero() && s.lasted >= limit }

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Seconds converts a number that may come from an engine's memory, and so may be anything.
func Seconds(n float64) time.Duration {
	const tenYears = 10 * 365 * 24 * 3600
	if !(n < tenYears) {
		n = tenYears
	}
	return time.Duration(max(n, -tenYears) * float64(time.Second))
}

// Fade is the weight that is left of what is usual after some seconds. It is at
// least a half, so that an engine's past is not forgotten over one idle weekend.
func Fade(seconds float64) float64 {
	const halfLife = 6 * 3600
	return math.Exp2(-min(1, seconds/halfLife))
}

// PeerRestart is longer than the errors go on that any restart of a peer brings.
const PeerRestart = 10 * time.Second
