package model

// Series identifies one quantity on an engine's metrics page. Its value is vLLM's spelling,
// without prefix or suffix: a family, or family{label="value"} for a part of one.
type Series string

// Counters that move when a request is scheduled, before any transfer.
const (
	PromisedTokens Series = "external_prefix_cache_hits"
	// QueriedTokens rise only on an engine that has a connector. They are not passed on.
	QueriedTokens  Series = "external_prefix_cache_queries"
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
	GeneratedTokens     Series = "generation_tokens"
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
	Awake            Series = `engine_sleep_state{sleep_state="awake"}`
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
	Samples             Series = "request_params_n"
	TransferBytes       Series = "nixl_bytes_transferred"
	TransferSeconds     Series = "nixl_xfer_time_seconds"
	PostSeconds         Series = "nixl_post_time_seconds"
	TransferDescriptors Series = "nixl_num_descriptors"
)

// Shape is a series' Prometheus type.
type Shape string

// Shapes.
const (
	CounterShape   Shape = "counter"
	GaugeShape     Shape = "gauge"
	HistogramShape Shape = "histogram"
)

// SeriesRow says how a series is read, and whether it is passed on.
type SeriesRow struct {
	Series Series
	Shape  Shape
	// Export is the name, after kvscope_, under which it is passed on unchanged. It is empty if it is not.
	Export, Help string
}

// SeriesTable lists all that is read of a page. A series needs a constant above only if other code names it.
var SeriesTable = []SeriesRow{
	{PromptTokens, CounterShape, "served_prompt_tokens_total", "Prompt tokens, whatever their source."},
	{PromisedTokens, CounterShape, "promised_tokens_total", "Prompt tokens that a connector promised, counted before any transfer."},
	{PeerTokens, CounterShape, "peer_tokens_total", "Prompt tokens whose KV came from another engine, and not from an offload tier."},
	{OffloadLoadBytes, CounterShape, "offload_load_bytes_total", "KV loaded from the offload tier, which also counts as external_kv_transfer."},
	{ErroredRequests, CounterShape, "errored_requests_total", "Requests that ended in an error."},
	{RunningRequests, GaugeShape, "requests_running", "Requests being served."},
	{WaitingRequests, GaugeShape, "requests_waiting", "Requests waiting, for room or for their KV."},
	{DeferredRequests, GaugeShape, "requests_deferred", "Waiting requests that wait for KV, a LoRA or a grammar."},
	{CacheUsage, GaugeShape, "kv_cache_usage_ratio", "Share of the KV cache in use, including blocks held for decode."},
	{CacheTokens, GaugeShape, "kv_cache_capacity_tokens", "Size of the KV cache."},
	{StartTime, GaugeShape, "engine_start_time_seconds", "When the engine's server started. It is unknown with several API servers."},
	{FirstTokenSeconds, HistogramShape, "time_to_first_token_seconds", "Time to the first token; on decode it includes the transfer."},
	{PromptSizes, HistogramShape, "request_prompt_tokens", "Prompt size of finished requests."},
	{ComputedSizes, HistogramShape, "request_computed_tokens", "Prompt tokens that the engine computed itself, per finished request."},
	{TransferBytes, HistogramShape, "connector_transfer_size_bytes", "Size of successful NIXL transfers, one per request and rank. On prefill in push mode."},
	{TransferSeconds, HistogramShape, "connector_transfer_duration_seconds", "Duration of successful NIXL transfers."},
	{PostSeconds, HistogramShape, "connector_post_duration_seconds", "Time taken to submit a NIXL transfer."},
	{TransferDescriptors, HistogramShape, "connector_transfer_descriptors", "Memory segments per NIXL transfer, after merging."},
	{FailedTransfers, CounterShape, "connector_failed_transfers_total", "Failed NIXL transfers, one per request and rank."},
	{FailedNotifications, CounterShape, "connector_failed_notifications_total", "Notices to prefill that could not be sent."},
	{ExpiredRequests, CounterShape, "connector_expired_requests_total", "Requests whose blocks expired unfetched, one per rank."},

	{Series: ComputedTokens, Shape: CounterShape},
	{Series: CachedTokens, Shape: CounterShape},
	{Series: ExternalTokens, Shape: CounterShape},
	{Series: LocalHitTokens, Shape: CounterShape},
	{Series: GeneratedTokens, Shape: CounterShape},
	{Series: Awake, Shape: GaugeShape},
	{Series: Samples, Shape: HistogramShape},
	{Series: TokenGapSeconds, Shape: HistogramShape},
	{Series: PrefillSeconds, Shape: HistogramShape},
	{Series: MaxTokens, Shape: HistogramShape},
}
