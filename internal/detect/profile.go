package detect

import (
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// profile recognises long prompts: those like the ones whose KV a decode receives.
//
// A router's threshold cannot lie above the mean size of what it hands over. So a computed
// prompt above that mean is long, and one in a bucket below the mean's is taken for short.
type profile struct {
	// tokens is the mean uncached size of an arrival; zero until there has been one.
	tokens float64
	// promptTokens is the mean whole size of all prompts, for routers that go by that.
	promptTokens float64
	// skippedTokens is the mean size of the prompts that skip prefill, if they are short. It serves where there is no histogram.
	skippedTokens float64
	// shortTokens is the operator's word on the router's threshold, or the default until tokens is known.
	shortTokens float64
}

const (
	// likeShare of the usual size is still like it.
	likeShare = 0.85
	// Sizes have a long tail, so a large prompt stands for up to mostPerPrompt, of which the others were taken for short.
	mostPerPrompt = 4
	// likelySpill is about what a threshold of 256 tokens puts into the bucket above 200, for each prompt below it.
	likelySpill = 1.0 / 3
)

func profileOf(recent *traffic, thresholds model.Thresholds) profile {
	p := profile{shortTokens: thresholds.ShortPromptTokens}
	if recent.arrived <= 0 || recent.arrivedTokens <= 0 {
		return p
	}
	p.tokens, p.promptTokens = recent.arrivedTokens/recent.arrived, recent.promptTokens/max(1, recent.started)
	if skipped := recent.computedTokens / max(1, recent.started-recent.arrived); skipped < p.tokens/2 {
		p.skippedTokens = skipped
	}
	if !thresholds.ShortPromptSet {
		p.shortTokens = 0
	}
	return p
}

// doubtful is the lower edge of the bucket that may hold both short and long prompts.
func (p profile) doubtful() edge { return edgeBelow(max(p.tokens, p.shortTokens)) }

// recomputed estimates how many hand-overs the computed prompts amount to. It backs a loss
// that the ledger has counted, so it leans towards yes, and adds up over steps.
func (p profile) recomputed(t *traffic) float64 {
	switch {
	case p.tokens == 0:
		return max(0, t.started-t.arrived-t.preempted-t.healthChecks())
	case !t.sized:
		beyondShort := t.computedTokens - max(0, t.started-t.arrived)*p.skippedTokens
		return min(t.started, max(0, beyondShort)/max(p.tokens, edges[tinyPrompt]))
	}
	var count float64
	for e := edgeBelow(p.tokens); e < topEdge; e++ {
		middle := (edges[e] + edges[e+1]) / 2
		count += t.computed.between(e, e+1) * min(max(1, middle/p.tokens), mostPerPrompt)
	}
	return count
}

// longOnAverage counts all of the started requests if their mean size is long. That shows at the first token.
func (p profile) longOnAverage(t *traffic) float64 {
	count, tokens := t.started-t.healthChecks(), t.computedTokens+t.unmovedTokens
	// A prefix-cache hit leaves up to a block to compute.
	least := max(likeShare*p.tokens, p.shortTokens, edges[tinyPrompt], t.blockTokens)
	if count < 1 || tokens <= count*least || t.promptTokens < count*p.promptTokens/2 {
		return 0
	}
	return min(count, 2*tokens/least)
}

// spill is how many computed prompts lie above an edge in good health, at the most, for each one below it. Short prompts keep
// that proportion when there are more or fewer of them. It is not known where the healthy traffic has few short prompts.
func spill(healthy *traffic, lower edge) (proportion float64, known bool) {
	spilt, shorter := healthy.computed.above[lower], healthy.computed.between(tinyPrompt, lower)
	return (spilt + 2*math.Sqrt(spilt) + 1) / max(1, shorter), shorter >= max(10, healthy.arrived/8)
}

// longBesideArrivals counts long prompts in a way that adds up over steps, to be set against the same count of healthy traffic.
func (p profile) longBesideArrivals(t, healthy *traffic) float64 {
	lower := max(p.doubtful(), edgeBelow(p.promptTokens))
	proportion, known := spill(healthy, lower)
	if !known {
		proportion = likelySpill
	}
	return t.computed.above[lower] - proportion*t.computed.between(tinyPrompt, lower)
}

// long counts the long prompts of a span in which no KV arrived, and gives the part of that count which may be chance.
// It is all that a suspicion rests on, so it leans towards no. healthy is traffic in which KV did arrive.
func (p profile) long(t, healthy *traffic) (count, noise float64) {
	doubtful := p.doubtful()
	count = t.computed.above[doubtful+1]
	if proportion, known := spill(healthy, doubtful); known && p.tokens > 0 {
		expected := proportion * t.computed.between(tinyPrompt, doubtful)
		count, noise = t.computed.above[doubtful]-expected, 2*math.Sqrt(expected)
	}
	count = min(count, t.prompts.above[edgeBelow(p.promptTokens)], t.generations)
	if byMean := p.longOnAverage(t); byMean > 0 && byMean >= count-noise {
		return byMean, 0
	}
	return count, noise
}
