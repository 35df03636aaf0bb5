package detect

// smallest is the lowest mean size of any run of requests that all arrived. The router's threshold
// lies under it, which the mean of all arrivals hides once some of them are much larger.
type smallest struct {
	run traffic
	// tokens is zero until there has been such a run. age is the seconds since.
	tokens, age float64
}

// smallestRun is long enough that a stray request teaches nothing.
const smallestRun = 8

// observe takes healthy traffic. Where a cache supplies much, the size that the router goes by is not known.
func (s *smallest) observe(t *traffic) {
	if s.age += t.seconds; s.age > historyHalfLifeSeconds {
		*s = smallest{}
	}
	if t.inferred || t.otherConnector || t.computedTokens > t.started || t.receivedTokens < mostlyUncached*t.promptTokens {
		return
	}
	if s.run.add(*t); s.run.started < smallestRun {
		return
	}
	// A prompt of one token computes no more than an arrival does.
	requests := min(s.run.started, s.run.arrived)
	if requests >= smallestRun && (s.tokens == 0 || s.run.promptTokens <= requests*s.tokens) {
		s.tokens, s.age = s.run.promptTokens/requests, 0
	}
	s.run = traffic{}
}
