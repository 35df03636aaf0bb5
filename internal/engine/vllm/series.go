package vllm

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
)

// series are declared in https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/metrics/loggers.py
// and https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/stats.py
// Dynamo passes them on unchanged.
var series = engine.Series{
	Prefixes: []string{"vllm:"},
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/metrics/ray_wrappers.py
	RelayedPrefixes: []string{"ray_vllm_", "ray_vllm:"},
	Spellings:       spellings(),
	Infos:           map[string]func(engine.Labels, *model.Metrics){cacheInfo: readCacheSize},
	Signs: []engine.Sign{
		{Prefix: "nixl_", Mark: func(m *model.Metrics) { m.NIXL = true }},
		{Prefix: "kv_offload_", Mark: func(m *model.Metrics) { m.Cache = true }},
		{Prefix: "lmcache:", Foreign: true, Mark: func(m *model.Metrics) { m.Cache = true }},
	},
	Owner:   owner,
	Missing: "the reply has none of vLLM's series: this is not its metrics page, or it runs with --disable-log-stats",
}

const cacheInfo = "cache_config_info"

// spellings relies on the values of model.Series, which are vLLM's own names.
func spellings() (all []engine.Spelling) {
	for _, row := range model.SeriesTable {
		if row.Series != model.StartTime && !strings.HasPrefix(string(row.Series), cacheInfo) {
			all = append(all, engine.Spelling{Series: row.Series, Shape: row.Shape, Text: string(row.Series)})
		}
	}
	// A connector that has series of its own names them as NIXL's are named.
	for _, name := range slices.Sorted(maps.Keys(connectors)) {
		for _, row := range model.SeriesTable {
			if rest, isNIXL := strings.CutPrefix(string(row.Series), "nixl_"); isNIXL && connectors[name].series != "" {
				all = append(all, engine.Spelling{Series: row.Series, Shape: row.Shape, Text: connectors[name].series + rest})
			}
		}
	}
	all = append(all, engine.Spelling{Series: model.QueriedTokens, Shape: model.CounterShape, Text: string(model.QueriedTokens)})
	// Older releases have only this name: https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/offloading/metrics.py#L132
	return append(all, engine.Spelling{Series: model.OffloadLoadBytes, Shape: model.CounterShape, Text: `kv_offload_total_bytes{transfer_type="CPU_to_GPU"}`})
}

// owner tells the replicas on a Ray node apart by ReplicaId, or by Ray's own WorkerId where vLLM is too old to add that.
func owner(label engine.Labels) (engine.Owner, bool) {
	return engine.Owner{
		Model:   label("model_name"),
		Replica: cmp.Or(label("ReplicaId"), label("WorkerId")),
		Rank:    cmp.Or(label("engine"), "0"),
	}, true
}

func readCacheSize(label engine.Labels, into *model.Metrics) {
	number := func(name string) float64 {
		n, err := strconv.ParseUint(label(name), 10, 63)
		if err != nil {
			return 0 // such as "None"
		}
		return float64(n)
	}
	if size := number("block_size"); size > 0 {
		into.Gauges[model.BlockTokens] = size
	}
	if tokens := cmp.Or(number("kv_cache_size_tokens"), number("block_size")*number("num_gpu_blocks")); tokens > 0 {
		into.Gauges[model.CacheTokens] = tokens
	}
}
