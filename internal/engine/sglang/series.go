package sglang

import (
	"strconv"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/sglang/meter"
	"github.com/kvscope/kvscope/internal/model"
)

// series are declared in https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/observability/metrics_collector.py
// Dynamo passes them on unchanged, but has none of the HTTP server's.
var series = engine.Series{
	Prefixes: []string{"sglang:"},
	Spellings: []engine.Spelling{
		counter(meter.Ended, "num_requests"),
		counter(meter.Aborted, "num_aborted_requests"),
		counter(model.PromptTokens, "prompt_tokens"),
		gauge(meter.Open, `http_requests_active{method="POST"}`),
		histogram(model.FirstTokenSeconds, "time_to_first_token_seconds"),
		histogram(meter.AnswerSeconds, "e2e_request_latency_seconds"),
		histogram(model.PromptSizes, "prompt_tokens_histogram"),

		counter(meter.FailedEarly, "num_bootstrap_failed_reqs"),
		counter(meter.FailedLate, "num_transfer_failed_reqs"),
		counter(meter.WorkedTokens, `realtime_tokens{mode="prefill_compute"}`),
		counter(meter.WorkedTokens, `realtime_tokens{mode="decode"}`),
		stage(meter.Taken, "decode_prepare"),
		stage(meter.Allocated, "decode_bootstrap"),
		stage(meter.Moved, "decode_transferred"),
		stage(meter.Moved, "prefill_transfer_kv_cache"),
		stage(model.PrefillSeconds, "prefill_forward"),
		{Series: model.TransferBytes, Shape: model.HistogramShape, Text: "kv_transfer_total_mb", Unit: 1 << 20, Over: engine.AllRanks},
		{Series: model.TransferSeconds, Shape: model.HistogramShape, Text: "kv_transfer_latency_ms", Unit: 1e-3, Over: engine.AllRanks},

		gauge(model.RunningRequests, "num_running_reqs"),
		gauge(model.WaitingRequests, "num_queue_reqs"),
		gauge(meter.Unasked, "num_prefill_bootstrap_queue_reqs"),
		gauge(meter.Unasked, "num_prefill_prealloc_queue_reqs"), // up to 0.5.11
		gauge(meter.Sending, "num_prefill_inflight_queue_reqs"),
		gauge(model.CacheTokens, "max_total_num_tokens"),
		{Series: model.CacheUsage, Shape: model.GaugeShape, Text: "token_usage", Over: engine.MeanOfShards},
	},
	Infos:   map[string]func(engine.Labels, *model.Metrics){"max_total_num_tokens": readRole},
	Owner:   owner,
	Missing: "it has none of SGLang's either, which need --enable-metrics",
}

func counter(series model.Series, text string) engine.Spelling {
	return engine.Spelling{Series: series, Shape: model.CounterShape, Text: text}
}

func gauge(series model.Series, text string) engine.Spelling {
	return engine.Spelling{Series: series, Shape: model.GaugeShape, Text: text}
}

func histogram(series model.Series, text string) engine.Spelling {
	return engine.Spelling{Series: series, Shape: model.HistogramShape, Text: text}
}

// stage is observed as a request leaves it.
func stage(series model.Series, name string) engine.Spelling {
	return histogram(series, `per_stage_req_latency_seconds{stage="`+name+`"}`)
}

func readRole(label engine.Labels, into *model.Metrics) {
	if role := model.Role(label("engine_type")); role == model.RolePrefill || role == model.RoleDecode {
		into.Role = role
	}
}

// owner makes one engine of a server, since its front end's series do not say which data-parallel rank served a request.
func owner(label engine.Labels) (engine.Owner, bool) {
	const mostRanks = 1 << 16
	tensor, _ := strconv.Atoi(label("tp_rank"))
	pipeline, _ := strconv.Atoi(label("pp_rank"))
	// Under priority scheduling, a scheduler's gauges come once in sum and once more for each priority.
	byPriority := label("tp_rank") != "" && label("priority") != ""
	return engine.Owner{Model: label("model_name"), Rank: "0", Shard: label("dp_rank"), Copy: pipeline*mostRanks + tensor}, !byPriority
}
