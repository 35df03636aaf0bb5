// Package metrics declares every metric of kvscope, once, and exports a status
// as those metrics. Rules and the metric reference are made from the declarations.
package metrics

import (
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// Type is a Prometheus metric type.
type Type string

// Types.
const (
	Counter   Type = "counter"
	Gauge     Type = "gauge"
	Histogram Type = "histogram"
)

// Metric is the declaration of one metric.
type Metric struct {
	Name, Help string
	Type       Type
	Labels     []string

	// byName are the indexes of Labels, in the order of a page.
	byName []int
}

// String returns the name, so that a Metric can stand in a query.
func (m *Metric) String() string { return m.Name }

// SeriesNames returns the names under which Prometheus stores it.
func (m *Metric) SeriesNames() []string {
	if m.Type == Histogram {
		return []string{m.Name + "_bucket", m.Name + "_sum", m.Name + "_count"}
	}
	return []string{m.Name}
}

func declare(kind Type, name, help string, labels ...string) *Metric {
	metric := &Metric{Name: "kvscope_" + name, Help: help, Type: kind, Labels: labels}
	for _, label := range slices.Sorted(slices.Values(labels)) {
		metric.byName = append(metric.byName, slices.Index(labels, label))
	}
	return metric
}

func perEngine(kind Type, name, help string, labels ...string) *Metric {
	return declare(kind, name, help, append([]string{"engine", "pool"}, labels...)...)
}

// What kvscope makes of the node.
var (
	Finding = perEngine(Gauge, "finding",
		"1 while a finding is active. A muted finding has the severity info.", "kind", "cause", "severity")
	EngineInfo = perEngine(Gauge, "engine_info",
		"1 for each engine. The role is declared, or else seen from behaviour; the last three labels are empty when not known.",
		"role", "model", "version", "engine_id", "compat_hash")
	SourceUp = perEngine(Gauge, "source_up",
		"1 if the last attempt to read a source succeeded; if not, reason says why. The node's own sources have no engine.", "source", "reason")
	DetectorCovered = perEngine(Gauge, "detector_covered",
		"0 where a detector cannot tell whether the engine is healthy; /api/v1/engines says what it lacks.", "detector")
	KVReceiving = perEngine(Gauge, "kv_receiving",
		"For engines that are owed KV: 1 once enough has been seen to arrive since the last fault, restart or start of kvscope.")
	KVEverReceived = perEngine(Gauge, "kv_ever_received",
		"For engines that are owed KV: 1 if any has ever arrived, so that the size of a hand-over is known.")
	LastRound = declare(Gauge, "last_round_timestamp_seconds",
		"When the engines were last read and judged. All other values are as of then.")
	ConfigLoaded = declare(Gauge, "config_last_reload_successful",
		"0 while the config file is unreadable or invalid, and its last good version is in force.")
	ConfigFitted = declare(Gauge, "config_match_fitted",
		"For each entry of the config file's engines, counted from 1: 1 if its match has fitted an engine on this node since the file was loaded.", "entry")
	BuildInfo = declare(Gauge, "build_info",
		"1, labelled with how kvscope was built.", "version", "revision", "goversion")
)

// PromptTokens is vLLM's own split of the prompt tokens.
var PromptTokens = perEngine(Counter, "prompt_tokens_total",
	"Prompt tokens by where their KV came from: local_compute, local_cache_hit or external_kv_transfer. From vllm:prompt_tokens_by_source.", "source")

var tokenSources = map[string]model.Series{
	"local_compute":        model.ComputedTokens,
	"local_cache_hit":      model.CachedTokens,
	"external_kv_transfer": model.ExternalTokens,
}

// OneTokenRequests is how much an engine has worked as prefill.
var OneTokenRequests = perEngine(Counter, "one_token_requests_total",
	"Finished requests with max_tokens 1, which is how routers call prefill. From vllm:request_params_max_tokens.")

// copied is a series of vLLM's that is exported as it is.
type copied struct {
	*Metric
	series model.Series
}

var copies = func() (all []copied) {
	for _, row := range model.SeriesTable {
		origin := "vllm:" + string(row.Series)
		if row.Series == model.StartTime {
			origin = string(row.Series)
		}
		if row.Export != "" {
			all = append(all, copied{perEngine(Type(row.Shape), row.Export, row.Help+" From "+origin+"."), row.Series})
		}
	}
	return all
}()

// Own returns the metrics that kvscope works out itself.
func Own() []*Metric {
	return []*Metric{Finding, EngineInfo, PodInfo, SlurmInfo, GroupInfo, SourceUp, CollectorDuration, CollectorSuccess, DetectorCovered, KVReceiving, KVEverReceived, LastRound, ConfigLoaded, ConfigFitted, BuildInfo}
}

// All returns every metric.
func All() []*Metric {
	return slices.Concat(Own(), FromLedger(), FromSetup(), FromWorkers(), FromLogs(), FromTrace(), FromRoutes(), FromGPUs(), FromRDMA(), FromVLLM(), FromProbe())
}

// FromVLLM returns the metrics that pass on vLLM's.
func FromVLLM() []*Metric {
	metrics := []*Metric{PromptTokens, OneTokenRequests}
	for _, c := range copies {
		metrics = append(metrics, c.Metric)
	}
	return metrics
}
