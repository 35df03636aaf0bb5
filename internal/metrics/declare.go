// Package metrics declares every metric of kvscope, once, and exports a status
// as those metrics. Rules and the metric reference are made from the declarations.
package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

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

	desc *prometheus.Desc
}

// String returns the name, so that a Metric can stand in a query.
func (m *Metric) String() string { return m.Name }

func declare(kind Type, name, help string, labels ...string) *Metric {
	name = "kvscope_" + name
	return &Metric{Name: name, Help: help, Type: kind, Labels: labels, desc: prometheus.NewDesc(name, help, labels, nil)}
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
		"For engines that are owed KV: 1 if any has ever arrived, so that the engine has a history to be judged by.")
	LastRound = declare(Gauge, "last_round_timestamp_seconds",
		"When the engines were last read and judged. All other values are as of then.")
	ConfigLoaded = declare(Gauge, "config_last_reload_successful",
		"0 while the config file is unreadable or invalid, and its last good version is in force.")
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

func copyOf(series model.Series, kind Type, name, help string) copied {
	return copied{perEngine(kind, name, help+" From vllm:"+string(series)+"."), series}
}

var copies = []copied{
	copyOf(model.PromptTokens, Counter, "served_prompt_tokens_total", "Prompt tokens, whatever their source."),
	copyOf(model.PromisedTokens, Counter, "promised_tokens_total", "Prompt tokens that a connector promised, counted before any transfer."),
	copyOf(model.PeerTokens, Counter, "peer_tokens_total", "Prompt tokens whose KV came from another engine, and not from an offload tier."),
	copyOf(model.OffloadLoadBytes, Counter, "offload_load_bytes_total", "KV loaded from the offload tier, which also counts as external_kv_transfer."),
	copyOf(model.ErroredRequests, Counter, "errored_requests_total", "Requests that ended in an error."),
	copyOf(model.RunningRequests, Gauge, "requests_running", "Requests being served."),
	copyOf(model.WaitingRequests, Gauge, "requests_waiting", "Requests waiting, for room or for their KV."),
	copyOf(model.DeferredRequests, Gauge, "requests_deferred", "Waiting requests that wait for KV, a LoRA or a grammar."),
	copyOf(model.CacheUsage, Gauge, "kv_cache_usage_ratio", "Share of the KV cache in use, including blocks held for decode."),
	copyOf(model.CacheTokens, Gauge, "kv_cache_capacity_tokens", "Size of the KV cache."),
	{perEngine(Gauge, "engine_start_time_seconds", "When the engine's server started. From process_start_time_seconds, which it lacks with several API servers."), model.StartTime},
	copyOf(model.FirstTokenSeconds, Histogram, "time_to_first_token_seconds", "Time to the first token; on decode it includes the transfer."),
	copyOf(model.PromptSizes, Histogram, "request_prompt_tokens", "Prompt size of finished requests."),
	copyOf(model.ComputedSizes, Histogram, "request_computed_tokens", "Prompt tokens that the engine computed itself, per finished request."),
	copyOf(model.TransferBytes, Histogram, "connector_transfer_size_bytes", "Size of successful NIXL transfers, one per request and rank. On prefill in push mode."),
	copyOf(model.TransferSeconds, Histogram, "connector_transfer_duration_seconds", "Duration of successful NIXL transfers."),
	copyOf(model.PostSeconds, Histogram, "connector_post_duration_seconds", "Time taken to submit a NIXL transfer."),
	copyOf(model.TransferDescriptors, Histogram, "connector_transfer_descriptors", "Memory segments per NIXL transfer, after merging."),
	copyOf(model.FailedTransfers, Counter, "connector_failed_transfers_total", "Failed NIXL transfers, one per request and rank."),
	copyOf(model.FailedNotifications, Counter, "connector_failed_notifications_total", "Notices to prefill that could not be sent."),
	copyOf(model.ExpiredRequests, Counter, "connector_expired_requests_total", "Requests whose blocks expired unfetched, one per rank."),
}

// Own returns the metrics that kvscope works out itself.
func Own() []*Metric {
	return []*Metric{Finding, EngineInfo, PodInfo, SlurmInfo, GroupInfo, SourceUp, DetectorCovered, KVReceiving, KVEverReceived, LastRound, ConfigLoaded, BuildInfo}
}

// All returns every metric.
func All() []*Metric {
	return slices.Concat(Own(), FromSetup(), FromWorkers(), FromLogs(), FromTrace(), FromRoutes(), FromGPUs(), FromRDMA(), FromVLLM())
}

// FromVLLM returns the metrics that pass on vLLM's.
func FromVLLM() []*Metric {
	metrics := []*Metric{PromptTokens, OneTokenRequests}
	for _, c := range copies {
		metrics = append(metrics, c.Metric)
	}
	return metrics
}
