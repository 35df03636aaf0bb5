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

func TestStopIsRaisedAndClearedOnEveryKindOfEngine(t *testing.T) {
	for name, deployment := range map[string]simulate.Deployment{
		"pull": {}, "push": {Push: true}, "8 ranks": {Ranks: 8},
		"0.17": {Release: simulate.V017}, "0.14": {Release: simulate.V014}, "0.11": {Release: simulate.V011, Ranks: 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := warm(deployment, steady)
			r.SetFault(simulate.ParamsNotIssued, 1)
			r.run(time.Minute)
			r.want(t, "decode transfer_stopped/undetermined critical")

			r.SetFault(simulate.None, 0)
			r.Workload.Rate = 0
			r.run(time.Hour)
			r.want(t, "decode transfer_stopped/undetermined critical")

			r.Workload = steady
			r.run(20 * time.Second)
			r.want(t)
			r.run(10 * time.Minute)
			r.wantRaised(t, 1)
		})
	}
}

func TestStopEvidenceHasTheNumbers(t *testing.T) {
	r := warm(simulate.Deployment{}, simulate.Workload{Rate: 1, MinTokens: 1024, MaxTokens: 1024})
	r.Workload.Rate = 0
	r.run(interval)
	r.Workload.Rate = 1
	r.SetFault(simulate.PrefillBypassed, 1)
	r.run(time.Minute)
	r.Workload.Rate = 0
	r.run(interval)
	if r.Harmed.Finished != 47 {
		t.Fatalf("the seed harms %d requests; the evidence below is for 47", r.Harmed.Finished)
	}
	wantEvidence(t, r.active(model.TransferStopped),
		"47 requests with prompts over 1,000 tokens got no KV from prefill since 2026-12-25 08:05:05 UTC.",
		"Decode computed 48,128 prompt tokens", "Before that, 100% of such prompts arrived")
}

func TestVisiblePrefillNamesTheCause(t *testing.T) {
	for fault, cause := range map[simulate.Fault]model.Cause{
		simulate.ParamsNotIssued: model.ParamsNotIssued, simulate.ParamsNotForwarded: model.ParamsNotForwarded, simulate.PrefillBypassed: model.PrefillBypassed,
	} {
		for kind, share := range map[model.Kind]float64{model.TransferStopped: 1, model.TransferPartial: 0.4} {
			for seed := range uint64(20) {
				load := steady
				load.Rate, load.CancelShare, load.HealthEvery = newDice(seed).between(0.5, 200), 0.02, 10*time.Second
				r := newRig(seed, simulate.Deployment{Ranks: 2, Push: seed%2 == 0}, load)
				r.showPrefill = true
				r.run(5 * time.Minute)
				r.SetFault(fault, share)
				for range 60 {
					r.run(interval)
					if f := r.active(kind); f != nil && f.Cause != cause && f.Cause != model.Undetermined {
						t.Fatalf("seed %d: %s has the cause %s, want %s: %q", seed, kind, f.Cause, cause, f.Evidence)
					}
				}
				if f := r.active(kind); f == nil || f.Cause != cause {
					t.Errorf("seed %d: want %s/%s, got %+v", seed, kind, cause, r.status.Findings)
				}
			}
		}
	}
}

func TestCancellationsAreNotTakenForTheCause(t *testing.T) {
	for fault, cause := range map[simulate.Fault]model.Cause{
		simulate.ParamsNotIssued: model.ParamsNotIssued, simulate.ParamsNotForwarded: model.ParamsNotForwarded, simulate.PrefillBypassed: model.PrefillBypassed,
	} {
		load := steady
		load.Rate, load.CancelShare = 10, 0.1
		r := newRig(1, simulate.Deployment{}, load).withSettings(true)
		r.showPrefill = true
		r.run(10 * time.Minute)
		r.SetFault(fault, 0.25)
		r.run(10 * time.Minute)
		if f := r.active(model.TransferPartial); f == nil || f.Cause != cause {
			t.Errorf("want %s, got %+v", cause, r.status.Findings)
		}
	}
}

