package detect_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/vllm"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

const interval = 5 * time.Second

var epoch = time.Date(2026, 12, 25, 8, 0, 0, 0, time.UTC)

// rig watches a simulated pair. By default it sees decode alone, by address
// only: no settings and no declared role.
type rig struct {
	*simulate.Pair
	judge *detect.Judge

	decode, prefill           model.Engine
	showPrefill, prefillAlone bool
	// hideDecode makes its scrapes fail; edit changes its page.
	hideDecode  bool
	edit        func(*model.Metrics)
	editPrefill func(*model.Engine)

	// booted gives its times a monotonic reading, if it is set. The wall clock is then wrong by skew.
	booted time.Time
	skew   time.Duration

	status *model.Status
	raised []model.Finding
}

func (r *rig) Now() time.Time {
	if r.booted.IsZero() {
		return r.Pair.Now()
	}
	return testenv.ClockSet(r.booted.Add(r.Pair.Now().Sub(epoch)), epoch.Sub(r.booted)+r.skew)
}

func newRig(seed uint64, deployment simulate.Deployment, workload simulate.Workload) *rig {
	engine := func(name string) model.Engine {
		return model.Engine{
			Identity: model.Identity{Name: name, Pool: "pool"},
			Model:    simulate.Model,
			Policy:   model.Policy{Thresholds: model.DefaultThresholds()},
		}
	}
	return &rig{Pair: simulate.NewPair(seed, epoch, deployment, workload), judge: detect.New(), decode: engine("decode"), prefill: engine("prefill")}
}

// withSettings shows the engines' arguments, as discovery would.
func (r *rig) withSettings(declareRoles bool) *rig {
	for engine, role := range map[*model.Engine]model.Role{&r.decode: model.RoleDecode, &r.prefill: model.RolePrefill} {
		settings := &model.Settings{ConnectorsKnown: true, TensorParallel: r.Decode.Ranks, PipelineParallel: 1, DataParallel: 1}
		settings.Connectors = []model.Connector{{Name: "NixlConnector", Kind: model.ConnectorPull}}
		if r.Decode.Push {
			settings.Connectors[0].Kind = model.ConnectorPush
		}
		if r.Decode.Offload {
			settings.Connectors = append(settings.Connectors, model.Connector{Name: "OffloadingConnector", Kind: model.ConnectorCache})
		}
		if r.Decode.OffloadFirst {
			slices.Reverse(settings.Connectors)
		}
		if declareRoles {
			settings.Role = role
		}
		engine.Settings = settings
	}
	return r
}

func (r *rig) engines() []model.Engine {
	r.decode.Metrics.Failure = model.Failf(model.ReasonUnreachable, "hidden by the test")
	if !r.hideDecode {
		r.decode.Metrics = model.Reading[model.Metrics]{Value: metricsOf(r.Decode), Time: r.Now()}
		if r.edit != nil {
			r.edit(&r.decode.Metrics.Value)
		}
	}
	if !r.showPrefill {
		return []model.Engine{r.decode}
	}
	r.prefill.Metrics = model.Reading[model.Metrics]{Value: metricsOf(r.Prefill), Time: r.Now()}
	if r.Prefill.Inspectable {
		r.prefill.State = model.Reading[[]model.RankState]{Value: r.ranks(), Time: r.Now()}
	}
	if r.editPrefill != nil {
		r.editPrefill(&r.prefill)
	}
	if r.prefillAlone {
		return []model.Engine{r.prefill}
	}
	return []model.Engine{r.decode, r.prefill}
}

// ranks is what the collector would read from prefill's workers.
func (r *rig) ranks() []model.RankState {
	details := &model.ConnectorDetails{EngineID: fmt.Sprint(r.Prefill.Started), Kind: model.ConnectorPull, ToProcess: new(r.Prefill.ReqsToProcess())}
	if r.Prefill.Release == simulate.Current {
		details.Lease = r.Prefill.EffectiveLease()
	}
	var held []model.HeldRequest
	for _, request := range r.ReqsToSend() {
		held = append(held, model.HeldRequest(request))
	}
	ranks := make([]model.RankState, min(2, r.Prefill.Ranks))
	for i := range ranks {
		ranks[i] = model.RankState{Rank: fmt.Sprint(i), Clock: r.Clock(), Held: held, HeldCount: len(held), Details: details}
	}
	return ranks
}

func (r *rig) look(others ...model.Engine) {
	var events []detect.Event
	r.status, events = r.judge.Next(model.Snapshot{Time: r.Now(), Engines: append(r.engines(), others...)})
	for _, event := range events {
		if event.Change == detect.Raised {
			r.raised = append(r.raised, event.Finding)
		}
	}
}

