package verifytest

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

func (s *server) scrape(w http.ResponseWriter) {
	s.d.mu.Lock()
	defer s.d.mu.Unlock()
	if s.dead {
		panic(http.ErrAbortHandler)
	}
	s.d.background()
	var page strings.Builder
	for rank, e := range s.engines {
		e.write(&page, fmt.Sprintf(`engine="%d",model_name="org/model"`, rank))
	}
	s.pages = append(s.pages, page.String())
	_, _ = io.WriteString(w, s.pages[max(0, len(s.pages)-1-s.d.Lag)])
}

func (e *engine) write(w io.Writer, labels string) {
	line := func(name, more string, value float64) {
		fmt.Fprintf(w, "vllm:%s{%s%s} %g\n", name, labels, more, value)
	}
	histogram := func(name string, bounds ...float64) {
		values, sum := e.histograms[name], 0.0
		for _, bound := range bounds {
			within := 0.0
			for _, value := range values {
				if value <= bound {
					within++
				}
			}
			line(name+"_bucket", fmt.Sprintf(`,le="%.1f"`, bound), within)
		}
		for _, value := range values {
			sum += value
		}
		line(name+"_bucket", `,le="+Inf"`, float64(len(values)))
		line(name+"_count", "", float64(len(values)))
		line(name+"_sum", "", sum)
	}
	// Memory comes in whole blocks.
	inBlocks := func(tokens int) int { return (tokens + 15) / 16 * 16 }
	held := inBlocks(e.running)
	for _, tokens := range e.held {
		held += inBlocks(tokens)
	}
	sizes := []float64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000}

	line("prompt_tokens_total", "", e.counts["prompt"])
	line("external_prefix_cache_hits_total", "", e.counts["promised"])
	line("prefix_cache_hits_total", "", 0)
	line("num_requests_running", "", float64(min(1, e.running)))
	line("num_requests_waiting", "", e.waiting)
	line("kv_cache_usage_perc", "", float64(held)/cacheTokens)
	line("cache_config_info", fmt.Sprintf(`,block_size="16",num_gpu_blocks="%d"`, cacheTokens/16), 1)
	histogram("request_prompt_tokens", sizes...)
	histogram("request_params_max_tokens", sizes...)
	connector := !e.decodes || e.d.Fault != NoConnector
	if connector {
		line("external_prefix_cache_queries_total", "", e.counts["prompt"])
	}
	connector = connector && !e.d.Mooncake
	if connector {
		histogram("nixl_bytes_transferred", 2048, 8192)
		line("nixl_num_failed_transfers_total", "", e.counts["failed"])
		line("nixl_num_failed_notifications_total", "", e.counts["unsent"])
	}
	if e.d.Traffic == Offload {
		line("kv_offload_load_bytes_total", "", e.counts["offload"])
	}
	if e.d.Version == 11 {
		return
	}
	if connector {
		line("nixl_num_kv_expired_reqs_total", "", 0)
	}
	line("prompt_tokens_by_source_total", `,source="local_compute"`, e.counts["computed"])
	line("prompt_tokens_by_source_total", `,source="local_cache_hit"`, 0)
	line("prompt_tokens_by_source_total", `,source="external_kv_transfer"`, e.counts["external"])
	line("request_success_total", `,finished_reason="error"`, e.counts["errors"])
	histogram("request_prefill_kv_computed_tokens", sizes...)
	if e.d.Version == 0 {
		line("num_requests_waiting_by_reason", `,reason="deferred"`, e.waiting)
	}
}