func TestPrefillThatServesOtherNodesNamesNoCause(t *testing.T) {
	r, elsewhere := newRig(1, simulate.Deployment{}, steady), newRig(2, simulate.Deployment{}, simulate.Workload{Rate: 10, MinTokens: 300, MaxTokens: 3000})
	elsewhere.showPrefill = true
	for look := range 120 {
		if look == 60 {
			r.SetFault(simulate.PrefillBypassed, 1)
		}
		r.Advance(interval)
		elsewhere.Advance(interval)
		r.look(elsewhere.engines()[1])
	}
	r.want(t, "decode transfer_stopped/undetermined critical")
	wantEvidence(t, r.active(model.TransferStopped), "that this kvscope does not see")
}

func TestShortPromptsJustUnderTheCommonThreshold(t *testing.T) {
	r := warm(simulate.Deployment{}, simulate.Workload{Rate: 2, MinTokens: 256, MaxTokens: 320, SkipBelow: 256})
	r.Workload.MinTokens, r.Workload.MaxTokens = 230, 255
	r.run(10 * time.Minute)
	r.wantRaised(t, 0)
}

func TestStopBehindRisingExternalTokens(t *testing.T) {
	offloading := func(share float64) *rig {
		load := steady
		load.OffloadShare = share
		r := newRig(1, simulate.Deployment{Offload: true}, load).withSettings(true)
		r.run(5 * time.Minute)
		r.SetFault(simulate.ParamsNotIssued, 1)
		return r
	}
	t.Run("some prompts are in the offload tier", func(t *testing.T) {
		r := offloading(0.5)
		r.run(time.Minute)
		r.want(t, "decode transfer_stopped/undetermined critical")
		wantEvidence(t, r.active(model.TransferStopped), "external_kv_transfer still rose")
	})
	t.Run("all are, so nothing is recomputed", func(t *testing.T) {
		r := offloading(1)
		r.run(time.Minute)
		r.want(t, "decode transfer_stopped/undetermined warning")
	})
	t.Run("vLLM asks that tier before NIXL", func(t *testing.T) {
		after := func(healthyShare float64) *rig {
			load := steady
			load.Rate, load.OffloadShare = 0.2, healthyShare
			r := newRig(1, simulate.Deployment{Offload: true, OffloadFirst: true}, load).withSettings(true)
			r.run(10 * time.Hour)
			r.wantRaised(t, 0)
			return r
		}
		after(0.9)
		r := after(0.2)
		r.Workload.OffloadShare = 1
		r.SetFault(simulate.ParamsNotIssued, 1)
		r.run(time.Hour)
		r.want(t, "decode transfer_stopped/undetermined warning")
	})
	t.Run("transfers fail, and vLLM counts neither that nor the recomputing", func(t *testing.T) {
		load := steady
		load.CacheShare = 1
		r := warm(simulate.Deployment{Recompute: true}, load)
		r.edit = func(m *model.Metrics) { m.Counters[model.FailedTransfers] = 0 }
		r.SetFault(simulate.TransferFails, 1)
		r.run(time.Minute)
		r.want(t, "decode transfer_stopped/undetermined critical")
		wantEvidence(t, r.active(model.TransferStopped), "Decode did ask for the KV")
	})
}

