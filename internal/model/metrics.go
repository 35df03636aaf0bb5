package model

// Series identifies one quantity on an engine's metrics page. Its value is
// vLLM's spelling, so that a message can say what is missing.
type Series string

// Counters that move when a request is scheduled, before any transfer.
const (
	PromisedTokens Series = "external_prefix_cache_hits"
	LocalHitTokens Series = "prefix_cache_hits"
)

// Counters that move with a request's first output token.
const (
	PromptTokens   Series = "prompt_tokens"
	ComputedTokens Series = `prompt_tokens_by_source{source="local_compute"}`
	CachedTokens   Series = `prompt_tokens_by_source{source="local_cache_hit"}`
	ExternalTokens Series = `prompt_tokens_by_source{source="external_kv_transfer"}`
	PeerTokens     Series = `prompt_tokens_cached_by_source{source="p2p"}`
)

// Other counters. NIXL's count once per rank.
const (
	ErroredRequests     Series = `request_success{finished_reason="error"}`
	OffloadLoadBytes    Series = "kv_offload_load_bytes"
	FailedTransfers     Series = "nixl_num_failed_transfers"
	FailedNotifications Series = "nixl_num_failed_notifications"
	ExpiredRequests     Series = "nixl_num_kv_expired_reqs"
)

// Gauges.
const (
	RunningRequests  Series = "num_requests_running"
	WaitingRequests  Series = "num_requests_waiting"
	DeferredRequests Series = `num_requests_waiting_by_reason{reason="deferred"}`
	CacheUsage       Series = "kv_cache_usage_perc"
	CacheTokens      Series = "cache_config_info{num_gpu_blocks}"
	BlockTokens      Series = "cache_config_info{block_size}"
	StartTime        Series = "process_start_time_seconds"
)

// Histograms. Those of requests are observed when a request ends.
const (
	FirstTokenSeconds   Series = "time_to_first_token_seconds"
	TokenGapSeconds     Series = "inter_token_latency_seconds"
	PrefillSeconds      Series = "request_prefill_time_seconds"
	PromptSizes         Series = "request_prompt_tokens"
	ComputedSizes       Series = "request_prefill_kv_computed_tokens"
	MaxTokens           Series = "request_params_max_tokens"
	TransferBytes       Series = "nixl_bytes_transferred"
	TransferSeconds     Series = "nixl_xfer_time_seconds"
	PostSeconds         Series = "nixl_post_time_seconds"
	TransferDescriptors Series = "nixl_num_descriptors"
)

// Metrics is one engine's part of a metrics page. A series that the page
// lacks, or gives no usable number for, is absent from the maps.
type Metrics struct {
	Model string
	// Replica tells apart the Ray Serve replicas that share a page.
	Replica string
	// Rank is the data-parallel rank.
	Rank string

	Counters   map[Series]float64
	Gauges     map[Series]float64
	Histograms map[Series]Histogram

	// NIXL and Cache say that the page has series, under any name, of the NIXL
	// connector and of an offload or LMCache connector.
	NIXL, Cache bool
	// Lazy says that a series appears only once it is first recorded, as under Ray.
	Lazy bool
}

// Page is one reply of a metrics endpoint, ordered by replica and rank.
type Page []Metrics

// Histogram is a Prometheus histogram without its +Inf bucket, which is Count.
type Histogram struct {
	Buckets []Bucket
	Count   float64
	Sum     float64
}

// Bucket counts the observations at or below Bound.
type Bucket struct {
	Bound float64
	Count float64
}

// Above returns how many observations are certainly greater than value.
func (h Histogram) Above(value float64) float64 {
	for _, bucket := range h.Buckets {
		if bucket.Bound >= value {
			return h.Count - bucket.Count
		}
	}
	return 0
}
