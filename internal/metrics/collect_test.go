package metrics

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite testdata/scrape.prom")

// status has an engine with every series, each of its own value, an old engine
// with few, one that is down with stale values, and the finding of one that has left.
func status() *model.Status {
	at := time.UnixMilli(1_800_000_000_500)
	histogram := func(n float64) model.Histogram {
		return model.Histogram{Buckets: []model.Bucket{{Bound: 1, Count: n}}, Count: n + 1, Sum: 10 * n}
	}
	full := model.Metrics{
		Counters: map[model.Series]float64{
			model.ComputedTokens: 1, model.CachedTokens: 2, model.ExternalTokens: 3, model.PromptTokens: 6, model.PromisedTokens: 7, model.PeerTokens: 8,
			model.OffloadLoadBytes: 9, model.ErroredRequests: 10, model.FailedTransfers: 11, model.FailedNotifications: 12, model.ExpiredRequests: 0,
		},
		Gauges: map[model.Series]float64{
			model.RunningRequests: 21, model.WaitingRequests: 22, model.DeferredRequests: 23, model.CacheUsage: 0.24, model.CacheTokens: 25, model.StartTime: 26,
		},
		Histograms: map[model.Series]model.Histogram{
			model.MaxTokens: histogram(31), model.FirstTokenSeconds: histogram(33), model.PromptSizes: histogram(35), model.ComputedSizes: histogram(37),
			model.TransferBytes: histogram(41), model.TransferSeconds: histogram(43), model.PostSeconds: histogram(45), model.TransferDescriptors: histogram(47),
		},
	}
	few := model.Metrics{Counters: map[model.Series]float64{model.PromptTokens: 50}}
	engine := func(name, version string, metrics model.Metrics, failure *model.Failure) model.Engine {
		return model.Engine{
			Identity: model.Identity{Name: name, Pool: "p", Version: version}, Model: "qwen",
			Metrics: model.Reading[model.Metrics]{Value: metrics, Time: at, Failure: failure},
		}
	}
	old := engine("old", "0.11.0", few, nil)
	old.State = model.Reading[[]model.RankState]{Time: at, Value: []model.RankState{
		{Rank: "0", HeldCount: 60, Overdue: 61, Details: &model.ConnectorDetails{
			EngineID: "id", CompatHash: "hash", Kind: model.ConnectorPush, KVRole: "kv_both", Lease: 30 * time.Second, BlockSize: 16, Layout: "HND",
			ToProcess: new(62), PeerCount: new(63), Handshakes: new(64), Receiving: new(65), Sending: new(66),
		}},
		{Rank: "1"},
	}}
	logging := engine("full", "0.30.0", full, nil)
	logging.Log.Time = at
	logging.Pod = &model.Pod{Namespace: "llm", Name: "decode-0", Container: "vllm", Workload: "LeaderWorkerSet/decode", Group: "llm/decode-0"}
	logging.Metrics.Value.Rank, old.Job = "3", "42"
	logging.Policy = model.Policy{Thresholds: model.DefaultThresholds(), Mutes: []model.Mute{{Cause: catalogue.ParamsNotIssued}}}
	logging.Links = model.Links{GPUs: []model.GPU{{UUID: "GPU-0"}}, Ports: []model.RDMAPort{{Device: "mlx5_0", Port: 1}}, Tied: true}
	rank := model.Trace{
		Durations: histogram(81), Descriptors: histogram(83), Transports: map[model.Transport]uint64{model.TransportRDMA: 85}, Dropped: map[string]uint64{"table_full": 86},
		Unknown: []string{"an overload"}, Errors: map[string]uint64{"remote_disconnect": 87}, Handshakes: 88, FailedHandshakes: 1, HandshakeTime: time.Second,
	}
	logging.Trace = model.Reading[[]model.Trace]{Time: at, Value: []model.Trace{rank, rank}}
	return &model.Status{
		ConfigFitted: []bool{true, false},
		Time:         at, Node: model.Node{
			Sources: map[string]*model.Failure{model.SourceDiscovery: nil},
			GPUs:    model.Reading[[]model.GPU]{Time: at, Value: someGPUs()},
			Ports: model.Reading[[]model.RDMAPort]{Time: at, Value: []model.RDMAPort{{
				Device: "mlx5_0", Port: 1, State: model.RDMAActive, Rate: 111, Traffic: model.Traffic{TransmitBytes: new(uint64(112)), ReceiveBytes: new(uint64(113))},
				Counters: map[string]uint64{"link_downed": 255}, Saturated: []string{"link_downed"}, Unreadable: []string{"symbol_error"},
			}}},
		},
		Engines: []model.Assessment{
			{
				Engine: logging, Role: model.RoleDecode, Intake: model.Intake{Owed: true, Ever: true}, Legs: &model.LegsReport{Waiting: 129, Busy: true},
				Receipts: &model.Receipts{
					Received: 121, Failed: 122, Waiting: 123, Long: 124, ReceivedTokens: 125, ComputedTokens: 126, Dry: true, DrySince: at.Add(-127 * time.Second), DryLong: 128,
				},
				Flows: []model.PeerFlow{{Peer: "peer", Flow: model.Flow{
					Operation: model.Read, Transfers: 91, Bytes: 92, Descriptors: 93, Merged: 94, Time: 95 * time.Second, Failures: 96, Open: 97, OldestOpen: 98 * time.Second,
				}}},
				Route:       &model.Route{Path: model.PathRDMA, Carried: map[model.Path]float64{model.PathRDMA: 1.01}, Speed: 102, LinkRate: 103},
				TCP:         model.TCPBytes{Scope: "workers", Sent: 104, Received: 105},
				SideChannel: &model.SideChannel{Port: 5600, Listening: true},
				Compat: model.Compat{
					Version: "0.30.0", Model: "/models/qwen", DType: "bfloat16", CacheDType: "fp8", AttentionBackend: "FLASH_ATTN", HybridCache: "off",
					Speculation: "mtp", Mode: model.ConnectorPull, Revision: "main", BlockSize: 64, Layout: "NHD", TensorParallel: 8,
				},
				Log: model.LogTotals{
					Failures: map[model.LogFailure]float64{{Kind: model.HandshakeFailed, Cause: catalogue.CompatHashMismatch, Peer: "peer"}: 71},
					Skipped:  model.LogSkips{BacklogBytes: 72, LongLines: 73, Truncations: 74, Evicted: 75},
					Facts:    model.LogFacts{EngineIDs: []string{"logged-id"}, CompatHash: "logged-hash"},
				},
				Verdicts: []model.Verdict{{Kind: model.TransferStopped, Judgement: model.Healthy}, {Kind: model.TransferFailed, Judgement: model.Blind}},
			},
			{
				Engine: old, Role: model.RolePrefill, Holdings: []model.Holding{{OldestAge: 67 * time.Second, Renewed: 68}, {}},
				Offers: &model.Offers{
					Offered: 131, Failed: 132, Expired: new(133.0), Held: new(134.0), Latest: []time.Time{at.Add(-135 * time.Second), at.Add(-136 * time.Second)}, ComputedTokens: 137, Seconds: 138,
				},
			},
			{Engine: engine("down", "", full, model.Failf(model.ReasonTimeout, "free text")), Role: model.RoleUnknown},
		},
		Findings: []model.Finding{{Engine: "left", Pool: "p", Kind: model.TransferStopped, Cause: model.Undetermined, Severity: model.Critical}},
	}
}

