package detect

import "time"

// This file keeps gaps in the readings, and a wall clock that is set, from passing for evidence.

// stopwatch measures how long something has been seen to last.
type stopwatch struct {
	last   time.Time
	lasted time.Duration
}

// reaches takes a look, and reports whether the condition has held for the limit. One span
// between looks brings at most half of it: the whole machine may have been paused.
func (s *stopwatch) reaches(limit time.Duration, holds bool, now time.Time) bool {
	if !holds {
		*s = stopwatch{}
		return false
	}
	if !s.last.IsZero() {
		s.lasted += min(now.Sub(s.last), limit/2)
	}
	s.last = now
	return s.lasted >= limit
}

// wallClock notices when the clock is set, or the machine wakes up. Spans between
// snapshots are monotonic and do not care, but an engine's start time is on the wall.
type wallClock struct{ seen, setAt time.Time }

func (c *wallClock) read(now time.Time) {
	if !c.seen.IsZero() && (now.Round(0).Sub(c.seen.Round(0))-now.Sub(c.seen)).Abs() > time.Second {
		c.setAt = now
	}
	c.seen = now
}

// steadyIn reports whether the clock was left alone during a step, as far as kvscope saw.
func (c *wallClock) steadyIn(step traffic) bool {
	return c.setAt.IsZero() || !step.inherited && !c.setAt.After(step.from)
}
