package detect_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

var steady = simulate.Workload{Rate: 2, MinTokens: 300, MaxTokens: 3000, Generation: 2 * time.Second}

// warm returns a rig that has seen five healthy minutes.
func warm(deployment simulate.Deployment, workload simulate.Workload) *rig {
	r := newRig(1, deployment, workload)
	r.run(5 * time.Minute)
	return r
}

func wantEvidence(t *testing.T, finding *model.Finding, parts ...string) {
	t.Helper()
	wantIDsMarked(t, finding)
	for _, part := range parts {
		if !strings.Contains(strings.Join(finding.Evidence, "\n"), part) {
			t.Errorf("the evidence lacks %q: %q", part, finding.Evidence)
		}
	}
}

func TestFindingsClearJustUnderTheirThreshold(t *testing.T) {
	for fault, share := range map[simulate.Fault]float64{simulate.TransferFails: 0.04, simulate.RequestDropped: 0.15, simulate.PrefillBypassed: 0.07} {
		load := steady
		load.Rate = 20
		r := newRig(1, simulate.Deployment{}, load).withSettings(true)
		r.showPrefill = true
		r.run(5 * time.Minute)
		r.SetFault(fault, 0.5)
		r.run(5 * time.Minute)
		if len(r.status.Findings) == 0 {
			t.Fatalf("fault %d raised nothing", fault)
		}
		r.SetFault(fault, share)
		r.run(15 * time.Minute)
		r.want(t)
	}
}

func TestFailedTransfers(t *testing.T) {
	for name, test := range map[string]struct {
		deployment simulate.Deployment
		share      float64
		want       []string
	}{
		"all, and requests fail":  {simulate.Deployment{Ranks: 8}, 1, []string{"decode transfer_failed/undetermined critical"}},
		"all, and are recomputed": {simulate.Deployment{Recompute: true}, 1, []string{"decode transfer_failed/undetermined critical"}},
		"all, in push mode":       {simulate.Deployment{Push: true, Ranks: 2}, 1, []string{"decode transfer_failed/undetermined critical"}},
		"a fifth":                 {simulate.Deployment{Ranks: 4, Recompute: true}, 0.2, []string{"decode transfer_failed/undetermined warning"}},
		"one in 200, on 8 ranks":  {simulate.Deployment{Ranks: 8}, 0.005, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := warm(test.deployment, steady)
			r.SetFault(simulate.TransferFails, test.share)
			r.run(10 * time.Minute)
			r.want(t, test.want...)
			r.SetFault(simulate.None, 0)
			r.run(5 * time.Minute)
			r.want(t)
			r.wantRaised(t, len(test.want))
		})
	}
}

func TestStrandedBlocks(t *testing.T) {
	// At the highest rate they fill the cache.
	for rate, severity := range map[float64]string{0.1: "warning", 2: "warning", 1000: "critical"} {
		stranded := "prefill blocks_stranded/undetermined " + severity
		load := steady
		load.Rate, load.CancelShare = rate, 0.03
		r := newRig(1, simulate.Deployment{Ranks: 4}, load)
		r.showPrefill, r.prefillAlone = true, true
		r.run(2 * time.Minute)
		enough := time.Duration(max(50, 30+40/rate)) * time.Second

		// Cancelled requests go on expiring after the traffic has ended.
		r.Workload.Rate = 0
		r.run(time.Minute)
		r.want(t)

		r.Workload = load
		r.SetFault(simulate.RequestDropped, 1)
		r.run(enough)
		r.want(t, stranded)

		// After a pause nothing expires for a lease, which proves nothing.
		r.Workload.Rate = 0
		r.run(time.Hour)
		r.Workload = load
		r.run(enough)
		r.want(t, stranded)

		r.SetFault(simulate.None, 0)
		r.run(4 * enough)
		r.want(t)
		r.wantRaised(t, 1)
	}
}

