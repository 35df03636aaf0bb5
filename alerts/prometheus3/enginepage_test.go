package prometheus3

import (
	"bytes"
	"maps"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/vllm"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

// collected are the counters and histograms that the collector reads of a page.
var collected = func() map[model.Series]bool {
	all := map[model.Series]bool{}
	for _, row := range model.SeriesTable {
		all[row.Series] = true
	}
	return all
}()

// metricsOf skips writing and parsing a page, which would take most of a pool's time.
func metricsOf(e *simulate.Engine) model.Metrics {
	m := model.Metrics{
		Model: simulate.Model, Rank: "0", NIXL: true, Cache: e.Offload,
		Counters: map[model.Series]float64{
			model.PromptTokens: e.PromptTokens, model.LocalHitTokens: e.PrefixHits, "generation_tokens": e.GenerationTokens,
			model.PromisedTokens: e.ExternalHits, model.FailedTransfers: e.FailedTransfers,
		},
		Gauges: map[model.Series]float64{
			model.RunningRequests: e.Running, model.WaitingRequests: e.Waiting, model.CacheUsage: e.CacheUsage(), model.StartTime: e.Started,
			model.BlockTokens: simulate.BlockTokens, model.CacheTokens: float64(simulate.BlockTokens * e.Blocks),
		},
		Histograms: map[model.Series]model.Histogram{
			model.FirstTokenSeconds: cumulative(&e.FirstToken), model.PrefillSeconds: cumulative(&e.PrefillSeconds),
			model.PromptSizes: cumulative(&e.PromptSizes), model.MaxTokens: cumulative(&e.MaxTokens), "request_params_n": cumulative(&e.Samples),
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
	maps.DeleteFunc(m.Counters, func(series model.Series, _ float64) bool { return !collected[series] })
	maps.DeleteFunc(m.Histograms, func(series model.Series, _ model.Histogram) bool { return !collected[series] })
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

// settingsOf is what discovery would find in the engine's arguments.
func settingsOf(e *simulate.Engine, declared model.Role) *model.Settings {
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
		Model: simulate.Model, Role: declared, Connectors: connectors, ConnectorsKnown: true,
		TensorParallel: e.Ranks, PipelineParallel: 1, DataParallel: 1,
	}
}

func TestNodesSeeWhatTheCollectorWould(t *testing.T) {
	for release := simulate.Current; release <= simulate.V011; release++ {
		pair := simulate.NewPair(1, epoch, simulate.Deployment{Release: release, Ranks: 2, Blocks: 1 << 20, Offload: true}, simulate.Workload{
			Rate: 20, MinTokens: 50, MaxTokens: 100_000, DirectShare: 0.2, CancelShare: 0.1, CacheShare: 0.3, OffloadShare: 0.5,
			ParallelShare: 0.2, Samples: 4, PrefillKeepsN: true, ReadDelay: time.Second, Generation: time.Second,
		})
		pair.SetFault(simulate.TransferFails, 0.1)
		pair.Advance(time.Minute)
		for _, engine := range []*simulate.Engine{pair.Prefill, pair.Decode} {
			page, err := vllm.Parse(bytes.NewReader(engine.Page()))
			must(t, err)
			if diff := cmp.Diff(page, model.Page{metricsOf(engine)}); diff != "" {
				t.Errorf("%s of release %d (-parsed +shortcut):\n%s", engine.Name, release, diff)
			}
		}
	}
}
