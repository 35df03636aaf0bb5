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
	// shortTokens is the operator's word on the router's threshold, or the default until tokens is known.
	shortTokens float64
}

const (
	// likeShare of the usual size is still like it.
	likeShare = 0.85
	// Sizes have a long tail, so a large prompt stands for up to mostPerPrompt, of which the others were taken for short.
	mostPerPrompt = 4
)

func profileOf(recent *traffic, thresholds model.Thresholds) profile {
	p := profile{shortTokens: thresholds.ShortPromptTokens}
	if recent.arrived <= 0 || recent.arrivedTokens <= 0 {
		return p
	}
	p.tokens, p.promptTokens = recent.arrivedTokens/recent.arrived, recent.promptTokens/max(1, recent.started)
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
		return max(0, t.started-t.arrived-t.healthChecks())
	case !t.sized:
		return min(t.started, t.computedTokens/max(p.tokens, edges[tinyPrompt]))
	}
	var count float64
	for e := edgeBelow(p.tokens); e < topEdge; e++ {
		count += t.computed.between(e, e+1) * p.weight(e)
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

// spill sets the prompts that were computed in the doubtful bucket against the shorter ones.
// Short prompts keep that proportion when there are more or fewer of them.
func (p profile) spill(healthy *traffic) (spill tally, known bool) {
	const leastShorter = 10
	doubtful := p.doubtful()
	spill = tally{healthy.computed.between(doubtful, doubtful+1), healthy.computed.between(tinyPrompt, doubtful)}
	return spill, p.tokens > 0 && spill.total >= leastShorter
}

// withoutSpill takes from a count of long prompts those that the short prompts of t explain.
func (p profile) withoutSpill(long float64, t, healthy *traffic) float64 {
	spill, known := p.spill(healthy)
	if !known {
		return long
	}
	return long - p.weight(p.doubtful())*t.computed.between(tinyPrompt, p.doubtful())*spill.bad/spill.total
}

// weight is how many hand-overs a computed prompt of a bucket stands for.
func (p profile) weight(lower edge) float64 {
	middle := (edges[lower] + edges[lower+1]) / 2
	return min(max(1, middle/p.tokens), mostPerPrompt)
}

// long counts the long prompts of a span in which no KV arrived, and gives the part of that count which may be chance.
// It is all that a suspicion rests on, so it leans towards no. healthy is traffic in which KV did arrive.
func (p profile) long(t, healthy *traffic) (count, noise float64) {
	doubtful := p.doubtful()
	count = t.computed.above[doubtful+1]
	if spill, known := p.spill(healthy); known {
		expected := t.computed.between(tinyPrompt, doubtful) * (spill.bad + 2*math.Sqrt(spill.bad) + 1) / spill.total // at its highest
		if excess := t.computed.between(doubtful, doubtful+1) - expected; excess > 0 {
			count, noise = count+excess, min(excess, 2*math.Sqrt(expected))
		}
	}
	count = min(count, t.prompts.above[edgeBelow(p.promptTokens)], t.generations)
	if byMean := p.longOnAverage(t); byMean > 0 && byMean >= count-noise {
		return byMean, 0
	}
	return count, noise
}
