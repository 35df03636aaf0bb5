package detect

import (
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// profile says which requests are owed a transfer: those that are long both in
// their prompt and in the part of it that no cache has, since routers go by either.
type profile struct {
	prompts, computed band

	// The rest is zero for an engine without history.
	arrivals, arrivingShare               float64
	meanPrompt, meanReceived, meanSkipped float64
}

const (
	// typicalShare is how far below the mean arrival a mean may be, and still be long.
	// Cache hits spread the computed sizes wider.
	typicalShare, cachedTypicalShare = 0.8, 0.65
	// sizeCoverage leaves the smallest arrivals out, so that a stray one teaches nothing.
	sizeCoverage = 0.98
	// mostlyUncached is the share of the prompt tokens from which the cache hardly matters.
	mostlyUncached = 0.9
	pastHalfway    = 0.6
	// commonThreshold is what routers are often set to. It lies inside a bucket.
	commonThreshold = 256
)

// coldProfile is for an engine without history, which goes by the setting.
func coldProfile(shortTokens float64) profile {
	return profile{prompts: bandAbove(shortTokens), computed: bandAbove(shortTokens)}
}

// learnProfile reads a history in which some KV has arrived. smallest is a mean size that is known to arrive, or zero.
func learnProfile(history *traffic, smallest float64, thresholds model.Thresholds) profile {
	arrived := history.arrived
	if history.moved > 0 {
		// Some of the transfers are for requests that still wait.
		arrived = history.moved * history.started / max(1, history.started+history.waiting)
	}
	p := profile{arrivals: min(history.finishedArrivals(), arrived, history.finished)}
	if !history.sized {
		p.arrivals = min(1, arrived/max(1, history.started)) * history.finished
	}
	// Until enough requests have ended, the transfers themselves are the better count.
	arrivedStarts := arrived
	if history.sized && p.arrivals >= minRatioRequests {
		arrivedStarts = p.arrivals / history.finished * history.started
	}
	arrivedStarts = max(1, min(arrivedStarts, history.started))
	p.arrivingShare = arrivedStarts / max(1, history.started)
	p.meanReceived = history.receivedTokens / arrivedStarts
	p.meanSkipped = history.computedTokens / max(1, history.started-arrivedStarts)

	uncached := 1.0
	if history.promptTokens > 0 {
		uncached = min(1, max(1e-6, (history.receivedTokens+history.computedTokens)/history.promptTokens))
	}
	p.meanPrompt = p.meanReceived / uncached
	p.learnBands(history, uncached, smallest)
	p.prompts.admit(smallest)
	if p.computed.sure == p.prompts.sure {
		p.computed.admit(smallest)
	}
	if thresholds.ShortPromptSet {
		p.prompts.raiseTo(bandAbove(thresholds.ShortPromptTokens))
		p.computed.raiseTo(bandAbove(thresholds.ShortPromptTokens))
	}
	doubtfulArrivals := p.arrivals * (1 - p.prompts.sureShare)
	if !history.sized {
		doubtfulArrivals *= 0.95 // the count is only an estimate
	}
	p.prompts.learnSpill(&history.prompts, doubtfulArrivals)
	p.computed.learnSpill(&history.computed, 0)
	return p
}

func (p *profile) learnBands(history *traffic, uncached, smallest float64) {
	floor := max(tinyPrompt, edgeAtLeast(p.meanPrompt)-1)
	if p.arrivals >= 1 {
		floor = smallestArrivals(history, p.arrivals)
	}
	if smallest > 0 {
		floor = min(floor, max(tinyPrompt, edgeAtLeast(smallest)-1))
	}
	sure := min(floor+1, topEdge)
	long := history.prompts.above[floor]
	if long > 0 && uncached < mostlyUncached {
		// Short prompts are cached to another degree, which skews the estimate.
		p.meanPrompt = max(p.meanPrompt, history.prompts.tokensAbove(floor, 0.5)/long)
	}
	if long > 0 && (history.prompts.bucket(floor-1) == 0 || history.offloadBytes > 0) {
		// Offload hits, or a wrong guess at the ranks, inflate the mean. With no short prompts nearby, this cannot.
		p.meanPrompt = min(p.meanPrompt, history.prompts.tokensAbove(floor, 0)/long)
		p.meanReceived = min(p.meanReceived, p.meanPrompt*uncached)
	}
	// Short prompts that share a bucket with the long average up to halfway to them.
	p.prompts = band{floor: floor, sure: sure, crowded: edges[floor] + pastHalfway*(p.meanPrompt-edges[floor])}
	if p.prompts.typical = typicalShare * p.meanPrompt; p.meanPrompt > 1.08*commonThreshold {
		p.prompts.typical = max(p.prompts.typical, commonThreshold)
	}
	p.prompts.sureShare = min(1, notComputedAbove(history, sure)/max(1, p.arrivals))

	// With prefix caching, less than the whole prompt would be computed. Only the
	// mean of that part is known, so about half lies above it.
	c := &p.computed
	*c = band{sure: min(sure, max(tinyPrompt, edgeAtLeast(p.meanReceived))), typical: typicalShare * p.meanReceived, sureShare: 0.5}
	if uncached < mostlyUncached {
		c.typical = cachedTypicalShare * p.meanReceived
	}
	if c.sure == sure {
		c.sureShare, c.crowded = p.prompts.sureShare, min(p.prompts.crowded, p.meanReceived)
	}
	const toNearerEdge = 1.5
	c.floor = min(c.sure, floor, max(tinyPrompt, edgeAtMost(toNearerEdge*uncached*edges[floor])))
	for c.floor+1 < c.sure && history.computed.bucket(c.floor) > p.arrivals/20 {
		c.floor++
	}
}

// smallestArrivals returns the edge just below the prompts that were transferred.
// It gives the arrivals to the largest prompts that were not computed, so cache
// hits can only make it err on the high, quiet side.
func smallestArrivals(history *traffic, arrivals float64) edge {
	e := topEdge
	for ; e > tinyPrompt && notComputedAbove(history, e) < sizeCoverage*arrivals; e-- {
		below := history.computed.bucket(e - 1)
		skipped := below >= minRatioRequests && below >= 0.9*history.prompts.bucket(e-1)
		// Past a wide gap in the sizes, the few arrivals still unplaced are an error of counting.
		gap := history.prompts.above[e-2] == history.prompts.above[e]
		if placed := notComputedAbove(history, e) / arrivals; skipped && placed >= 0.5 || gap && placed >= 0.75 {
			break
		}
	}
	return e
}

func notComputedAbove(t *traffic, e edge) float64 {
	return math.Max(0, t.prompts.above[e]-t.computed.above[e])
}

// borrowedProfile is for an engine without history beside a busy prefill, whose
// prompts show what the router sends through it.
func borrowedProfile(prefill traffic, thresholds model.Thresholds) profile {
	handedOff := prefill.prompts.above[tinyPrompt]
	p := learnProfile(&traffic{
		started: handedOff, arrived: handedOff, finished: handedOff, prompts: prefill.prompts,
		promptTokens: prefill.promptTokens, receivedTokens: prefill.computedTokens,
	}, 0, thresholds)
	p.arrivals, p.arrivingShare = 0, 0
	return p
}
