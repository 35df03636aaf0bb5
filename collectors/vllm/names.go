package vllm

import "github.com/kvscope/kvscope/internal/model"

// Prefixes of vLLM's families. Dynamo passes the first through unchanged.
const (
	plainPrefix  = "vllm:"
	rayPrefix    = "ray_vllm_"
	oldRayPrefix = "ray_vllm:"
)

const (
	nixlFamilies    = "nixl_"
	offloadFamilies = "kv_offload_"
	lmcacheFamilies = "lmcache:"
	cacheInfoFamily = "cache_config_info"
	startTimeFamily = string(model.StartTime)
)

type shape int

const (
	counter shape = iota
	gauge
	histogram
)

// spelling is one way in which a page writes a series.
type spelling struct {
	series model.Series
	shape  shape
	// family has no prefix, and no _total or histogram suffix.
	family string
	// label and value select among the family's series.
	label, value string
}

// spellings lists everything that is read. Where a series has several, the
// first one on the page wins: twins are exported side by side, and must not be summed.
var spellings = []spelling{
	{model.PromptTokens, counter, "prompt_tokens", "", ""},
	{model.ComputedTokens, counter, "prompt_tokens_by_source", "source", "local_compute"},
	{model.CachedTokens, counter, "prompt_tokens_by_source", "source", "local_cache_hit"},
	{model.ExternalTokens, counter, "prompt_tokens_by_source", "source", "external_kv_transfer"},
	{model.PeerTokens, counter, "prompt_tokens_cached_by_source", "source", "p2p"},
	{model.PromisedTokens, counter, "external_prefix_cache_hits", "", ""},
	{model.LocalHitTokens, counter, "prefix_cache_hits", "", ""},
	{model.ErroredRequests, counter, "request_success", "finished_reason", "error"},
	{model.OffloadLoadBytes, counter, "kv_offload_load_bytes", "", ""},
	{model.OffloadLoadBytes, counter, "kv_offload_total_bytes", "transfer_type", "CPU_to_GPU"},
	{model.FailedTransfers, counter, "nixl_num_failed_transfers", "", ""},
	{model.FailedNotifications, counter, "nixl_num_failed_notifications", "", ""},
	{model.ExpiredRequests, counter, "nixl_num_kv_expired_reqs", "", ""},

	{model.RunningRequests, gauge, "num_requests_running", "", ""},
	{model.WaitingRequests, gauge, "num_requests_waiting", "", ""},
	{model.DeferredRequests, gauge, "num_requests_waiting_by_reason", "reason", "deferred"},
	{model.CacheUsage, gauge, "kv_cache_usage_perc", "", ""},

	{model.FirstTokenSeconds, histogram, "time_to_first_token_seconds", "", ""},
	{model.TokenGapSeconds, histogram, "inter_token_latency_seconds", "", ""},
	{model.PrefillSeconds, histogram, "request_prefill_time_seconds", "", ""},
	{model.PromptSizes, histogram, "request_prompt_tokens", "", ""},
	{model.ComputedSizes, histogram, "request_prefill_kv_computed_tokens", "", ""},
	{model.MaxTokens, histogram, "request_params_max_tokens", "", ""},
	{model.TransferBytes, histogram, "nixl_bytes_transferred", "", ""},
	{model.TransferSeconds, histogram, "nixl_xfer_time_seconds", "", ""},
	{model.PostSeconds, histogram, "nixl_post_time_seconds", "", ""},
	{model.TransferDescriptors, histogram, "nixl_num_descriptors", "", ""},
}

// suffixes returns how a shape's samples end. Ray writes a counter with
// _total, without it, or both ways.
func (s shape) suffixes() []string {
	switch s {
	case counter:
		return []string{"_total", ""}
	case histogram:
		return []string{"_bucket", "_sum", "_count"}
	default:
		return []string{""}
	}
}

// wantedSamples holds the sample names, without prefix, that are worth parsing.
var wantedSamples = func() map[string]bool {
	wanted := map[string]bool{cacheInfoFamily: true}
	for _, s := range spellings {
		for _, suffix := range s.shape.suffixes() {
			wanted[s.family+suffix] = true
		}
	}
	return wanted
}()
