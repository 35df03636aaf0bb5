package detect

// This file counts misses: requests that were owed a transfer and got none.

// missed is the best count for traffic in which little or no KV arrived. It
// extrapolates only if long prompts were hardly ever computed before.
func (p *profile) missed(t *traffic, extrapolate bool) float64 {
	recomputed := max(p.missedAtEnd(t), t.longSteps)
	if extrapolate {
		recomputed = max(recomputed, p.missedAtFirstToken(t))
	}
	// A failed transfer has its own finding. Those that ended in an error never started.
	explained := max(0, t.failed-t.errored)
	return max(0, min(recomputed+p.missedBehindExternal(t), t.started)-explained)
}

// missedAtEnd counts misses among the finished requests, by their sizes.
func (p *profile) missedAtEnd(t *traffic) float64 {
	if onlyCacheLeftovers(t) {
		return 0
	}
	computed, earlier := &t.computed, 0.0
	if !t.sized {
		// Where nothing arrived, each prompt was computed, unless it began earlier.
		computed, earlier = &t.prompts, t.arrived+t.runningBefore
	}
	candidates, sure := computed.above[p.floor], computed.above[p.sure]
	if candidates <= 0 {
		return 0
	}

	missed, tokens := sure, p.tokensAboveFloor(t, computed)
	if tokens > candidates*p.computedCeiling {
		// The doubtful bucket may hold twice its usual share, and no more.
		usual := (sure + 1) * (1 - p.sureShare) / max(p.sureShare, 1e-9)
		missed += min(candidates-sure, 2+2*usual)
	}
	missed = min(missed-earlier, t.prompts.above[p.promptFloor]-t.finishedArrivals())

	// Tokens that were not computed within t belong to requests from before it.
	before := max(0, computed.tokens-t.loaded-t.computedTokens)
	return max(0, missed) * max(0, 1-before/tokens)
}

// tokensAboveFloor estimates, from below, the tokens of the requests above the floor.
func (p *profile) tokensAboveFloor(t *traffic, computed *sizes) float64 {
	// Short prompts that reach up to the floor may well reach over it, so they
	// are taken at their largest. Those that end well short of it cannot.
	short := edge(0)
	if computed.bucket(p.floor-1) > 0 {
		short = 1
	}
	bySum, byCount := computed.tokens-t.loaded, 0.0
	for e := range topEdge + 1 {
		if e < p.floor {
			bySum -= computed.bucket(e) * edges[e+short]
		} else {
			byCount += computed.bucket(e) * edges[e]
		}
	}
	return max(bySum, byCount)
}

// missedAtFirstToken estimates misses from sums of tokens, so that long
// generations do not delay a finding.
func (p *profile) missedAtFirstToken(t *traffic) float64 {
	if !p.meanIsLong(t, p.computedCeiling) {
		return 0
	}
	usual := t.started*p.arrivingShare - t.arrived
	possible := t.prompts.above[p.promptFloor] + t.running
	// Sizes have a long tail, so most samples fall short of the mean.
	return max(0, min(usual, possible, 2*p.missedByTokens(t)))
}

// missedByTokens is how many arrivals the unusual part of the computed tokens is worth.
func (p *profile) missedByTokens(t *traffic) float64 {
	skipped := min(p.meanSkipped, p.meanReceived/2)
	unusual := t.computedTokens - max(0, t.started-t.arrived)*skipped
	return max(0, min(unusual/max(1, p.meanReceived-skipped), t.started))
}

// meanIsLong reports whether the requests that did not arrive averaged more
// computed tokens than ceiling, which short ones alone cannot do.
func (p *profile) meanIsLong(t *traffic, ceiling float64) bool {
	local := t.started - t.arrived
	return local >= 1 && t.computedTokens > local*ceiling &&
		t.promptTokens-t.receivedTokens > local*p.promptCeiling && !onlyCacheLeftovers(t)
}

// missedBehindExternal counts the long prompts that vLLM reports as external
// while NIXL moves nothing.
func (p *profile) missedBehindExternal(t *traffic) float64 {
	if t.unmovedTokens <= 0 || t.started <= 0 {
		return 0
	}
	return min(t.unmovedTokens/max(p.meanReceived, p.computedCeiling), t.prompts.above[p.promptFloor]+t.running)
}

// onlyCacheLeftovers recognises prefix-cache hits, which leave up to a block to compute.
func onlyCacheLeftovers(t *traffic) bool {
	cached := t.promptTokens - t.receivedTokens - t.computedTokens
	return cached > t.computedTokens && t.computedTokens <= (t.started-t.arrived)*t.blockTokens
}

// owedAtEnd counts, without the guards of missedAtEnd, the finished requests
// that were computed and all that were owed a transfer. Unlike a guarded count
// it adds up over steps, and compares fairly with the same count of the history.
func (p *profile) owedAtEnd(t *traffic) (computed, owed float64) {
	arrivals := t.finishedArrivals()
	if !t.sized {
		computed = p.missedByTokens(t)
		return computed, computed + arrivals
	}
	from, share := p.floor, 1.0
	if p.sureShare >= 0.75 {
		from, share = p.sure, p.sureShare
	}
	computed = max(0, min(t.computed.above[from], t.prompts.above[p.promptFloor]-arrivals))
	return computed, computed + arrivals*share
}