func TestWhoIsOwedKVAndWhoCanBeJudged(t *testing.T) {
	withConnector := func(kind model.ConnectorKind) *model.Settings {
		return &model.Settings{ConnectorsKnown: true, Role: model.RoleDecode, Connectors: []model.Connector{{Name: "SomeConnector", Kind: kind}}}
	}
	withoutNIXL := func(m *model.Metrics) {
		m.NIXL = false
		for _, series := range []model.Series{model.TransferBytes, model.TransferSeconds} {
			delete(m.Histograms, series)
		}
	}
	for name, test := range map[string]struct {
		role     model.Role
		settings *model.Settings
		edit     func(*model.Metrics)
		want     model.Judgement
		missing  string
	}{
		"no connector":                   {edit: withoutNIXL, want: model.Healthy},
		"declared aggregated":            {role: model.RoleAggregated, want: model.Healthy},
		"only a cache":                   {settings: &model.Settings{ConnectorsKnown: true, Connectors: []model.Connector{{Kind: model.ConnectorCache}}}, edit: withoutNIXL, want: model.Healthy},
		"decode, only a cache":           {settings: withConnector(model.ConnectorCache), edit: withoutNIXL, missing: "through a cache"},
		"the Rust front end, undeclared": {edit: func(m *model.Metrics) { delete(m.Gauges, model.StartTime) }, missing: "Rust front end"},
		"decode, no connector":           {role: model.RoleDecode, edit: withoutNIXL, want: model.Faulty},
		"connector replaced":             {settings: withConnector(model.ConnectorPull), edit: withoutNIXL, want: model.Faulty},
		"unknown connector":              {settings: withConnector(model.ConnectorUnknown), edit: withoutNIXL, missing: "SomeConnector"},
		"undeclared, under Ray":          {edit: func(m *model.Metrics) { withoutNIXL(m); m.Lazy = true }, missing: "declare the engine's role"},
		"declared, under Ray": {role: model.RoleDecode, want: model.Faulty, edit: func(m *model.Metrics) {
			withoutNIXL(m)
			m.Lazy, m.Counters = true, map[model.Series]float64{model.PromptTokens: m.Counters[model.PromptTokens], model.ComputedTokens: m.Counters[model.ComputedTokens]}
		}},
		"a renamed histogram": {edit: func(m *model.Metrics) { delete(m.Histograms, model.PromptSizes) }, missing: "vllm:request_prompt_tokens"},
		"no buckets": {missing: "vllm:request_prompt_tokens", edit: func(m *model.Metrics) {
			m.Histograms[model.PromptSizes] = model.Histogram{Count: m.Histograms[model.PromptSizes].Count}
		}},
		"a renamed, spare counter": {edit: func(m *model.Metrics) { delete(m.Counters, model.ExternalTokens) }, want: model.Faulty},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(1, simulate.Deployment{}, steady)
			r.decode.Role, r.decode.Settings, r.edit = test.role, test.settings, test.edit
			r.SetFault(simulate.PrefillBypassed, 1)
			r.run(time.Minute)
			verdicts := r.status.Engines[0].Verdicts
			got := verdicts[slices.IndexFunc(verdicts, func(v model.Verdict) bool { return v.Kind == model.TransferStopped })]
			if got.Judgement != test.want || !strings.Contains(got.Missing, test.missing) {
				t.Errorf("got %+v, want judgement %d that misses %q", got, test.want, test.missing)
			}
		})
	}
}

func TestRolesFromBehaviour(t *testing.T) {
	for _, push := range []bool{false, true} {
		load := steady
		load.Rate, load.HealthEvery = 0.1, time.Second
		r := newRig(1, simulate.Deployment{Push: push}, load)
		r.showPrefill = true
		roles := func() []model.Role { return []model.Role{r.status.Engines[0].Role, r.status.Engines[1].Role} }
		r.look()
		if !slices.Equal(roles(), []model.Role{model.RoleUnknown, model.RoleUnknown}) {
			t.Errorf("push %t: before any traffic the roles are %v", push, roles())
		}
		r.run(5 * time.Minute)
		if !slices.Equal(roles(), []model.Role{model.RoleDecode, model.RolePrefill}) {
			t.Errorf("push %t: the roles are %v", push, roles())
		}
	}
}