func TestEngineThatNeverReceivedKV(t *testing.T) {
	broken := func(load simulate.Workload) *rig {
		r := newRig(1, simulate.Deployment{}, load)
		r.SetFault(simulate.ParamsNotIssued, 1)
		return r
	}
	t.Run("undeclared, it warns until a busy prefill shows", func(t *testing.T) {
		r := broken(steady).withSettings(false)
		r.run(time.Minute)
		r.want(t, "decode transfer_stopped/undetermined warning")
		wantEvidence(t, r.active(model.TransferStopped), "kv_role kv_consumer")
		r.showPrefill = true
		r.run(time.Minute)
		r.want(t, "decode transfer_stopped/params_not_issued critical")
		r.wantRaised(t, 1)
	})
	t.Run("declared, it is critical", func(t *testing.T) {
		r := broken(steady).withSettings(true)
		r.run(time.Minute)
		r.want(t, "decode transfer_stopped/undetermined critical")
	})
	t.Run("it is found at the first look", func(t *testing.T) {
		r := broken(steady).withSettings(true)
		r.Advance(time.Minute)
		r.look()
		wantEvidence(t, r.active(model.TransferStopped), "since the engine started")
	})
	t.Run("beside a healthy sibling it only warns", func(t *testing.T) {
		r, sibling := broken(steady).withSettings(true), newRig(2, simulate.Deployment{}, steady)
		sibling.decode.Name = "sibling"
		for range 30 {
			r.Advance(interval)
			sibling.Advance(interval)
			r.look(sibling.engines()...)
		}
		r.want(t, "decode transfer_stopped/undetermined warning")
	})
	t.Run("it goes by the setting, which can be changed either way", func(t *testing.T) {
		r := broken(simulate.Workload{Rate: 2, MinTokens: 60, MaxTokens: 150}).withSettings(true)
		r.run(10 * time.Minute)
		r.want(t)
		r.decode.Policy.Thresholds.ShortPromptTokens, r.decode.Policy.Thresholds.ShortPromptSet = 50, true
		r.run(interval)
		r.want(t, "decode transfer_stopped/undetermined critical")
		r.decode.Policy.Thresholds.ShortPromptTokens = 256
		r.run(interval)
		r.want(t)
	})
	t.Run("or by the sizes that prefill is sent", func(t *testing.T) {
		r := broken(simulate.Workload{Rate: 2, MinTokens: 38, MaxTokens: 38})
		r.showPrefill = true
		r.run(time.Minute)
		r.want(t, "decode transfer_stopped/params_not_issued critical")
	})
}

func TestStopOutlastsRestartsAndBlindness(t *testing.T) {
	const stopped = "decode transfer_stopped/undetermined critical"
	r := warm(simulate.Deployment{}, simulate.Workload{Rate: 2, MinTokens: 1024, MaxTokens: 1024, Generation: 20 * time.Second})
	r.SetFault(simulate.ParamsNotIssued, 1)
	r.run(10 * time.Hour)

	r.restartKvscope()
	r.run(time.Minute)
	r.want(t, stopped)
	wantEvidence(t, r.active(model.TransferStopped), "It may have begun earlier")
	r.hideDecode = true
	r.run(time.Hour)
	r.want(t, stopped)
	r.RestartDecode()
	r.hideDecode = false
	r.run(time.Minute)
	r.want(t, stopped)

	// The ten broken hours must not have become its normal.
	r.SetFault(simulate.None, 0)
	r.run(5 * time.Minute)
	r.want(t)
	r.SetFault(simulate.ParamsNotIssued, 1)
	r.run(15 * time.Second)
	r.want(t, stopped)
	r.wantRaised(t, 3)
}

func TestPartialLoss(t *testing.T) {
	mistakenForStop := 0
	for seed := range uint64(200) {
		d := newDice(seed)
		load := simulate.Workload{Rate: d.between(0.1, 1000), MinTokens: int(d.between(50, 20_000)), Generation: d.seconds(0.2, 20), DirectShare: pick(d, 0, 0.05)}
		load.MaxTokens = load.MinTokens * pick(d, 1, 5)
		r := newRig(seed, simulate.Deployment{Release: pick(d, simulate.Current, simulate.V017, simulate.V014), Ranks: pick(d, 1, 4)}, load).withSettings(true)
		enough := time.Duration(max(60, 4*load.Generation.Seconds(), 400/load.Rate)) * time.Second
		r.run(enough)
		r.SetFault(simulate.PrefillBypassed, 0.4)
		r.run(enough)
		if r.active(model.TransferPartial) == nil {
			t.Errorf("seed %d: a loss of 40%% gives %+v\n%s", seed, r.status.Findings, r)
		}
		r.SetFault(simulate.None, 0)
		r.run(2 * enough)
		r.want(t)
		if r.raised[0].Kind == model.TransferStopped {
			mistakenForStop++
		} else {
			r.wantRaised(t, 1)
		}
	}
	// By chance, a partial loss can begin with eight misses in a row.
	if mistakenForStop > 2 {
		t.Errorf("%d of 200 partial losses were first taken for a stop", mistakenForStop)
	}
}