func (r *rig) run(duration time.Duration) {
	if r.status == nil {
		r.look()
	}
	for range duration / interval {
		r.Advance(interval)
		r.look()
	}
}

// restartKvscope forgets everything, as a new process would.
func (r *rig) restartKvscope() { r.judge, r.status = detect.New(), nil }

// active returns decode's finding of a kind, if it has one.
func (r *rig) active(kind model.Kind) *model.Finding {
	for _, finding := range r.status.Findings {
		if finding.Engine == r.decode.Name && finding.Kind == kind {
			return &finding
		}
	}
	return nil
}

// want checks the active findings, each as "engine kind/cause severity".
func (r *rig) want(t *testing.T, findings ...string) {
	t.Helper()
	var got []string
	for _, f := range r.status.Findings {
		got = append(got, fmt.Sprintf("%s %s/%s %s", f.Engine, f.Kind, f.Cause, f.Severity))
	}
	if diff := cmp.Diff(findings, got); diff != "" {
		t.Fatalf("findings at %s (-want +got):\n%s\n%+v", r.Now().Sub(epoch), diff, r.status.Findings)
	}
}

func (r *rig) wantRaised(t *testing.T, times int) {
	t.Helper()
	if len(r.raised) != times {
		t.Fatalf("%d findings were raised, want %d: %+v", len(r.raised), times, r.raised)
	}
}

// metricsOf skips writing and parsing a page, which would take most of a long
// simulation's time.
func metricsOf(e *simulate.Engine) model.Metrics {
	histogram := func(h *simulate.Histogram) model.Histogram {
		converted := model.Histogram{Count: h.Count, Sum: h.Sum, Buckets: make([]model.Bucket, len(h.Bounds))}
		var below float64
		for i, bound := range h.Bounds {
			below += h.Buckets[i]
			converted.Buckets[i] = model.Bucket{Bound: bound, Count: below}
		}
		return converted
	}
	m := model.Metrics{
		Model: simulate.Model, Rank: "0", NIXL: true, Cache: e.Offload,
		Counters: map[model.Series]float64{
			model.PromptTokens: e.PromptTokens, model.LocalHitTokens: e.PrefixHits,
			model.PromisedTokens: e.ExternalHits, model.FailedTransfers: e.FailedTransfers,
		},
		Gauges: map[model.Series]float64{
			model.RunningRequests: e.Running, model.WaitingRequests: e.Waiting, model.CacheUsage: e.CacheUsage(), model.StartTime: e.Started,
			model.BlockTokens: simulate.BlockTokens, model.CacheTokens: simulate.BlockTokens * simulate.CacheBlocks,
		},
		Histograms: map[model.Series]model.Histogram{
			model.FirstTokenSeconds: histogram(&e.FirstToken), model.PromptSizes: histogram(&e.PromptSizes), model.MaxTokens: histogram(&e.MaxTokens),
			model.TransferBytes: histogram(&e.TransferBytes), model.TransferSeconds: histogram(&e.TransferSeconds),
		},
	}
	if e.Offload {
		m.Counters[model.OffloadLoadBytes] = e.OffloadLoadBytes
	}
	if e.Release <= simulate.V014 {
		m.Counters[model.ErroredRequests], m.Histograms[model.ComputedSizes] = e.Errors, histogram(&e.ComputedSizes)
	}
	if e.Release <= simulate.V017 {
		m.Counters[model.ExpiredRequests], m.Counters[model.ComputedTokens] = e.Expired, e.LocalCompute
		m.Counters[model.CachedTokens], m.Counters[model.ExternalTokens] = e.LocalCacheHit, e.ExternalKVTransfer
	}
	if e.Release == simulate.Current {
		m.Gauges[model.DeferredRequests] = 0
	}
	return m
}

func TestRigSeesWhatTheCollectorWould(t *testing.T) {
	for release := simulate.Current; release <= simulate.V011; release++ {
		pair := simulate.NewPair(1, epoch, simulate.Deployment{Release: release, Ranks: 2, Offload: true},
			simulate.Workload{Rate: 20, MinTokens: 50, MaxTokens: 100_000, DirectShare: 0.2, CancelShare: 0.1, CacheShare: 0.3, OffloadShare: 0.5})
		pair.SetFault(simulate.TransferFails, 0.1)
		pair.Advance(time.Minute)
		for _, engine := range []*simulate.Engine{pair.Prefill, pair.Decode} {
			page, err := vllm.Parse(bytes.NewReader(engine.Page()))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(page, model.Page{metricsOf(engine)}); diff != "" {
				t.Errorf("release %d (-parsed +rig):\n%s", release, diff)
			}
		}
	}
}
