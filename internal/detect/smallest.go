package detect

import (
	"cmp"
	"math"
)

// smallest is the lowest mean size of any run of requests that all arrived. The router's threshold
// lies under it, which the mean of all arrivals hides once some of them are much larger.
type smallest struct {
	run traffic
	// tokens is zero until there has been such a run.
	tokens float64
}

// smallestRun is long enough that a stray request teaches nothing.
const smallestRun = 8

// observe takes healthy traffic. Where a cache supplies much, the size that the router goes by is not known.
func (s *smallest) observe(t *traffic) {
	s.tokens *= math.Exp2(min(1, t.seconds/historyHalfLifeSeconds))
	if t.otherConnector || t.computedTokens > t.started || t.receivedTokens < mostlyUncached*t.promptTokens {
		return
	}
	if s.run.add(*t); s.run.started < smallestRun {
		return
	}
	// A prompt of one token computes no more than an arrival does.
	if requests := min(s.run.started, s.run.arrived); requests >= smallestRun {
		mean := s.run.promptTokens / requests
		s.tokens = min(mean, cmp.Or(s.tokens, mean))
	}
	s.run = traffic{}
}
