package statuspage

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
)

// healthy is an engine that has taken in so many tokens by a round.
func healthy(name string, role model.Role, round int, tokens float64) model.Assessment {
	at := roundTime(round)
	a := model.Assessment{Role: role, Intake: model.Intake{Owed: role == model.RoleDecode, Confirmed: true}}
	a.Engine.Name, a.Engine.Pool = name, "p"
	a.Engine.Metrics = model.Reading[model.Metrics]{Time: at, Value: model.Metrics{
		Counters: map[model.Series]float64{model.PromptTokens: tokens, model.ExternalTokens: tokens, model.ComputedTokens: 0},
		Gauges:   map[model.Series]float64{},
	}}
	a.Engine.State = model.Reading[[]model.RankState]{Time: at, Value: []model.RankState{{HeldCount: 2}, {HeldCount: 5, Overdue: 1}}}
	for _, entry := range catalogue.Entries {
		a.Verdicts = append(a.Verdicts, model.Verdict{Kind: entry.Kind, Judgement: model.Healthy})
	}
	return a
}

func finding(engine string, severity model.Severity) model.Finding {
	return model.Finding{Engine: engine, Pool: "p", Kind: model.TransferStopped, Cause: model.Undetermined, Severity: severity, Remedy: "Mend it.", RaisedAt: epoch}
}

func cleared(engine string, round int) detect.Event {
	f := finding(engine, model.Critical)
	f.ClearedAt = new(roundTime(round))
	return detect.Event{Change: detect.Cleared, Finding: f}
}

func render(t *testing.T, p *Page, now Moment) string {
	reply := httptest.NewRecorder()
	if err := p.Write(reply, httptest.NewRequest(http.MethodGet, "/", nil), now); err != nil {
		t.Fatal(err)
	}
	return reply.Body.String()
}

