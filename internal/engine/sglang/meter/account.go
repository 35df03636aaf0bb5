package meter

import (
	"cmp"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// defaultTimeout is SGLANG_DISAGGREGATION_BOOTSTRAP_TIMEOUT on prefill, and SGLANG_DISAGGREGATION_WAITING_TIMEOUT on decode.
const defaultTimeout = 300 * time.Second

func (m *Meter) account(e *model.Engine, step *model.Work) model.Account {
	settings := cmp.Or(e.Settings, &model.Settings{})
	side := cmp.Or(m.role, settings.Role)
	for _, shard := range firstOfEachShard(e.State.Value) {
		side = cmp.Or(side, shard.Role)
	}
	connected := e.Role != model.RoleAggregated && (side == model.RolePrefill || side == model.RoleDecode)
	knownAlone := !connected && (settings.ConnectorsKnown || m.life.Finished > 0)

	a := model.Account{
		Role: cmp.Or(e.Role, side), DeclaredRole: cmp.Or(e.Role, settings.Role),
		Part: model.Part{
			Connected: connected, Unconnected: knownAlone, Paired: connected, Listens: e.State.Up() && allListen(e.State.Value),
			Receives: connected && side == model.RoleDecode, Offers: connected && side == model.RolePrefill,
		},
		Compat: e.Compat(), Step: step, Life: m.life, Recent: m.recent,
		Can: capabilities(e.Metrics.Value), Load: m.load(e.Metrics.Value), Transfers: transferTotals(e.Metrics.Value, settings),
		Transport: model.TransportSetup{Pushes: true, AwaitsPrefill: true, LocalShare: 1, InPod: settings.Setup.Kubernetes, Circumstances: settings.Circumstances()},
		Words:     &model.Words{Transport: "The transfer backend", DeclareDecode: "--disaggregation-mode decode"},
	}
	switch {
	case a.Role != "":
	case knownAlone:
		a.Role = model.RoleAggregated
	default:
		a.Role, a.Part.Unclear = model.RoleUnknown, "neither its arguments nor its metrics show yet whether it is disaggregated"
	}
	if connected {
		a.Legs = m.legsOf(e, side, cmp.Or(settings.WaitTimeout, defaultTimeout))
	}
	return a
}

func allListen(ranks []model.RankState) bool {
	return len(ranks) > 0 && !slices.ContainsFunc(ranks, func(rank model.RankState) bool {
		return rank.Queues == nil || rank.Queues.Listening == nil || !*rank.Queues.Listening
	})
}

func capabilities(scrape model.Metrics) model.Capabilities {
	has := model.Capability{Has: hasStages(scrape), Missing: "its metrics lack the stages of sglang:per_stage_req_latency_seconds"}
	_, timed := scrape.Histograms[model.TransferSeconds]
	return model.Capabilities{
		CountHandovers: has, CountFailures: has, SizeComputed: has,
		CountRunning:  model.Capability{Missing: "SGLang's gauges stand still whenever it has no batch; its own watchdog ends a scheduler that hangs"},
		TimeTransfers: model.Capability{Has: timed, Missing: "SGLang times transfers on prefill, from 0.5.10 and once one has succeeded"},
	}
}

func (m *Meter) load(scrape model.Metrics) model.Load {
	load := model.Load{Unreceived: m.legs.Waiting, CacheTokens: scrape.Gauges[model.CacheTokens]}
	load.CacheUsage, load.CacheKnown = scrape.Gauges[model.CacheUsage]
	return load
}

func transferTotals(scrape model.Metrics, settings *model.Settings) model.TransferTotals {
	h := scrape.Histograms
	return model.TransferTotals{
		Count: h[model.TransferSeconds].Count, Bytes: h[model.TransferBytes].Sum, Seconds: h[model.TransferSeconds].Sum,
		PerRequest: float64(max(1, settings.TensorParallel)), Prefills: h[model.PrefillSeconds],
	}
}
