package scraper

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/common/expfmt"
	prommodel "github.com/prometheus/common/model"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/vllm"
	"github.com/kvscope/kvscope/internal/model"
)

type (
	numbers    = map[model.Series]float64
	histograms = map[model.Series]model.Histogram
)

// excerpt returns part of a page that a real vLLM served.
func excerpt(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// lines writes a page, with ' for ".
func lines(each ...string) string {
	return strings.ReplaceAll(strings.Join(each, "\n"), "'", `"`) + "\n"
}

// numbered repeats a line, with its number in it.
func numbered(format string, count int) string {
	var page strings.Builder
	for i := range count {
		page.WriteString(lines(fmt.Sprintf(format, i)))
	}
	return page.String()
}

func buckets(boundsAndCounts ...float64) (all []model.Bucket) {
	for i := 0; i < len(boundsAndCounts); i += 2 {
		all = append(all, model.Bucket{Bound: boundsAndCounts[i], Count: boundsAndCounts[i+1]})
	}
	return all
}

// checkExcerpt wants the lines that were of use to parse to the same page as the whole text.
func checkExcerpt(t *testing.T, text string) {
	t.Helper()
	var used bytes.Buffer
	whole, err := (&parser{excerpt: &used}).parse(strings.NewReader(text))
	if err != nil {
		return
	}
	again, err := Parse(&used)
	if diff := cmp.Diff(whole, again); err != nil || diff != "" {
		t.Errorf("its excerpt gives %v (-whole +excerpt):\n%s", err, diff)
	}
}

func checkPage(t *testing.T, text string, want model.Page) {
	t.Helper()
	checkExcerpt(t, text)
	got, err := Parse(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	for i := range want {
		want[i].Adapter = vllm.Name
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("page (-want +got):\n%s", diff)
	}
}

func TestParseRealPages(t *testing.T) {
	for file, want := range map[string]model.Metrics{
		"current.prom": {
			Counters: numbers{
				model.PromptTokens: 21043, model.ComputedTokens: 0, model.CachedTokens: 0, model.ExternalTokens: 21043,
				model.PromisedTokens: 21043, model.QueriedTokens: 21043, model.LocalHitTokens: 0, model.ErroredRequests: 0,
				model.FailedTransfers: 0, model.FailedNotifications: 0, model.ExpiredRequests: 0,
			},
			Gauges: numbers{
				model.RunningRequests: 0, model.WaitingRequests: 0, model.DeferredRequests: 0, model.CacheUsage: 0,
				model.BlockTokens: 16, model.CacheTokens: 65536, model.StartTime: 1798189077.19,
			},
			Histograms: histograms{
				model.PromptSizes: {Count: 124, Sum: 21043, Buckets: buckets(
					1, 0, 2, 0, 5, 0, 10, 0, 20, 0, 50, 4, 100, 30, 200, 77, 500, 124, 1000, 124, 2000, 124)},
				model.TransferBytes: {Count: 124, Sum: 22446080, Buckets: buckets(
					1<<11, 0, 1<<13, 0, 1<<15, 0, 1<<17, 42, 1<<19, 124, 1<<21, 124,
					1<<23, 124, 1<<25, 124, 1<<27, 124, 1<<29, 124, 1<<31, 124, 1<<33, 124)},
			},
		},
		"v0.11.prom": {
			Counters: numbers{
				model.PromptTokens: 17775, model.PromisedTokens: 17775, model.QueriedTokens: 35550, model.LocalHitTokens: 0,
				model.FailedTransfers: 0, model.FailedNotifications: 0,
			},
			Gauges: numbers{
				model.RunningRequests: 0, model.WaitingRequests: 0, model.CacheUsage: 0,
				model.BlockTokens: 16, model.CacheTokens: 65536, model.StartTime: 1798188206.3,
			},
			Histograms: histograms{model.TransferBytes: {Count: 108, Sum: 18972672}},
		},
		"offload.prom": {
			Cache: true,
			Counters: numbers{
				model.ComputedTokens: 5795, model.CachedTokens: 15152, model.ExternalTokens: 14720,
				model.OffloadLoadBytes: 15073280, model.FailedTransfers: 0,
			},
		},
	} {
		want.Model, want.Rank, want.NIXL = "tiny", "0", true
		text := excerpt(t, file)
		for form, text := range map[string]string{
			"as served":    text,
			"BOM and CRLF": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
			"OpenMetrics":  text + "# EOF",
			"twice":        text + text,
		} {
			t.Run(file+"/"+form, func(t *testing.T) { checkPage(t, text, model.Page{want}) })
		}
	}
}

func TestParseDialects(t *testing.T) {
	prompts := func(n float64) numbers { return numbers{model.PromptTokens: n} }
	for _, tc := range []struct {
		name, text string
		want       model.Page
	}{
		{"data-parallel ranks in numeric order", lines(
			`vllm:prompt_tokens_total{engine='10'} 3`,
			`vllm:prompt_tokens_total{engine='2'} 5`,
		), model.Page{{Rank: "2", Counters: prompts(5)}, {Rank: "10", Counters: prompts(3)}}},

		{"Ray with _total, without, both ways, and absent", lines(
			`process_start_time_seconds 1.7e9`,
			`ray_node_cpu_utilization{ip='10.0.0.1'} 3`,
			`ray_vllm_prompt_tokens_total{ReplicaId='a',WorkerId='w1',engine='0'} 1`,
			`ray_vllm_prompt_tokens{ReplicaId='b',WorkerId='w2',engine='0'} 2`,
			`ray_vllm_prompt_tokens{ReplicaId='c',WorkerId='w3',engine='0'} 3`,
			`ray_vllm_prompt_tokens_total{ReplicaId='c',WorkerId='w3',engine='0'} 3`,
			`ray_vllm_num_requests_running{ReplicaId='d',WorkerId='w4',engine='0'} 4`,
		), model.Page{
			{Replica: "a", Rank: "0", Lazy: true, Counters: prompts(1)},
			{Replica: "b", Rank: "0", Lazy: true, Counters: prompts(2)},
			{Replica: "c", Rank: "0", Lazy: true, Counters: prompts(3)},
			{Replica: "d", Rank: "0", Lazy: true, Gauges: numbers{model.RunningRequests: 4}},
		}},
		{"Ray before ReplicaId", lines(`ray_vllm:prompt_tokens_total{WorkerId='w1'} 1`),
			model.Page{{Replica: "w1", Rank: "0", Lazy: true, Counters: prompts(1)}}},

		{"Dynamo", lines(
			`dynamo_component_requests_total{dynamo_component='backend',model='other'} 99`,
			`vllm:prompt_tokens_total{dynamo_component='backend',dynamo_namespace='d',engine='0',model_name='qwen'} 7`,
		), model.Page{{Model: "qwen", Rank: "0", Counters: prompts(7)}}},
		{"a new label splits a series", lines(
			`vllm:prompt_tokens_total{tenant='a'} 1`,
			`vllm:prompt_tokens_total{tenant='b'} 2 1798189077000`,
		), model.Page{{Rank: "0", Counters: prompts(3)}}},
		{"offload twins are not summed", lines(
			`vllm:kv_offload_total_bytes_total{transfer_type='CPU_to_GPU'} 8`,
			`vllm:kv_offload_load_bytes_total 8`,
		), model.Page{{Rank: "0", Cache: true, Counters: numbers{model.OffloadLoadBytes: 8}}}},
		{"LMCache", lines(`lmcache:num_hit_tokens_total 1`, `vllm:prompt_tokens_total 1`),
			model.Page{{Rank: "0", Cache: true, Counters: prompts(1)}}},
		{"renamed series are absent, but still show the connector", lines(
			`vllm:prompt_tokens_by_source_total{source='remote'} 5`,
			`vllm:nixl_moved_bytes_count 5`,
		), model.Page{{Rank: "0", NIXL: true}}},
		{"cache settings that are None", lines(`vllm:cache_config_info{block_size='16',num_gpu_blocks='None'} 1`),
			model.Page{{Rank: "0", Gauges: numbers{model.BlockTokens: 16}}}},
		{"unused lines may be broken or long", lines(`vllm:other{`, strings.Repeat("x", 3*maxLineBytes), `vllm:prompt_tokens_total 1`),
			model.Page{{Rank: "0", Counters: prompts(1)}}},
		{"escape codes stay out of labels", lines("vllm:prompt_tokens_total{model_name='a\x1b[2J'} 1"),
			model.Page{{Model: "a\ufffd[2J", Rank: "0", Counters: prompts(1)}}},
	} {
		t.Run(tc.name, func(t *testing.T) { checkPage(t, tc.text, tc.want) })
	}
}

func TestUnusableSeriesAreAbsent(t *testing.T) {
	const sizes = "vllm:request_prompt_tokens"
	totals := lines(sizes+"_count 5", sizes+"_sum 50")
	for name, text := range map[string]string{
		"NaN":                lines("vllm:prompt_tokens_total NaN"),
		"infinite":           lines("vllm:prompt_tokens_total +Inf"),
		"negative":           lines("vllm:prompt_tokens_total -1"),
		"beyond any count":   lines("vllm:prompt_tokens_total 1e300"),
		"one part of a sum":  lines("vllm:prompt_tokens_total{a='1'} 1", "vllm:prompt_tokens_total{a='2'} NaN"),
		"start time":         lines("process_start_time_seconds NaN"),
		"no count":           lines(sizes+"_bucket{le='1'} 1", sizes+"_sum 1"),
		"no sum":             lines(sizes + "_count 1"),
		"NaN bucket":         totals + lines(sizes+"_bucket{le='1'} NaN"),
		"no bound":           totals + lines(sizes+"_bucket 1"),
		"bound of -Inf":      totals + lines(sizes+"_bucket{le='-Inf'} 1"),
		"bucket above count": totals + lines(sizes+"_bucket{le='1'} 6"),
		"falling buckets":    totals + lines(sizes+"_bucket{le='1'} 3", sizes+"_bucket{le='2'} 2"),
		"too many buckets":   totals + numbered(sizes+"_bucket{le='%d'} 1", maxBuckets+1),
	} {
		t.Run(name, func(t *testing.T) {
			checkPage(t, text+"vllm:num_requests_running 2\n", model.Page{{Rank: "0", Gauges: numbers{model.RunningRequests: 2}}})
		})
	}
}

func checkFailure(t *testing.T, got *model.Failure, reason model.Reason, detail string) {
	t.Helper()
	if got == nil || got.Reason != reason || !strings.Contains(got.Detail, detail) {
		t.Errorf("got %#v, want reason %q with %q", got, reason, detail)
	}
}

func TestParseRefuses(t *testing.T) {
	for _, tc := range []struct {
		name, text string
		reason     model.Reason
		detail     string
	}{
		{"cut in a number", "vllm:num_requests_running 1\nvllm:prompt_tokens_total 21", model.ReasonTruncated, "middle of a line"},
		{"no number", lines("vllm:prompt_tokens_total many"), model.ReasonMalformed, `"prompt_tokens_total many"`},
		{"open label", lines("vllm:prompt_tokens_total{engine='0 1"), model.ReasonMalformed, "not Prometheus text"},
		{"two models as one engine", numbered("vllm:prompt_tokens_total{model_name='m%d'} 1", 2), model.ReasonMalformed, "several models"},
		{"too many engines", numbered("vllm:prompt_tokens_total{engine='%d'} 1", maxEngines+1), model.ReasonTooLarge, "513 engines"},
		{"long line", lines("vllm:prompt_tokens_total{a='" + strings.Repeat("x", maxLineBytes) + "'} 1"), model.ReasonTooLarge, "64 KiB"},
		{"too many series", numbered("vllm:prompt_tokens_total{a='%01024d'} 1", maxKeptBytes>>10), model.ReasonTooLarge, "16 MiB"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			_, err := Parse(strings.NewReader(tc.text))
			failure, _ := errors.AsType[*model.Failure](err)
			checkFailure(t, failure, tc.reason, tc.detail)
		})
	}
}

func FuzzParse(f *testing.F) {
	f.Add(excerpt(f, "offload.prom"))
	f.Add(lines(`ray_vllm_prompt_tokens{ReplicaId='a',engine='1',model_name='m'} 1`, `process_start_time_seconds 1`))
	f.Add(lines(`vllm:nixl_num_descriptors_bucket{le='10'} 1`, `vllm:nixl_num_descriptors_count 2`, `vllm:nixl_num_descriptors_sum 30`))
	f.Add(lines(`vllm:cache_config_info{block_size='16',num_gpu_blocks='9'} 1`))
	f.Fuzz(func(t *testing.T, text string) {
		checkExcerpt(t, text)
		page, err := Parse(strings.NewReader(text))
		if _, explained := errors.AsType[*model.Failure](err); explained == (len(page) > 0) {
			t.Fatalf("want engines or a failure, got %v and %v", page, err)
		}
		for _, m := range page {
			if !utf8.ValidString(m.Model + m.Rank + m.Replica) {
				t.Errorf("unfit for a label: %+v", m)
			}
			// Negative numbers, NaN and infinities all show when printed.
			printed := fmt.Sprintf("%f %f %f", values(m.Counters), values(m.Gauges), values(m.Histograms))
			if strings.ContainsAny(printed, "-NI") {
				t.Errorf("unusable number in %s", printed)
			}
		}
	})
}

func values[V any](bySeries map[model.Series]V) []V { return slices.Collect(maps.Values(bySeries)) }

// What is remembered of one page must never show in the next.
func FuzzParseAfterAnotherPage(f *testing.F) {
	const tokens, running = `vllm:prompt_tokens_total{engine='0',model_name='m'}`, `vllm:num_requests_running`
	before := lines(tokens+" 1", running+" 2")
	for _, value := range []string{" 7", " 1e+06", " -1", " NaN", " +Inf", " 7 1700000000", "\t7", "7", " 0x10", " 1_0", " 1e999", " 1e", " ", ""} {
		f.Add(before, lines(tokens+value))
		f.Add(before, lines(running+value, tokens+" 3", tokens+" 4"))
	}
	f.Add(lines(tokens+" x"), before)
	f.Add(before+tokens, before)
	f.Add(excerpt(f, "current.prom"), excerpt(f, "v0.11.prom"))
	f.Fuzz(func(t *testing.T, before, text string) {
		var remembering parser
		_, _ = remembering.parse(strings.NewReader(before))
		got, gotErr := remembering.parse(strings.NewReader(text))
		var fresh parser
		want, wantErr := fresh.parse(strings.NewReader(text))
		if diff := cmp.Diff(want, got); diff != "" || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
			t.Errorf("got %v, want %v\n%s", gotErr, wantErr, diff)
		}
		if len(remembering.known) > len(fresh.known) {
			t.Errorf("%d series are remembered of a page with %d", len(remembering.known), len(fresh.known))
		}
	})
}

