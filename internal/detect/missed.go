package detect

// This file counts misses: requests that were owed a transfer and got none.

// missed is the best count for traffic in which little or no KV arrived. It
// may extrapolate only if long prompts were hardly ever computed before.
func (p *profile) missed(t *traffic, extrapolate bool) float64 {
	missed := p.missedAtEnd(t)
	if extrapolate {
		missed = max(missed+min(missed, p.longButCached(t)), p.missedAtFirstToken(t))
	}
	missed = min(max(missed, t.longSteps, p.missedBehindExternal(t)), t.started)
	// Requests that failed, or still wait for their KV, show that the router does its part.
	awaiting := min(t.waiting, t.promisedInVain()/p.computed.ceiling())
	return max(0, missed-t.failed-awaiting)
}

// longButCached counts the long prompts without a transfer that a cache mostly
// supplied. Some routers skip prefill for these, so they only back up other misses.
func (p *profile) longButCached(t *traffic) float64 {
	if !t.sized {
		return 0
	}
	return max(0, p.longPrompts(t)-t.computed.above[p.computed.floor])
}

// longPrompts counts the finished requests that were long and did not arrive.
func (p *profile) longPrompts(t *traffic) float64 {
	arrivals := t.finishedArrivals()
	return p.prompts.long(&t.prompts, portion{arrivals, arrivals * p.meanPrompt})
}

// missedAtEnd counts misses among the finished requests, by their sizes.
func (p *profile) missedAtEnd(t *traffic) float64 {
	if onlyCacheLeftovers(t) {
		return 0
	}
	missed, computed, floor := p.longPrompts(t), &t.computed, p.computed.floor
	if t.sized {
		missed = min(missed, p.computed.long(computed, portion{}))
		if t.cacheMayWin {
			// The long prompts may all be hits, and the computed ones all short.
			short := t.prompts.above[floor] - t.prompts.above[max(floor, p.prompts.floor)]
			missed = min(missed, computed.above[floor]-short)
		}
	} else {
		// Any of those that were already running may have arrived earlier.
		missed, computed, floor = missed-t.runningBefore, &t.prompts, p.prompts.floor
	}
	if missed <= 0 {
		return 0
	}
	long := computed.leastTokensAbove(floor)
	if !t.sized {
		long = min(long, missed*max(p.meanPrompt, p.prompts.ceiling()))
	}
	return missed * begunWithin(t, computed, floor, long)
}

// begunWithin is the share of the long requests' tokens that were computed within
// t. If more tokens ended than were computed, the rest are leftovers from before.
func begunWithin(t *traffic, computed *sizes, floor edge, long float64) float64 {
	ended := computed.tokens - computed.single
	// Short prompts that have begun and not ended must not stand in for them.
	var piledUp float64
	if short := computed.above[oneToken] - computed.above[floor]; short > 0 {
		piledUp = max(0, t.running-t.runningBefore) * min(edges[floor], max(0, ended-long)/short) * short / t.finished
	}
	const estimateError = 0.25
	share := 1 - max(0, ended+piledUp-t.computedTokens)/long
	if share < estimateError {
		return 0
	}
	return share
}

// missedAtFirstToken estimates misses from sums of tokens, so that long
// generations do not delay a finding.
func (p *profile) missedAtFirstToken(t *traffic) float64 {
	if !p.meanIsLong(t) {
		return 0
	}
	usual := t.started*p.arrivingShare - t.arrived
	possible := t.prompts.above[p.prompts.floor] + t.running
	// Sizes have a long tail, so most samples fall short of the mean.
	return max(0, min(usual, possible, 2*p.missedByTokens(t)))
}

// missedByTokens is how many arrivals the unusual part of the computed tokens is worth.
func (p *profile) missedByTokens(t *traffic) float64 {
	skipped := min(p.meanSkipped, p.meanReceived/2)
	unusual := t.localTokens() - max(0, t.started-t.arrived)*skipped
	return max(0, min(unusual/max(1, p.meanReceived-skipped), t.started))
}

// meanIsLong reports whether the requests that did not arrive were, on average,
// like those that used to.
func (p *profile) meanIsLong(t *traffic) bool {
	return meanLocalAbove(t, p.computed.ceiling(), p.prompts.ceiling())
}

// provesLong reports whether they cannot all have been short.
func (p *profile) provesLong(t *traffic) bool {
	return meanLocalAbove(t, edges[p.computed.sure], edges[p.prompts.sure])
}

func meanLocalAbove(t *traffic, computed, prompt float64) bool {
	local := t.started - t.arrived
	return local >= 1 && t.localTokens() > local*computed &&
		t.promptTokens-t.receivedTokens+t.unmovedTokens > local*prompt && !onlyCacheLeftovers(t)
}

// missedBehindExternal counts the prompts that vLLM reports as external though
// NIXL, its only connector, moved nothing. Their size does not matter.
func (p *profile) missedBehindExternal(t *traffic) float64 {
	if t.otherConnector {
		return 0
	}
	return min(t.unmovedTokens/max(p.meanReceived, p.computed.ceiling()), t.prompts.above[p.prompts.floor]+t.running)
}

// onlyCacheLeftovers recognises prefix-cache hits, which leave up to a block to compute.
func onlyCacheLeftovers(t *traffic) bool {
	cached := t.promptTokens - t.receivedTokens - t.computedTokens
	return cached > t.localTokens() && t.localTokens() <= (t.started-t.arrived)*t.blockTokens
}

// owedAtEnd counts, without the guards of missedAtEnd, the finished requests
// that were computed and all that were owed a transfer. Unlike a guarded count
// it adds up over steps, and compares fairly with the same count of the history.
func (p *profile) owedAtEnd(t *traffic) (computed, owed float64) {
	arrivals := t.finishedArrivals()
	if !t.sized {
		computed = t.computedTokens / max(1, p.meanReceived)
		return computed, computed + arrivals
	}
	from, share := p.computed.floor, 1.0
	if p.computed.sureShare >= 0.75 {
		from, share = p.computed.sure, p.computed.sureShare
	}
	computed = max(0, min(t.computed.above[from], t.prompts.above[p.prompts.floor]-arrivals))
	return computed, computed + arrivals*share
}
