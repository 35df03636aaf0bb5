// Package simulatetest gives a simulated engine's readings as the collectors would. It serves only kvscope's tests.
package simulatetest

import (
	"fmt"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

// Metrics skips writing and parsing a page, which would take most of a long simulation's time.
func Metrics(e *simulate.Engine) model.Metrics {
	m := model.Metrics{
		Adapter: "vllm", Model: simulate.Model, Rank: "0", NIXL: true, Cache: e.Offload,
		Counters: map[model.Series]float64{
			model.PromptTokens: e.PromptTokens, model.LocalHitTokens: e.PrefixHits, model.GeneratedTokens: e.GenerationTokens,
			model.PromisedTokens: e.ExternalHits, model.FailedTransfers: e.FailedTransfers,
		},
		Gauges: map[model.Series]float64{
			model.RunningRequests: e.Running, model.WaitingRequests: e.Waiting, model.CacheUsage: e.CacheUsage(), model.StartTime: e.Started,
			model.BlockTokens: simulate.BlockTokens, model.CacheTokens: float64(simulate.BlockTokens * e.Blocks),
		},
		Histograms: map[model.Series]model.Histogram{
			model.FirstTokenSeconds: cumulative(&e.FirstToken), model.PrefillSeconds: cumulative(&e.PrefillSeconds),
			model.PromptSizes: cumulative(&e.PromptSizes), model.MaxTokens: cumulative(&e.MaxTokens), model.Samples: cumulative(&e.Samples),
			model.TransferBytes: cumulative(&e.TransferBytes), model.TransferSeconds: cumulative(&e.TransferSeconds),
		},
	}
	if e.Offload {
		m.Counters[model.OffloadLoadBytes] = e.OffloadLoadBytes
	}
	if e.Release <= simulate.V014 {
		m.Counters[model.ErroredRequests], m.Histograms[model.ComputedSizes] = e.Errors, cumulative(&e.ComputedSizes)
	}
	if e.Release <= simulate.V017 {
		m.Counters[model.ExpiredRequests], m.Counters[model.ComputedTokens] = e.Expired, e.LocalCompute
		m.Counters[model.CachedTokens], m.Counters[model.ExternalTokens] = e.LocalCacheHit, e.ExternalKVTransfer
	}
	if e.Release == simulate.Current {
		m.Gauges[model.DeferredRequests] = e.Deferred
	}
	return m
}

func cumulative(h *simulate.Histogram) model.Histogram {
	converted := model.Histogram{Count: h.Count, Sum: h.Sum, Buckets: make([]model.Bucket, len(h.Bounds))}
	var below float64
	for i, bound := range h.Bounds {
		below += h.Buckets[i]
		converted.Buckets[i] = model.Bucket{Bound: bound, Count: below}
	}
	return converted
}

// Settings is what discovery would find in the engine's arguments.
func Settings(e *simulate.Engine, declared model.Role) *model.Settings {
	nixl := model.Connector{Name: "NixlConnector", Kind: model.ConnectorPull}
	if e.Push {
		nixl = model.Connector{Name: "NixlPushConnector", Kind: model.ConnectorPush}
	}
	offload := model.Connector{Name: "OffloadingConnector", Kind: model.ConnectorCache}
	connectors := []model.Connector{nixl}
	switch {
	case e.OffloadFirst:
		connectors = []model.Connector{offload, nixl}
	case e.Offload:
		connectors = append(connectors, offload)
	}
	return &model.Settings{
		Adapter: "vllm", Model: simulate.Model, Role: declared, Connectors: connectors, ConnectorsKnown: true,
		TensorParallel: e.Ranks, PipelineParallel: 1, DataParallel: 1,
	}
}

// Ranks is what the collector would read from a prefill's workers, of which two stand for all.
func Ranks(pool *simulate.Pool, prefill *simulate.Engine) []model.RankState {
	details := &model.ConnectorDetails{EngineID: fmt.Sprint(prefill.Started), Kind: model.ConnectorPull, ToProcess: new(prefill.ReqsToProcess())}
	if prefill.Push {
		details.Kind = model.ConnectorPush
	}
	if prefill.Release == simulate.Current {
		details.Lease = prefill.EffectiveLease()
	}
	var held []model.HeldRequest
	for _, request := range pool.HeldBy(prefill) {
		held = append(held, model.HeldRequest(request))
	}
	ranks := make([]model.RankState, min(2, prefill.Ranks))
	for i := range ranks {
		ranks[i] = model.RankState{Rank: fmt.Sprint(i), Clock: pool.Clock(), Held: held, HeldCount: len(held), Details: details}
	}
	return ranks
}
