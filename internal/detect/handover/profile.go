package handover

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

func profileOf(recent *model.Work, thresholds model.Thresholds) profile {
	p := profile{shortTokens: thresholds.ShortPromptTokens}
	if recent.Arrived <= 0 || recent.ArrivedTokens <= 0 {
		return p
	}
	p.tokens, p.promptTokens = recent.ArrivedTokens/recent.Arrived, recent.PromptTokens/max(1, recent.Started)
	if skipped := recent.ComputedTokens / max(1, recent.Started-recent.Arrived); skipped < p.tokens/2 {
		p.skippedTokens = skipped
	}
	if !thresholds.ShortPromptSet {
		p.shortTokens = 0
	}
	return p
}

// doubtful is the lower edge of the bucket that may hold both short and long prompts.
func (p profile) doubtful() model.Edge { return model.EdgeBelow(max(p.tokens, p.shortTokens)) }

// recomputed estimates how many hand-overs the computed prompts amount to. It backs a loss
// that the ledger has counted, so it leans towards yes, and adds up over steps.
func (p profile) recomputed(t *model.Work) float64 {
	switch {
	case p.tokens == 0:
		return max(0, t.Started-t.Arrived-t.CacheServed-t.HealthChecks())
	case !t.Sized:
		beyondShort := t.ComputedTokens - max(0, t.Started-t.Arrived)*p.skippedTokens
		return min(t.Started, max(0, beyondShort)/max(p.tokens, model.TinyPrompt.Tokens()))
	}
	var count float64
	for e := model.EdgeBelow(p.tokens); e < model.TopEdge; e++ {
		middle := (e.Tokens() + (e + 1).Tokens()) / 2
		count += t.Computed.Between(e, e+1) * min(max(1, middle/p.tokens), mostPerPrompt)
	}
	return count
}

// longOnAverage counts all of the started requests if their mean size is long. That shows at the first token.
func (p profile) longOnAverage(t *model.Work) float64 {
	count, tokens := t.Started-t.HealthChecks(), t.ComputedTokens+t.FallbackTokens
	// A prefix-cache hit leaves up to a block to compute.
	least := max(likeShare*p.tokens, p.shortTokens, model.TinyPrompt.Tokens(), t.BlockTokens)
	if count < 1 || tokens <= count*least || t.PromptTokens < count*p.promptTokens/2 {
		return 0
	}
	return min(count, 2*tokens/least)
}

// byChance is two standard deviations of a count of independent events.
func byChance(count float64) float64 { return 2 * math.Sqrt(count) }

// spill is how many computed prompts lie above an edge in good health, at the most, for each one below it. Short prompts keep
// that proportion when there are more or fewer of them. It is not known where the healthy traffic has few short prompts.
func spill(healthy *model.Work, lower model.Edge) (proportion float64, known bool) {
	spilt, shorter := healthy.Computed[lower], healthy.Computed.Between(model.TinyPrompt, lower)
	// It takes this many short prompts, and this many for each arrival.
	const fewest, leastPerArrival = 10, 1.0 / 8
	return (spilt + byChance(spilt) + 1) / max(1, shorter), shorter >= max(fewest, leastPerArrival*healthy.Arrived)
}

// longBesideArrivals counts long prompts in a way that adds up over steps, to be set against the same count of healthy traffic.
func (p profile) longBesideArrivals(t, healthy *model.Work) float64 {
	lower := max(p.doubtful(), model.EdgeBelow(p.promptTokens))
	proportion, known := spill(healthy, lower)
	if !known {
		proportion = likelySpill
	}
	return t.Computed[lower] - proportion*t.Computed.Between(model.TinyPrompt, lower)
}

// long counts the long prompts of a span in which no KV arrived, and gives the part of that count which may be chance.
// It is all that a suspicion rests on, so it leans towards no. healthy is traffic in which KV did arrive.
func (p profile) long(t, healthy *model.Work) (count, noise float64) {
	doubtful := p.doubtful()
	count = t.Computed[doubtful+1]
	if proportion, known := spill(healthy, doubtful); known && p.tokens > 0 {
		expected := proportion * t.Computed.Between(model.TinyPrompt, doubtful)
		count, noise = t.Computed[doubtful]-expected, byChance(expected)
	}
	count = min(count, t.Prompts[model.EdgeBelow(p.promptTokens)], t.MultiToken)
	if byMean := p.longOnAverage(t); byMean > 0 && byMean >= count-noise {
		return byMean, 0
	}
	return count, noise
}