func TestOnlyProofIsGreen(t *testing.T) {
	down := func(reason model.Reason) *model.Failure { return model.Failf(reason, "why") }
	for name, test := range map[string]struct {
		change func(*Moment, *model.Assessment)
		want   state
	}{
		"healthy":    {func(*Moment, *model.Assessment) {}, state{good, "OK"}},
		"no round":   {func(m *Moment, _ *model.Assessment) { m.Status = nil }, state{unknown, "No data yet"}},
		"stalled":    {func(m *Moment, _ *model.Assessment) { m.Stalled = true }, state{unknown, "Stale"}},
		"no engines": {func(m *Moment, _ *model.Assessment) { m.Status.Engines = nil }, state{unknown, "No engines"}},
		"no metrics": {func(_ *Moment, a *model.Assessment) { a.Engine.Metrics.Failure = down(model.ReasonTimeout) }, cannotTell},
		"loading":    {func(_ *Moment, a *model.Assessment) { a.Engine.Metrics.Failure = down(model.ReasonStarting) }, cannotTell},
		"blind":      {func(_ *Moment, a *model.Assessment) { a.Verdicts = nil }, cannotTell},
		"no KV yet":  {func(_ *Moment, a *model.Assessment) { a.Intake.Confirmed = false }, cannotTell},
		"unused":     {func(_ *Moment, a *model.Assessment) { *a = healthy("e", model.RolePrefill, 0, 0) }, cannotTell},
		"aggregated": {func(_ *Moment, a *model.Assessment) { a.Role = model.RoleAggregated }, state{quiet, "Nothing to judge"}},
		"no discovery": {func(m *Moment, _ *model.Assessment) {
			m.Status.Sources[model.SourceDiscovery] = down(model.ReasonDenied)
		}, cannotTell},
		"info": {func(m *Moment, _ *model.Assessment) { m.Status.Findings = []model.Finding{finding("e", model.Info)} }, state{good, "OK"}},
		"a gone engine": {func(m *Moment, _ *model.Assessment) {
			m.Status.Findings = []model.Finding{finding("gone", model.Warning)}
		}, state{warning, "Warning"}},
		"muted": {func(m *Moment, _ *model.Assessment) {
			m.Status.Findings = []model.Finding{finding("e", model.Info)}
			m.Status.Findings[0].Muted = true
		}, muted},
	} {
		now := Moment{Status: &model.Status{Engines: []model.Assessment{healthy("e", model.RoleDecode, 0, 100)}}}
		now.Status.Sources = map[string]*model.Failure{}
		test.change(&now, &now.Status.Engines[0])
		p := New(Options{Interval: interval})
		if got := p.view(now).Verdict.state; got != test.want || !strings.Contains(render(t, p, now), got.Word) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestEightyEnginesAreToldOnce(t *testing.T) {
	status := &model.Status{Time: epoch}
	for i := range 80 {
		a := healthy(fmt.Sprint("decode-", i), model.RoleDecode, 0, 100)
		a.Engine.State.Failure = model.Failf(model.ReasonDenied, "may not read pid %d", i)
		status.Engines = append(status.Engines, a)
		if i >= 50 {
			status.Findings = append(status.Findings, finding(a.Engine.Name, model.Critical))
		}
	}
	p := New(Options{Interval: interval})
	v := p.view(Moment{Status: status})
	if len(v.Faults) != 1 || len(v.Faults[0].Others) != 29 || !strings.Contains(v.Verdict.Line, "30 engines") {
		t.Errorf("got %d faults under %q", len(v.Faults), v.Verdict.Line)
	}
	if e := v.Engines; len(e.Shown) != mostRows || e.Shown[0].State.Tone != critical || len(e.Folded[0].Rows) != 80-mostRows || e.Folded[0].Worst.Tone != critical {
		t.Errorf("got %d engines shown, and %q folded", len(e.Shown), e.Folded[0].Tally)
	}
	if g := v.Gaps[0]; len(v.Gaps) != 2 || g.Who != "all engines" || len(g.Details) != 80 {
		t.Errorf("got %d gaps, the first on %q", len(v.Gaps), g.Who)
	}
	if times := strings.Count(render(t, p, Moment{Status: status}), "Mend it."); times != 1 {
		t.Errorf("the remedy is there %d times", times)
	}
}

func TestClearedFindingStaysAWhile(t *testing.T) {
	p := New(Options{Interval: interval})
	p.Record(&model.Status{Time: roundTime(12)}, []detect.Event{cleared("e", 12)})
	for _, round := range []int{12, 13 + keptSteps} {
		status := &model.Status{Time: roundTime(round)}
		p.Record(status, nil)
		if shown := strings.Contains(render(t, p, Moment{Status: status}), "03:01:00 UTC after 60 s"); shown != (round == 12) {
			t.Errorf("round %d: shown is %v", round, shown)
		}
	}
}

func TestPrefillsWorkAndPastFaultsDoNotLookLikeFaults(t *testing.T) {
	p := New(Options{Interval: interval})
	var status *model.Status
	for round := range 4 {
		prefill := healthy("p", model.RolePrefill, round, 0)
		prefill.Engine.Metrics.Value.Counters[model.ComputedTokens] = float64(100 * round)
		prefill.Engine.Metrics.Value.Counters[model.PromptTokens] = float64(100 * round)
		prefill.Engine.Metrics.Value.Gauges[model.CacheUsage] = 0.002
		decode := healthy("d", model.RoleDecode, round, 100)
		decode.Engine.State.Value = []model.RankState{{}}
		status = &model.Status{Time: roundTime(round), Engines: []model.Assessment{prefill, decode}}
		var events []detect.Event
		if round == 1 {
			events = append(events, cleared("d", round))
		}
		p.Record(status, events)
	}
	expect := func(times map[string]int) {
		t.Helper()
		page := render(t, p, Moment{Status: status})
		for text, want := range times {
			if got := strings.Count(page, text); got != want {
				t.Errorf("%q is there %d times, want %d", text, got, want)
			}
		}
	}
	// The legend has each class once.
	expect(map[string]int{
		"A fault cleared 10 s ago": 1, "under 1% full": 1, "<span>Requests held": 1, `class="computed"`: 1, `class="prefilled"`: 2,
	})

	stopped := finding("d", model.Critical)
	stopped.Remedy, status.Engines[1].Route = "Run `kvscope <doctor>` there.", &model.Route{Path: model.PathRDMA}
	status.Findings, status.Engines[1].Verdicts = []model.Finding{stopped}, []model.Verdict{{Kind: model.TransferStopped, Judgement: model.Faulty}}
	expect(map[string]int{"A fault cleared": 0, "Run <code>kvscope &lt;doctor&gt;</code> there.": 1, "last path RDMA": 1})
}