// fullPage has the size and mix of one real engine's page: 55 kB, of which a quarter is read.
func fullPage() []byte {
	var page bytes.Buffer
	shapes := []model.Shape{model.CounterShape, model.GaugeShape, model.HistogramShape}
	suffixes := map[model.Shape][]string{model.CounterShape: {"_total", "_created"}, model.GaugeShape: {""}, model.HistogramShape: {"_count", "_sum", "_created"}}
	write := func(s spelling) {
		labels := `engine="0",model_name="tiny"`
		if s.label != "" {
			labels += fmt.Sprintf(",%s=%q", s.label, s.value)
		}
		for i := 0; s.Shape == model.HistogramShape && i < 16; i++ {
			fmt.Fprintf(&page, "vllm:%s_bucket{%s,le=\"%d.0\"} 124.0\n", s.family, labels, 1<<i)
		}
		for _, suffix := range suffixes[s.Shape] {
			fmt.Fprintf(&page, "vllm:%s%s{%s} 21043.0\n", s.family, suffix, labels)
		}
	}
	for _, s := range vocabularies[0].spellings {
		write(s)
	}
	for i := 0; page.Len() < 55_000; i++ {
		family := fmt.Sprintf("unused_family_%d", i)
		fmt.Fprintf(&page, "# HELP vllm:%[1]s What this family counts, in a sentence.\n# TYPE vllm:%[1]s untyped\n", family)
		write(spelling{Spelling: engine.Spelling{Shape: shapes[i%3]}, family: family})
	}
	return page.Bytes()
}

func BenchmarkParse(b *testing.B) {
	page, remembering := fullPage(), new(parser)
	for _, way := range []struct {
		name  string
		parse func(io.Reader) (any, error)
	}{
		{"kvscope", func(body io.Reader) (any, error) { return Parse(body) }},
		{"kvscope again", func(body io.Reader) (any, error) { return remembering.parse(body) }},
		{"expfmt unfiltered", func(body io.Reader) (any, error) {
			parser := expfmt.NewTextParser(prommodel.UTF8Validation)
			return parser.TextToMetricFamilies(body)
		}},
	} {
		b.Run(way.name, func(b *testing.B) {
			b.SetBytes(int64(len(page)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := way.parse(bytes.NewReader(page)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
