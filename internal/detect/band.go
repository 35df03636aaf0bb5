package detect

import "math"

// band separates long requests from those that a router may keep from prefill.
//
// The router's threshold lies at or under the smallest size ever transferred,
// and a histogram places that size only within a bucket. Requests above that
// bucket are surely long. Those inside it are doubtful, and count only when
// their mean size, or their number, rules out that they were short.
type band struct {
	// floor and sure bound the doubtful sizes.
	floor, sure edge
	// typical is a mean size that long requests reach, and short ones as a rule do not.
	typical float64
	// crowded replaces it where short requests come close to the long in size.
	crowded float64
	// sureShare is the share of the long requests that are above sure.
	sureShare float64
	// spill is how many short requests, at most, fall among the doubtful for each
	// in the bucket below. It is zero until enough short ones have been seen.
	spill float64
}

// bandAbove is the band for a threshold that is given.
func bandAbove(tokens float64) band {
	tokens = max(tokens, edges[tinyPrompt])
	return band{floor: edgeAtMost(tokens), sure: edgeAtLeast(tokens), typical: tokens}
}

// ceiling is the mean size above which requests cannot all be short.
func (b *band) ceiling() float64 { return min(edges[b.sure], max(edges[b.floor], b.typical)) }

// admit keeps a few large arrivals from lifting the typical size over all the doubtful,
// none of which could then count. smallest is a mean size that is known to arrive, or zero.
func (b *band) admit(smallest float64) {
	// Thresholds are round, and the nearest under an edge are 4,096 and 8,192.
	const highestThreshold, drift = 0.85, 0.95
	b.typical = min(b.typical, highestThreshold*edges[b.sure])
	if smallest > edges[b.floor] {
		b.typical = min(b.typical, drift*smallest)
	}
}

// raiseTo leaves out the sizes that least calls short.
func (b *band) raiseTo(least band) {
	if least.sure > b.sure {
		b.sureShare = 0
	}
	b.floor, b.sure, b.typical = max(b.floor, least.floor), max(b.sure, least.sure), max(b.typical, least.typical)
}

// minSpillRequests is the fewest short requests that show how their sizes spread.
const minSpillRequests = 10

// learnSpill takes a history in which so many of the doubtful requests arrived.
func (b *band) learnSpill(history *sizes, arrived float64) {
	if below := history.bucket(b.floor - 1); below >= minSpillRequests {
		short := max(0, history.above[b.floor]-history.above[b.sure]-arrived)
		// Three standard errors above the ratio, and a little for a mix that drifts.
		b.spill = 1.1 * (short + 1) / below * math.Exp(3*math.Sqrt(1/(short+1)+1/below))
	}
}

// portion is some of a histogram's requests.
type portion struct{ requests, tokens float64 }

// long counts the long requests, other than those known to have arrived.
func (b *band) long(s *sizes, arrived portion) float64 {
	candidates := s.above[b.floor] - arrived.requests
	if candidates <= 0 {
		return 0
	}
	sure := min(candidates, max(0, s.above[b.sure]-arrived.requests*b.sureShare))
	doubtful, below := candidates-sure, s.bucket(b.floor-1)
	// Short requests that reach up to the floor may well reach over it. They are
	// then taken at their largest, and the doubtful may have only twice their usual share.
	const crowding = 0.25 // of the candidates
	fill, ceiling := min(1, below/(crowding*candidates)), b.ceiling()
	if below > 0 {
		ceiling = min(edges[b.sure], max(ceiling, b.crowded))
		doubtful = min(doubtful, 2+2*(sure+1)*(1-b.sureShare)/max(b.sureShare, 1e-9))
	}
	meanOver := func(size, fill float64) bool { return s.tokensAbove(b.floor, fill)-arrived.tokens > candidates*size }
	switch {
	case meanOver(ceiling, fill):
		return sure + doubtful
	case b.spill > 0 && meanOver(min(b.typical, b.ceiling()), 0.5):
		// Those count that are three standard errors more than the short ones explain.
		short := b.spill * below
		return sure + min(doubtful, max(0, candidates-sure-short-3*math.Sqrt(short*(1+b.spill))))
	default:
		return sure
	}
}