func scrape(t *testing.T, status *model.Status) string {
	t.Helper()
	return gather(t, Collector{Status: func() *model.Status { return status }, ConfigLoaded: func() bool { return true }, Now: func() time.Time { return status.Time }})
}

func gather(t *testing.T, gatherer prometheus.Gatherer) string {
	t.Helper()
	families, err := prometheus.Gatherers{gatherer}.Gather() // which checks them as a Registry does
	if err != nil {
		t.Fatal(err)
	}
	var text bytes.Buffer
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			t.Fatal(err)
		}
	}
	return text.String()
}

// samples leaves out the help texts, and the labels that change with each build.
func samples(page string) string {
	var kept strings.Builder
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, "# HELP") && !strings.Contains(line, BuildInfo.Name) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func TestScrape(t *testing.T) {
	const golden = "testdata/scrape.prom"
	got := samples(scrape(t, status()))
	if *update {
		if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
		t.Errorf("differs from %s, which -update rewrites (error %v; -want +got):\n%s", golden, err, diff)
	}
}

func TestScrapeBeforeTheFirstRound(t *testing.T) {
	const want = "# TYPE kvscope_config_last_reload_successful gauge\nkvscope_config_last_reload_successful 1\n"
	if got := samples(scrape(t, nil)); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func TestPromtoolAcceptsEveryMetric(t *testing.T) {
	// With every row of the table, so that a new one needs no value above.
	all := status()
	all.Costs = map[string]model.Cost{model.SourceRDMA: {Duration: time.Millisecond, Success: true}}
	all.Engines[1].Engine.State.Value[1].Queues = fullQueues()
	full := all.Engines[0].Engine.Metrics.Value
	for _, row := range model.SeriesTable {
		switch row.Shape {
		case model.CounterShape:
			full.Counters[row.Series] = 1
		case model.GaugeShape:
			full.Gauges[row.Series] = 1
		case model.HistogramShape:
			full.Histograms[row.Series] = full.Histograms[model.PromptSizes]
		}
	}
	lint(t, scrape(t, all), slices.DeleteFunc(All(), func(m *Metric) bool { return slices.Contains(canary.Metrics, m) }))
}

func lint(t *testing.T, page string, declared []*Metric) {
	t.Helper()
	for _, metric := range declared {
		if !strings.Contains(page, "# TYPE "+metric.Name+" "+string(metric.Type)) {
			t.Errorf("%s is declared, but not exported as a %s", metric, metric.Type)
		}
	}
	promtool := exec.Command(testenv.Program(t, "promtool"), "check", "metrics")
	promtool.Stdin = strings.NewReader(page)
	if output, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}
