package metrics

import "github.com/kvscope/kvscope/internal/model"

var passedOn = &Section{
	Title: "Passed on from vLLM",
	About: "These let Prometheus scrape kvscope alone. Each is absent where the engine's version lacks it, and resets when the engine restarts.",
}

// PromptTokens is vLLM's own split of the prompt tokens.
var PromptTokens = passedOn.perEngine(Counter, "prompt_tokens_total",
	"Prompt tokens by where their KV came from: local_compute, local_cache_hit or external_kv_transfer. From vllm:prompt_tokens_by_source.", "source")

var tokenSources = map[string]model.Series{
	"local_compute":        model.ComputedTokens,
	"local_cache_hit":      model.CachedTokens,
	"external_kv_transfer": model.ExternalTokens,
}

// OneTokenRequests is how much an engine has worked as prefill.
var OneTokenRequests = passedOn.perEngine(Counter, "one_token_requests_total",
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
			all = append(all, copied{passedOn.perEngine(Type(row.Shape), row.Export, row.Help+" From "+origin+"."), row.Series})
		}
	}
	return all
}()

// vllm passes on the series that the engine has, and no others.
func (out sink) vllm(engine, pool string, scrape model.Metrics) {
	for source, series := range tokenSources {
		if tokens, present := scrape.Counters[series]; present {
			out.value(PromptTokens, tokens, engine, pool, source)
		}
	}
	if buckets := scrape.Histograms[model.MaxTokens].Buckets; len(buckets) > 0 && buckets[0].Bound == 1 {
		out.value(OneTokenRequests, buckets[0].Count, engine, pool)
	}
	for _, c := range copies {
		if value, present := scrape.Counters[c.series]; present {
			out.value(c.Metric, value, engine, pool)
		} else if value, present := scrape.Gauges[c.series]; present {
			out.value(c.Metric, value, engine, pool)
		} else if histogram, present := scrape.Histograms[c.series]; present {
			out.histogram(c.Metric, histogram, engine, pool)
		}
	}
}