func TestPartialLossThatBecomesTotal(t *testing.T) {
	r := warm(simulate.Deployment{}, simulate.Workload{Rate: 100, MinTokens: 300, MaxTokens: 3000})
	r.SetFault(simulate.PrefillBypassed, 0.5)
	r.run(time.Minute)
	r.want(t, "decode transfer_partial/undetermined warning")
	r.SetFault(simulate.PrefillBypassed, 0.99)
	r.run(time.Minute)
	r.want(t, "decode transfer_stopped/undetermined critical")
	r.SetFault(simulate.PrefillBypassed, 0.5)
	r.run(2 * time.Minute)
	r.want(t, "decode transfer_partial/undetermined warning")
}

func TestHeavyLossDoesNotFlap(t *testing.T) {
	for _, share := range []float64{0.6, 0.7, 0.8, 0.85, 0.9} {
		for _, rate := range []float64{0.5, 2, 50} {
			load := steady
			load.Rate = rate
			r := warm(simulate.Deployment{}, load)
			r.SetFault(simulate.PrefillBypassed, share)
			r.run(2 * time.Hour)
			if len(r.raised) > 2 || len(r.status.Findings) != 1 {
				t.Errorf("a loss of %g at %g a second raised %d findings, and left %d", share, rate, len(r.raised), len(r.status.Findings))
			}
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
		r.showPrefill = true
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

func TestMonitoringWithLongPromptsIsNoFaultAtNight(t *testing.T) {
	day := simulate.Workload{Rate: 5, MinTokens: 300, MaxTokens: 3000, DirectShare: 0.005}
	r := warm(simulate.Deployment{}, day)
	r.run(time.Hour)
	r.Workload.Rate, r.Workload.DirectShare = day.Rate*day.DirectShare/2, 1
	r.run(8 * time.Hour)
	r.wantRaised(t, 0)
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
		"no connector":          {edit: withoutNIXL, want: model.Healthy},
		"declared aggregated":   {role: model.RoleAggregated, want: model.Healthy},
		"only a cache":          {settings: withConnector(model.ConnectorCache), edit: withoutNIXL, want: model.Healthy},
		"decode, no connector":  {role: model.RoleDecode, edit: withoutNIXL, want: model.Faulty},
		"connector replaced":    {settings: withConnector(model.ConnectorPull), edit: withoutNIXL, want: model.Faulty},
		"unknown connector":     {settings: withConnector(model.ConnectorUnknown), edit: withoutNIXL, missing: "SomeConnector"},
		"undeclared, under Ray": {edit: func(m *model.Metrics) { withoutNIXL(m); m.Lazy = true }, missing: "declare the engine's role"},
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
		if r.look(); !slices.Equal(roles(), []model.Role{model.RoleUnknown, model.RoleUnknown}) {
			t.Errorf("push %t: before any traffic the roles are %v", push, roles())
		}
		if r.run(5 * time.Minute); !slices.Equal(roles(), []model.Role{model.RoleDecode, model.RolePrefill}) {
			t.Errorf("push %t: the roles are %v", push, roles())
		}
	}
}

func TestSeriesThatVanishesIsNotZero(t *testing.T) {
	r := warm(simulate.Deployment{}, steady)
	r.edit = func(m *model.Metrics) { delete(m.Counters, model.ExternalTokens) }
	r.run(10 * time.Minute)
	if got := r.status.Engines[0]; got.Intake.Confirmed || !strings.Contains(got.Verdicts[1].Missing, "external_kv_transfer") {
		t.Errorf("without the series the engine stands as %+v, %+v", got.Intake, got.Verdicts)
	}
	r.edit = nil
	if r.run(time.Minute); !r.status.Engines[0].Intake.Confirmed {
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
