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
	// restarted is set on the step in which the counters began again.
	restarted bool

	// askedTokens were promised by a connector when their requests were scheduled, whether or not they came.
	askedTokens float64

	// At the first token. Of the externalTokens, which vLLM credits to any connector, NIXL brought the receivedTokens.
	started, promptTokens, computedTokens float64
	externalTokens, receivedTokens        float64

	// At the end. A request with n above 1 ends n times, and all but one of those are siblings.
	finished, generations, errored, siblings float64
	// loaded requests had at most their last token computed.
	loaded            float64
	prompts, computed sizes
	// sized is false before vLLM 0.13, which has no histogram of computed tokens.
	sized          bool
	prefillSeconds float64

	// moved counts the transfers that this engine made, and arrived the requests whose KV came, whichever side moved it.
	moved, arrived, failed, expired, offloadBytes float64
	// arrivedTokens go with arrived. In a queue, the receivedTokens are counted much later.
	arrivedTokens float64
	// unmovedTokens came from a cache connector, which would not have been asked had prefill handed the request over.
	unmovedTokens float64
	// preempted requests had their KV from a cache connector that vLLM asks before NIXL.
	preempted float64
	// otherConnector is set if something besides NIXL may supply external tokens.
	otherConnector bool

	// Requests in flight at its end, and the size of a cache block.
	running, waiting, blockTokens float64
}

// add extends t by the traffic that followed it.
func (t *traffic) add(next traffic) {
	if next.to.IsZero() {
		return
	}
	if t.to.IsZero() {
		*t = next
		return
	}
	t.addScaled(&next, 1)
	t.to, t.running, t.waiting, t.blockTokens, t.sized = next.to, next.running, next.waiting, next.blockTokens, next.sized
}

// scale weights every count, to let old traffic fade.
func (t *traffic) scale(factor float64) {
	same := *t
	t.addScaled(&same, factor-1)
}

// remember makes t a memory of about so many finished requests, and adds a step.
func (t *traffic) remember(step traffic, requests float64) {
	// It keeps a few minutes at any rate, since a request's start and its end must both be in it.
	const mostForgotten = 0.04
	t.scale(1 - min(mostForgotten, step.finished/requests))
	if step.inherited {
		step.scale(min(1, requests/max(1, step.finished)))
	}
	t.add(step)
}

func (t *traffic) addScaled(other *traffic, factor float64) {
	from := other.counts()
	for i, count := range t.counts() {
		*count += factor * *from[i]
	}
	t.prompts.addScaled(&other.prompts, factor)
	t.computed.addScaled(&other.computed, factor)
}

func (t *traffic) counts() [21]*float64 {
	return [...]*float64{
		&t.seconds, &t.askedTokens, &t.started, &t.promptTokens, &t.computedTokens, &t.externalTokens, &t.receivedTokens,
		&t.finished, &t.generations, &t.errored, &t.siblings, &t.loaded, &t.prefillSeconds,
		&t.moved, &t.arrived, &t.failed, &t.expired, &t.offloadBytes, &t.arrivedTokens, &t.preempted, &t.unmovedTokens,
	}
}

// oneToken counts the finished requests that asked for a single token, as routers ask of prefill.
func (t *traffic) oneToken() float64 { return t.finished - t.generations }

// healthChecks are the finished requests that asked for one token, or else had a tiny prompt.
func (t *traffic) healthChecks() float64 {
	return max(t.oneToken(), t.finished-t.prompts.above[tinyPrompt])
}

// startedWith estimates how many of the started requests these external tokens belong to.
func (t *traffic) startedWith(tokens float64) float64 {
	if tokens <= 0 {
		return 0
	}
	return math.Ceil(t.started * tokens / (tokens + t.computedTokens))
}

// cacheLeftovers counts the finished requests that a cache hit left a few tokens to compute.
func (t *traffic) cacheLeftovers() float64 {
	return max(0, t.prompts.above[tinyPrompt]-t.computed.above[tinyPrompt]-t.loaded)
}

// startedLoaded estimates the loaded among the started requests, some of which still run or were cancelled.
func (t *traffic) startedLoaded() float64 { return t.loaded * max(1, t.started/max(1, t.finished)) }
