package detect

import (
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// profile says which requests are owed a transfer.
//
// A router may skip prefill below some size, which lies at or under the smallest
// size ever transferred. Histograms place that size only within a bucket. So a
// computed prompt above that bucket is surely a miss, and one inside it is a
// miss only if the mean size rules out that it was a short one.
type profile struct {
	// floor and sure bound that bucket, in computed tokens.
	floor, sure edge
	// promptFloor is floor for whole prompts, cached or not.
	promptFloor edge
	// Requests whose mean size is above these cannot all be short.
	computedCeiling, promptCeiling float64
	// sureShare is the share of the arrivals that were larger than sure.
	sureShare float64

	// The rest is zero for an engine without history.
	arrivals, arrivingShare   float64
	meanReceived, meanSkipped float64
}

const (
	// typicalShare is how far below the mean arrival a mean may be, and still be long.
	typicalShare = 0.8
	// sizeCoverage leaves the smallest arrivals out, so that a stray one teaches nothing.
	sizeCoverage = 0.98
)

// coldProfile is for an engine without history, which goes by the setting.
func coldProfile(shortTokens float64) profile {
	shortTokens = max(shortTokens, edges[tinyPrompt])
	floor := edgeAtMost(shortTokens)
	return profile{floor: floor, sure: edgeAtLeast(shortTokens), promptFloor: floor, computedCeiling: shortTokens, promptCeiling: shortTokens}
}

// learnProfile reads a history in which some KV has arrived.
func learnProfile(history *traffic, thresholds model.Thresholds) profile {
	p := profile{arrivals: min(history.finishedArrivals(), history.arrived, history.finished)}
	// Until enough requests have ended, the transfers themselves are the better count.
	arrivedStarts := history.arrived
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
	meanPrompt := p.meanReceived / uncached
	p.promptFloor = max(tinyPrompt, edgeAtLeast(meanPrompt)-1)
	if p.arrivals >= 1 {
		p.promptFloor = smallestArrivals(history, p.arrivals)
	}
	promptSure := min(p.promptFloor+1, topEdge)
	p.promptCeiling = min(edges[promptSure], max(edges[p.promptFloor], typicalShare*meanPrompt))
	p.computedCeiling = max(edges[tinyPrompt], min(p.promptCeiling, typicalShare*p.meanReceived))

	// With prefix caching, less than the whole prompt would be computed. The 1.5
	// rounds to the nearer edge.
	p.sure = min(promptSure, max(tinyPrompt, edgeAtLeast(p.meanReceived)))
	p.floor = min(p.sure, p.promptFloor, max(tinyPrompt, edgeAtMost(1.5*uncached*edges[p.promptFloor])))
	for p.floor+1 < p.sure && history.computed.bucket(p.floor) > p.arrivals/20 {
		p.floor++
	}
	p.sureShare = 0.5
	if p.sure == promptSure {
		p.sureShare = min(1, notComputedAbove(history, p.sure)/max(1, p.arrivals))
	}
	if thresholds.ShortPromptSet {
		p.raiseTo(coldProfile(thresholds.ShortPromptTokens))
	}
	return p
}

// smallestArrivals returns the edge just below the prompts that were transferred.
// It gives the arrivals to the largest prompts that were not computed, so cache
// hits can only make it err on the high, quiet side.
func smallestArrivals(history *traffic, arrivals float64) edge {
	e := topEdge
	for ; e > tinyPrompt && notComputedAbove(history, e) < sizeCoverage*arrivals; e-- {
		below := history.computed.bucket(e - 1)
		skipped := below >= minRatioRequests && below >= 0.9*history.prompts.bucket(e-1)
		if skipped && notComputedAbove(history, e) >= arrivals/2 {
			break
		}
	}
	return e
}

func notComputedAbove(t *traffic, e edge) float64 {
	return math.Max(0, t.prompts.above[e]-t.computed.above[e])
}

// raiseTo leaves out the sizes that the operator has called short.
func (p *profile) raiseTo(least profile) {
	if least.sure > p.sure {
		p.sureShare = 0
	}
	p.floor, p.sure, p.promptFloor = max(p.floor, least.floor), max(p.sure, least.sure), max(p.promptFloor, least.promptFloor)
	p.computedCeiling, p.promptCeiling = max(p.computedCeiling, least.computedCeiling), max(p.promptCeiling, least.promptCeiling)
}

// borrowedProfile is for an engine without history beside a busy prefill, whose
// prompts show what the router sends through it.
func borrowedProfile(prefill traffic, thresholds model.Thresholds) profile {
	handedOff := prefill.prompts.above[tinyPrompt]
	p := learnProfile(&traffic{
		started: handedOff, arrived: handedOff, finished: handedOff, prompts: prefill.prompts,
		promptTokens: prefill.promptTokens, receivedTokens: prefill.computedTokens,
	}, thresholds)
	p.arrivals, p.arrivingShare = 0, 0
	return p
}
