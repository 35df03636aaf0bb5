package simulate

import (
	"bytes"
	"fmt"
	"strconv"
)

// Page returns the engine's metrics as its release of vLLM writes them.
func (e *Engine) Page() []byte {
	var page pageWriter
	fmt.Fprintf(&page, "# Simulated by kvscope. No real engine is behind this page.\nprocess_start_time_seconds %.1f\n", e.Started)

	page.sample("num_requests_running", "", e.Running)
	page.sample("num_requests_waiting", "", e.Waiting)
	page.sample("kv_cache_usage_perc", "", e.CacheUsage())
	page.sample("cache_config_info", fmt.Sprintf(`,block_size="%d",num_gpu_blocks="%d"`, BlockTokens, e.Blocks), 1)
	page.sample("prompt_tokens_total", "", e.PromptTokens)
	page.sample("generation_tokens_total", "", e.GenerationTokens)
	page.sample("prefix_cache_hits_total", "", e.PrefixHits)
	page.sample("external_prefix_cache_hits_total", "", e.ExternalHits)
	page.sample("nixl_num_failed_transfers_total", "", e.FailedTransfers)
	page.histogram("time_to_first_token_seconds", &e.FirstToken)
	page.histogram("request_prompt_tokens", &e.PromptSizes)
	page.histogram("request_params_max_tokens", &e.MaxTokens)
	page.histogram("request_params_n", &e.Samples)
	page.histogram("request_prefill_time_seconds", &e.PrefillSeconds)
	page.histogram("nixl_bytes_transferred", &e.TransferBytes)
	page.histogram("nixl_xfer_time_seconds", &e.TransferSeconds)
	if e.Offload {
		page.sample("kv_offload_load_bytes_total", "", e.OffloadLoadBytes)
	}
	if e.Release <= V014 {
		page.sample("request_success_total", `,finished_reason="error"`, e.Errors)
		page.histogram("request_prefill_kv_computed_tokens", &e.ComputedSizes)
	}
	if e.Release <= V017 {
		page.sample("nixl_num_kv_expired_reqs_total", "", e.Expired)
		page.sample("prompt_tokens_by_source_total", `,source="local_compute"`, e.LocalCompute)
		page.sample("prompt_tokens_by_source_total", `,source="local_cache_hit"`, e.LocalCacheHit)
		page.sample("prompt_tokens_by_source_total", `,source="external_kv_transfer"`, e.ExternalKVTransfer)
	}
	if e.Release == Current {
		page.sample("num_requests_waiting_by_reason", `,reason="deferred"`, e.Deferred)
	}
	return page.Bytes()
}

type pageWriter struct{ bytes.Buffer }

func (w *pageWriter) sample(name, labels string, value float64) {
	fmt.Fprintf(w, "vllm:%s{engine=\"0\",model_name=%q%s} %s\n", name, Model, labels, strconv.FormatFloat(value, 'g', -1, 64))
}

func (w *pageWriter) histogram(name string, h *Histogram) {
	var below float64
	for i, bound := range h.Bounds {
		below += h.Buckets[i]
		w.sample(name+"_bucket", fmt.Sprintf(`,le="%g"`, bound), below)
	}
	w.sample(name+"_bucket", `,le="+Inf"`, h.Count)
	w.sample(name+"_count", "", h.Count)
	w.sample(name+"_sum", "", h.Sum)
}
