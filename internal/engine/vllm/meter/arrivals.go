package meter

import (
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// arrivals works out how many requests, and tokens, had their KV brought from prefill. vLLM's
// external tokens do not say: they include a cache connector's hits, and loads that failed.
type arrivals struct {
	// pulled is set once the engine itself has made a transfer.
	pulled bool
	// offloaded is set if the last step loaded from the offload tier, whose tokens may show in this one.
	offloaded bool
	// cacheServedInARow counts the cache hits that have stood in for transfers since the last one.
	cacheServedInARow float64
	// unkeptTokens were promised since a transfer last ended.
	unkeptTokens float64

	// pushed is a fading sum of the steps in which KV was pushed. unended of those requests have yet to end.
	pushed  model.Work
	unended float64
	// countedAtEnd is set while an arrival shows only when its request ends.
	countedAtEnd bool
}

// mostCacheServed is how many cache hits in a row may stand in for transfers. Beyond that, the transport must show that it works.
const mostCacheServed = 100

// count fills in a step's arrivals. last are the totals at its beginning.
func (a *arrivals) count(step *model.Work, e view, last *totals) {
	a.pulled = a.pulled || e.totals.transfers > 0
	offloading := step.OffloadBytes > 0 || a.offloaded
	a.offloaded = step.OffloadBytes > 0
	step.BesideCache = offloading || e.Settings != nil && len(e.Settings.Connectors) > 1

	if e.pulls() {
		a.countPulled(step, e, max(0, e.totals.movedBytes-last.movedBytes))
	} else {
		a.countPushed(step, e, last, offloading)
	}
	elsewhere := step.ExternalTokens - step.ReceivedTokens
	if step.BesideCache {
		a.countCacheHits(step, e, elsewhere)
	} else {
		step.ComputedTokens += elsewhere // vLLM books some failed loads as external, and recomputes them
	}
}

// pulls reports whether the engine's own count of transfers shows its arrivals.
// In push mode, which is newer than tokens by source, that count moves on prefill.
func (e view) pulls() bool {
	return e.totals.has(model.TransferBytes) && !e.Settings.Has(model.ConnectorPush, model.ConnectorWritten) &&
		(e.arrivals.pulled || e.Settings.Has(model.ConnectorPull) || !e.totals.bySource())
}

func (a *arrivals) countPulled(step *model.Work, e view, movedBytes float64) {
	if !step.BesideCache {
		a.countUnreportedFailures(step, e)
	}
	step.Arrived, step.ReceivedTokens = step.Transferred, step.ExternalTokens
	if step.Transferred == 0 && (step.BesideCache || step.Failed > 0) {
		step.ReceivedTokens = 0
	} else if step.OffloadBytes > 0 {
		step.ReceivedTokens *= movedBytes / (movedBytes + step.OffloadBytes)
	}
	// Tokens are promised just before their transfer, and external only at the first token.
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/core/sched/scheduler.py#L1070
	step.ArrivedTokens = step.ReceivedTokens
	if e.totals.has(model.PromisedTokens) && !step.BesideCache && step.Failed == 0 {
		step.ArrivedTokens = step.PromisedTokens
	}
}

// countUnreportedFailures serves vLLM before 0.21, which does not count failed handshakes, and before 0.15 withholds
// failures until the next success. They show as tokens that were promised, and never moved, to requests that no longer wait.
func (a *arrivals) countUnreportedFailures(step *model.Work, e view) {
	if step.Transferred+step.Failed > 0 || step.Unwatched {
		a.unkeptTokens = 0
		return
	}
	a.unkeptTokens += step.PromisedTokens
	life := &e.totals
	each := max(model.TinyPrompt.Tokens(), life.PromisedTokens/max(1, life.Started+life.Waiting), e.recent.ArrivedTokens/max(1, e.recent.Arrived))
	// The requests that still wait may be larger than most.
	const sizeMargin = 2
	step.Failed = math.Floor(min(step.Started+step.Errored, max(0, a.unkeptTokens/each-sizeMargin*step.Waiting)))
	a.unkeptTokens -= step.Failed * each
}

// countCacheHits decides what the external tokens that no transfer brought say of the hand-over. Under MultiConnector
// the first child that offers any tokens takes the request. If that is a cache, the transport only frees prefill's blocks.
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/multi_connector.py#L391
func (a *arrivals) countCacheHits(step *model.Work, e view, tokens float64) {
	if step.Arrived > 0 {
		a.cacheServedInARow = 0
	}
	cacheIsAskedLast := e.Settings.Has(model.ConnectorPull, model.ConnectorPush, model.ConnectorWritten) && e.Settings.Connectors[0].Kind != model.ConnectorCache
	if cacheIsAskedLast || a.cacheServedInARow >= mostCacheServed && !a.countedAtEnd {
		step.FallbackTokens = min(tokens, step.PromisedTokens)
		return
	}
	hits := startedWith(step, tokens)
	if someComputed := step.ComputedTokens > step.Started*step.BlockTokens; someComputed && e.recent.ArrivedTokens > 0 {
		hits = tokens * e.recent.Arrived / e.recent.ArrivedTokens
	}
	step.CacheServed += min(hits, max(0, step.Started-step.Arrived))
	a.cacheServedInARow += step.CacheServed
}

// countPushed goes by external tokens, since a decode that is written to counts no transfers.
func (a *arrivals) countPushed(step *model.Work, e view, last *totals, offloading bool) {
	// Newer releases tell a peer's tokens from the offload tier's. In the others, only a request's end does.
	a.countedAtEnd = (a.countedAtEnd || offloading) && e.totals.peerTokens == 0
	if a.countedAtEnd {
		countAtEnd(step, &e.totals)
	} else {
		step.ReceivedTokens = step.ExternalTokens
		if e.totals.peerTokens > 0 {
			step.ReceivedTokens = max(0, e.totals.peerTokens-last.peerTokens)
		}
		if step.ReceivedTokens+step.FullyLoaded > 0 {
			a.pushed.Remember(*step, recentRequests)
		}
		step.Arrived = max(0, a.estimatePushed(step, last.Running)-step.Failed)
		if step.Arrived == 0 {
			step.ReceivedTokens = 0
		}
	}
	step.ArrivedTokens = step.ReceivedTokens
}

// countAtEnd tells transfers from cache hits by what they leave to compute. A transfer leaves a single token. A cache
// hit comes in whole blocks of 16, and so leaves a single token about once for every fifteen times that it leaves several.
func countAtEnd(step *model.Work, life *totals) {
	const mostLikeTransfers, deviations = 0.1, 2
	byChance := mostLikeTransfers * cacheLeftovers(step)
	if step.FullyLoaded > byChance+deviations*math.Sqrt(byChance) && life.FullyLoaded >= minRatioRequests {
		step.Arrived = max(0, step.FullyLoaded-step.Failed)
	} else if step.ExternalTokens > 0 {
		step.CacheServed = step.FullyLoaded // either kind settles a hand-over
	}
	step.ReceivedTokens = step.ExternalTokens * min(1, step.Arrived/max(1, startedWith(step, step.ExternalTokens)))
}

// estimatePushed divides the tokens by the usual size of an arrival, since short prompts that skip prefill have
// few of them. The requests that end show how many did arrive, which keeps the error from adding up.
func (a *arrivals) estimatePushed(step *model.Work, runningBefore float64) float64 {
	if step.Unwatched && step.Sized && step.ReceivedTokens > 0 {
		return max(1, startedLoaded(step))
	}
	a.unended -= step.FullyLoaded
	if step.ReceivedTokens == 0 {
		a.unended = min(a.unended, step.Running)
		return 0
	}
	most := max(1, step.Started-step.HealthChecks())
	arrived := most
	if step.Sized && a.pushed.FullyLoaded >= minRatioRequests {
		cancelled := max(0, step.Started-step.Finished-(step.Running-runningBefore))
		estimate := step.ReceivedTokens * startedLoaded(&a.pushed) / a.pushed.ReceivedTokens
		arrived = max(1, -a.unended, min(estimate, most, step.Running+cancelled-a.unended))
	}
	if step.ComputedTokens <= step.Started {
		arrived = step.Started // nothing was computed but their last tokens
	}
	a.unended = min(a.unended+arrived, step.Running)
	return arrived
}

// startedWith estimates how many of a step's started requests these external tokens belong to.
func startedWith(step *model.Work, tokens float64) float64 {
	if tokens <= 0 {
		return 0
	}
	return math.Ceil(step.Started * tokens / (tokens + step.ComputedTokens))
}