func TestDecodeWithAsManyHealthChecksAsPromptsIsNeverTakenForAPrefill(t *testing.T) {
	for _, push := range []bool{false, true} {
		load := steady
		load.Rate, load.HealthEvery, load.ShortShare, load.SkipBelow = 0.6, 2*time.Second, 0.6, 256
		r := warm(simulate.Deployment{Push: push}, load)
		for range time.Hour / interval {
			if r.run(interval); r.status.Engines[0].Role != model.RoleDecode {
				t.Fatalf("push %t: at %s its role is %s", push, r.Now().Sub(epoch), r.status.Engines[0].Role)
			}
		}
	}
}

func TestSeriesThatVanishesIsNotZero(t *testing.T) {
	r := warm(simulate.Deployment{}, steady)
	r.edit = func(m *model.Metrics) { delete(m.Counters, model.ExternalTokens) }
	r.run(10 * time.Minute)
	if got := r.status.Engines[0]; got.Intake.Confirmed || !strings.Contains(got.Verdict(model.TransferStopped).Missing, "external_kv_transfer") {
		t.Errorf("without the series the engine stands as %+v, %+v", got.Intake, got.Verdicts)
	}
	r.edit = nil
	r.run(time.Minute)
	if !r.status.Engines[0].Intake.Confirmed {
		t.Error("with the series back the engine is not confirmed")
	}
	r.wantRaised(t, 0)
}

func TestReadingIsCountedOnce(t *testing.T) {
	r := newRig(1, simulate.Deployment{}, simulate.Workload{Rate: 1, MinTokens: 1000, MaxTokens: 2000, DirectShare: 1})
	r.run(interval)
	for range 100 {
		r.look()
	}
	if r.Decode.PromptSizes.Count == 0 {
		t.Fatal("the seed gives no request to count")
	}
	r.wantRaised(t, 0)
}

// FuzzNonsenseNumbers feeds pages whose numbers do not fit together.
func FuzzNonsenseNumbers(f *testing.F) {
	for seed := range uint64(200) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		d := newDice(seed)
		r := d.scenario(seed)
		r.Workload.Rate = 5
		odd := func(value float64) float64 {
			return pick(d, value, value, value, value, value, value, 0, 1, value/2, value+0.5, math.Exp2(62))
		}
		r.edit = func(m *model.Metrics) {
			for _, values := range []map[model.Series]float64{m.Counters, m.Gauges} {
				for _, series := range slices.Sorted(maps.Keys(values)) {
					values[series] = odd(values[series])
				}
			}
			for _, series := range slices.Sorted(maps.Keys(m.Histograms)) {
				h := m.Histograms[series]
				h.Sum, h.Buckets = odd(h.Sum), h.Buckets[:pick(d, len(h.Buckets), len(h.Buckets), 1, 0)]
				m.Histograms[series] = h
			}
		}
		edit := r.edit
		for range 30 {
			r.edit = pick(d, edit, nil)
			r.SetFault(simulate.Fault(d.IntN(6)), d.Float64())
			r.run(3 * interval)
			for _, finding := range r.status.Findings {
				if text := strings.Join(finding.Evidence, " "); strings.Contains(text, "NaN") || strings.Contains(text, "Inf") {
					t.Fatalf("the evidence reads %q", text)
				}
			}
		}
	})
}

func TestAConnectorWithoutSeriesOfItsOwnIsJudged(t *testing.T) {
	r := newRig(1, simulate.Deployment{Push: true}, simulate.Workload{Rate: 2, MinTokens: 1000, MaxTokens: 2000, Generation: time.Second})
	r.decode.Settings = &model.Settings{Role: model.RoleDecode, ConnectorsKnown: true, Connectors: []model.Connector{{Kind: model.ConnectorWritten, Transport: "Acme"}}}
	r.edit = func(m *model.Metrics) {
		m.NIXL = false
		delete(m.Counters, model.FailedTransfers)
		delete(m.Histograms, model.TransferBytes)
		delete(m.Histograms, model.TransferSeconds)
	}
	r.run(time.Minute)
	for _, kind := range []model.Kind{model.TransferStopped, model.TransferFailed} {
		if got := r.status.Engines[0].Verdict(kind); got.Judgement != model.Healthy {
			t.Errorf("got %+v", got)
		}
	}
	r.SetFault(simulate.ParamsNotForwarded, 1)
	r.run(time.Minute)
	if r.active(model.TransferStopped) == nil {
		t.Error("its stop was not found")
	}
}
