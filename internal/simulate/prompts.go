package simulate

import (
	"cmp"
	"math"
)

const (
	generationTokens = 256
	// contextTokens is the longest prompt that the model takes.
	contextTokens = 120_000
)

// newWork reserves a number for each sibling, since prefill holds each under its own.
func (p *Pool) newWork(samples int32) work {
	w := work{number: p.requests + 1, maxTokens: generationTokens}
	p.requests += samples
	if samples > 1 {
		w.parent = &parent{samples: samples}
	}
	return w
}

// newRequest draws a request for a pair. It returns the conversation too, if it is a turn of one.
func (p *Pool) newRequest(prefill, decode *Engine) (event, *conversation) {
	load := &p.Workload
	samples := int32(1)
	if p.chance(load.ParallelShare) {
		samples = int32(max(2, load.Samples))
	}
	e := event{prefill: prefill, decode: decode, work: p.newWork(samples), prefillKeepsN: load.PrefillKeepsN, hangsUp: p.chance(load.HangUpShare)}
	w := &e.work
	switch {
	case p.chance(load.ShortShare):
		w.tokens = 8 + p.random.Int32N(int32(max(1, load.SkipBelow-8)))
	case load.Chat:
		chat := p.nextTurn()
		w.tokens, w.cached, e.prefillCached = chat.tokens, chat.cachedOn(decode), chat.cachedOn(prefill)
		return e, chat
	default:
		w.tokens = p.longSize()
	}
	if p.chance(load.CacheShare) {
		w.cached = cacheable(w.tokens)
		if !load.Repeated {
			w.cached = p.random.Int32N(w.cached/BlockTokens+1) * BlockTokens
		}
	}
	e.prefillCached = w.cached
	return e, nil
}

func (p *Pool) longSize() int32 {
	load := &p.Workload
	if load.MedianTokens > 0 {
		size := float64(load.MedianTokens) * math.Exp(load.Spread*p.random.NormFloat64())
		return int32(min(max(size, float64(load.MinTokens), 8), float64(cmp.Or(load.MaxTokens, contextTokens))))
	}
	return int32(math.Round(float64(load.MinTokens) * math.Pow(float64(load.MaxTokens)/float64(load.MinTokens), p.random.Float64())))
}
