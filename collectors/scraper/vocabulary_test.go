package scraper

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
)

func TestAnotherEngineNeedsOnlyItsSeries(t *testing.T) {
	const waits = model.Series("waits")
	other := &engine.Adapter{Name: "other", Series: engine.Series{
		Prefixes: []string{"other:"},
		Spellings: []engine.Spelling{
			{Series: model.FailedTransfers, Shape: model.CounterShape, Text: "failures"},
			{Series: waits, Shape: model.HistogramShape, Text: `stage_seconds{stage="wait"}`},
		},
		Owner: func(label engine.Labels) (engine.Owner, bool) {
			return engine.Owner{Rank: label("dp")}, label("tp") == "0"
		},
	}}
	before := vocabularies
	t.Cleanup(func() { vocabularies = before })
	vocabularies = newVocabularies(append(slices.Clone(engines.All), other))

	got, err := Parse(strings.NewReader(lines(
		`other:failures_total{dp='1',tp='0'} 3`,
		`other:failures_total{dp='1',tp='1'} 3`,
		`other:prompt_tokens_total{dp='1',tp='0'} 40`, // only vLLM's adapter names this one
		`other:stage_seconds_bucket{dp='1',tp='0',stage='wait',le='1'} 2`,
		`other:stage_seconds_count{dp='1',tp='0',stage='wait'} 4`,
		`other:stage_seconds_sum{dp='1',tp='0',stage='wait'} 9`,
		`other:stage_seconds_bucket{dp='1',tp='0',stage='run',le='1'} 70`,
		`other:stage_seconds_count{dp='1',tp='0',stage='run'} 70`,
		`other:stage_seconds_sum{dp='1',tp='0',stage='run'} 7`,
	)))
	want := model.Page{{
		Adapter: "other", Rank: "1", Counters: numbers{model.FailedTransfers: 3},
		Histograms: histograms{waits: {Count: 4, Sum: 9, Buckets: buckets(1, 2)}},
	}}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
}

func TestSGLangsRanksCountEachRequestOnce(t *testing.T) {
	var text strings.Builder
	// Two data-parallel ranks of two schedulers each, as the second node of a server has them.
	for rank, requests := range []int{3, 3, 5, 5} {
		labels := fmt.Sprintf(`model_name="m",engine_type="prefill",dp_rank="%d",pp_rank="0",tp_rank="%d"`, 2+rank/2, 4+rank)
		fmt.Fprintf(&text, "sglang:max_total_num_tokens{%[1]s} 100\nsglang:token_usage{%[1]s} 0.%[2]d\n", labels, requests)
		fmt.Fprintf(&text, "sglang:num_running_reqs{%[1]s,priority=\"\"} %[2]d\nsglang:num_running_reqs{%[1]s,priority=\"1\"} %[2]d\n", labels, requests)
		fmt.Fprintf(&text, "sglang:kv_transfer_total_mb_count{%[1]s} %[2]d\nsglang:kv_transfer_total_mb_sum{%[1]s} %[2]d\n", labels, requests)
	}
	page, err := Parse(strings.NewReader(text.String()))
	if err != nil || len(page) != 1 {
		t.Fatalf("got %d engines and %v", len(page), err)
	}
	m := page[0]
	got := fmt.Sprint(m.Role, " ", m.Gauges[model.RunningRequests], m.Gauges[model.CacheTokens], m.Gauges[model.CacheUsage], m.Histograms[model.TransferBytes].Sum/(1<<20))
	if want := "prefill 8 200 0.4 16"; got != want {
		t.Errorf("role, running requests, cache size, cache usage and MiB moved are %s, want %s", got, want)
	}
}
