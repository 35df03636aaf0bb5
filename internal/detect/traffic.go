package detect

import (
	"math"
	"time"
)

// traffic is what an engine did over a span of time: one step between two
// readings, or many added up. Counts are of requests, never of ranks.
//
// vLLM tells of a request twice. Its tokens are counted with its first output
// token: promptly, but only in sum. Its size is known when it ends, which may
// be minutes later.
type traffic struct {
	from, to time.Time
	seconds  float64
	// inherited is set if it includes the time before kvscope first looked.
	inherited bool
	// restarted is set on the empty step at which the counters began again.
	restarted bool

	// At the first token:
	started, arrived                             float64
	promptTokens, computedTokens, receivedTokens float64
	// inferred is set where vLLM does not count tokens by source, so that a queue blurs them.
	inferred bool
	// unmovedTokens were counted as external, though NIXL moved nothing.
	unmovedTokens float64
	// askedTokens are those that a connector promised, whether or not they came.
	askedTokens float64
	// longSteps is the number of steps that certainly computed a long prompt.
	longSteps float64

	// At the end:
	finished, generations, errored float64
	// loaded requests had at most their last token computed.
	loaded            float64
	prompts, computed sizes
	// sized is false before vLLM 0.13, which has no histogram of computed tokens.
	sized bool

	// NIXL and the offload tier:
	moved, failed, expired, offloadBytes float64
	// otherConnector is set if something besides NIXL may supply external tokens,
	// and cacheMayWin if it may do so even for a request that prefill has handed over.
	otherConnector, cacheMayWin bool

	// Requests in flight at either end, and the size of a cache block.
	runningBefore, running, waiting, blockTokens float64

	// pool is what the rest of the pool did meanwhile.
	pool poolTotals
}

// add extends t by the traffic that followed it.
func (t *traffic) add(next traffic) {
	if t.to.IsZero() {
		*t = next
		return
	}
	t.addScaled(&next, 1)
	t.to, t.running, t.waiting, t.blockTokens, t.sized = next.to, next.running, next.waiting, next.blockTokens, next.sized
	t.inherited, t.inferred = t.inherited || next.inherited, t.inferred || next.inferred
	t.otherConnector, t.cacheMayWin = t.otherConnector || next.otherConnector, t.cacheMayWin || next.cacheMayWin
	t.pool = t.pool.plus(next.pool)
}

// scale weights every count, to let old traffic fade.
func (t *traffic) scale(factor float64) {
	same := *t
	t.addScaled(&same, factor-1)
}

func (t *traffic) addScaled(other *traffic, factor float64) {
	from := other.counts()
	for i, count := range t.counts() {
		*count += factor * *from[i]
	}
	t.prompts.addScaled(&other.prompts, factor)
	t.computed.addScaled(&other.computed, factor)
}

func (t *traffic) counts() [17]*float64 {
	return [...]*float64{
		&t.seconds, &t.started, &t.arrived, &t.promptTokens, &t.computedTokens, &t.receivedTokens, &t.unmovedTokens,
		&t.askedTokens, &t.longSteps, &t.finished, &t.generations, &t.errored, &t.loaded,
		&t.moved, &t.failed, &t.expired, &t.offloadBytes,
	}
}

func (t *traffic) idle() bool { return t.started == 0 && t.finished == 0 && t.failed == 0 }

// startedWith estimates how many of the started requests these external tokens belong to.
func (t *traffic) startedWith(tokens float64) float64 {
	if tokens <= 0 {
		return 0
	}
	return math.Ceil(t.started * tokens / (tokens + t.computedTokens))
}

// cacheLeftovers counts the finished requests that a cache hit left a few tokens to compute.
func (t *traffic) cacheLeftovers() float64 { return max(0, notComputedAbove(t, tinyPrompt)-t.loaded) }

// localTokens are those that neither the GPU's cache nor NIXL supplied.
func (t *traffic) localTokens() float64 { return t.computedTokens + t.unmovedTokens }

// promisedInVain are the tokens that were asked of a connector and have not come.
func (t *traffic) promisedInVain() float64 {
	if t.otherConnector {
		return max(0, t.askedTokens-t.receivedTokens)
	}
	return max(0, t.askedTokens-t.receivedTokens+t.unmovedTokens)
}

// finishedArrivals is how many of the finished requests had their KV transferred.
func (t *traffic) finishedArrivals() float64 {
	if !t.sized {
		return t.arrived
	}
	// A cache hit, too, can leave one token to compute.
	return min(t.loaded, t.arrived+t.runningBefore)
}
