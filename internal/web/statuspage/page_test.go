package statuspage

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording/flight"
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
	if role == model.RoleDecode {
		a.Receipts = &model.Receipts{Received: tokens}
	}
	a.Engine.State = model.Reading[[]model.RankState]{Time: at, Value: []model.RankState{{HeldCount: 2}, {HeldCount: 5, Overdue: 1}}}
	for _, entry := range catalogue.Entries {
		a.Verdicts = append(a.Verdicts, model.Verdict{Kind: entry.Kind, Judgement: model.Healthy})
	}
	return a
}

func finding(engine string, severity model.Severity) model.Finding {
	return model.Finding{Engine: engine, Pool: "p", Kind: model.TransferStopped, Cause: model.Undetermined, Severity: severity, Remedy: "Mend it.", RaisedAt: epoch}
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
		"healthy":        {func(*Moment, *model.Assessment) {}, state{good, "OK"}},
		"no round":       {func(m *Moment, _ *model.Assessment) { m.Status = nil }, state{unknown, "No data yet"}},
		"stalled":        {func(m *Moment, _ *model.Assessment) { m.Stalled = true }, state{unknown, "Stale"}},
		"no engines":     {func(m *Moment, _ *model.Assessment) { m.Status.Engines = nil }, state{unknown, "No engines"}},
		"no metrics":     {func(_ *Moment, a *model.Assessment) { a.Engine.Metrics.Failure = down(model.ReasonTimeout) }, unreachable},
		"refused":        {func(_ *Moment, a *model.Assessment) { a.Engine.Metrics.Failure = down(model.ReasonDenied) }, unreadable},
		"idle":           {func(_ *Moment, a *model.Assessment) { a.Receipts.Received = 50 }, idle},
		"only failures":  {func(_ *Moment, a *model.Assessment) { a.Receipts.Received, a.Receipts.Failed = 50, 2 }, cannotTell},
		"only by itself": {func(_ *Moment, a *model.Assessment) { a.Receipts.Received, a.Receipts.DryPrompts = 50, 2 }, cannotTell},
		"loading":        {func(_ *Moment, a *model.Assessment) { a.Engine.Metrics.Failure = down(model.ReasonStarting) }, cannotTell},
		"blind":          {func(_ *Moment, a *model.Assessment) { a.Verdicts = nil }, cannotTell},
		"no KV yet":      {func(_ *Moment, a *model.Assessment) { a.Intake.Confirmed = false }, cannotTell},
		"unused":         {func(_ *Moment, a *model.Assessment) { *a = healthy("e", model.RolePrefill, 0, 0) }, cannotTell},
		"aggregated":     {func(_ *Moment, a *model.Assessment) { a.Role = model.RoleAggregated }, state{quiet, "Nothing to judge"}},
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
		now := Moment{Status: &model.Status{Time: roundTime(1), Engines: []model.Assessment{healthy("e", model.RoleDecode, 1, 100)}}}
		now.Status.Sources = map[string]*model.Failure{}
		test.change(&now, &now.Status.Engines[0])
		p := New(Options{Interval: interval})
		p.Record(&model.Status{Time: epoch, Engines: []model.Assessment{healthy("e", model.RoleDecode, 0, 50)}}, nil)
		if now.Status != nil {
			p.Record(now.Status, nil)
		}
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
	if faults := v.Current[0].Faults; len(faults) != 1 || len(faults[0].Others) != 29 || !strings.Contains(v.Verdict.Line, "30 engines") {
		t.Errorf("got %d faults under %q", len(faults), v.Verdict.Line)
	}
	if e := v.Engines; len(e.Shown) != mostRows || e.Shown[0].State.Tone != critical || len(e.Folded[0].Rows) != 80-mostRows || e.Folded[0].Worst.Tone != critical {
		t.Errorf("got %d engines shown, and %q folded", len(e.Shown), e.Folded[0].Tally)
	}
	if g := v.Gaps[0]; len(v.Gaps) != 2 || g.Who != "all engines" || len(g.Details) != 80 {
		t.Errorf("got %d gaps, the first on %q", len(v.Gaps), g.Who)
	}
	if times := strings.Count(render(t, p, Moment{Status: status}), "<p>Mend it."); times != 1 {
		t.Errorf("the remedy is there %d times", times)
	}
}

func TestOlderIncidentsMoveBelowTheEngines(t *testing.T) {
	var incidents []flight.Incident
	for i, ago := range []time.Duration{time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute, 2 * time.Hour} {
		f := finding(fmt.Sprint("e", i), model.Critical)
		f.ClearedAt = new(epoch.Add(-ago))
		incidents = append(incidents, flight.Incident{ID: fmt.Sprint(i), Findings: []model.Finding{f}})
	}
	p, status := New(Options{Interval: interval}), &model.Status{Time: epoch}
	for skipped, want := range map[int][2]int{0: {3, 2}, 3: {1, 1}} {
		v := p.view(Moment{Status: status, Incidents: incidents[skipped:]})
		if got := [2]int{len(v.Current), len(v.Earlier)}; got != want {
			t.Errorf("without the newest %d: %v are above and below, want %v", skipped, got, want)
		}
	}
}

func TestRecordingIsOfferedOnlyToAClientThatMayHaveIt(t *testing.T) {
	findings := []model.Finding{finding("e", model.Critical)}
	for _, may := range []bool{true, false} {
		page := render(t, New(Options{}), Moment{Status: &model.Status{Findings: findings}, Incidents: []flight.Incident{{ID: "x", Findings: findings}}, MayDownload: may})
		if strings.Contains(page, `.tar.gz"`) != may || strings.Contains(page, "To download its recording") == may {
			t.Errorf("where it may (%v), the page is:\n%s", may, page)
		}
	}
}

func TestOnlyThePeerThatAFindingNamesIsBlamed(t *testing.T) {
	for name, point := range map[string]func(*model.Assessment, *model.Finding){
		"by its id in the log": func(a *model.Assessment, f *model.Finding) {
			a.Log.Failures = map[model.LogFailure]float64{{Kind: f.Kind, Cause: f.Cause, Peer: "id-of-p1"}: 1}
		},
		"by failed traces": func(a *model.Assessment, _ *model.Finding) {
			a.Flows = []model.PeerFlow{{Peer: "id-of-p0"}, {Peer: "id-of-p1", Flow: model.Flow{Failures: 3}}}
		},
		"by its name": func(_ *model.Assessment, f *model.Finding) {
			f.Evidence = []string{"The listener of its peer p1 has died."}
		},
	} {
		status := &model.Status{Engines: []model.Assessment{healthy("d", model.RoleDecode, 0, 1)}, Findings: []model.Finding{finding("d", model.Critical)}}
		for _, name := range []string{"p0", "p1", "p10"} {
			a := healthy(name, model.RolePrefill, 0, 1)
			a.Log.Facts.EngineIDs = []string{"id-of-" + name}
			status.Engines = append(status.Engines, a)
		}
		status.Findings[0].Kind = model.TransferFailed
		point(&status.Engines[0], &status.Findings[0])
		if end := otherEndOf(status.Findings[0], status); !end.Blamed || !slices.Equal(end.Engines, []string{"p1"}) {
			t.Errorf("%s: got %+v", name, end)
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
		p.Record(status, nil)
	}
	past := finding("d", model.Critical)
	past.RaisedAt, past.ClearedAt = epoch.Add(-time.Minute), new(roundTime(1))
	incidents := []flight.Incident{{Findings: []model.Finding{past}}}
	expect := func(times map[string]int) {
		t.Helper()
		page := render(t, p, Moment{Status: status, Incidents: incidents})
		for text, want := range times {
			if got := strings.Count(page, text); got != want {
				t.Errorf("%q is there %d times, want %d", text, got, want)
			}
		}
	}
	// The legend has each class once.
	expect(map[string]int{
		"An incident ended 10 s ago": 1, "under 1% full": 1, "<span>Requests held": 1, `class="computed"`: 1, `class="prefilled"`: 2,
	})

	stopped := finding("d", model.Critical)
	stopped.Remedy, status.Engines[1].Route = "Run `kvscope <doctor>` there.", &model.Route{Path: model.PathRDMA}
	status.Findings, status.Engines[1].Verdicts = []model.Finding{stopped}, []model.Verdict{{Kind: model.TransferStopped, Judgement: model.Faulty}}
	expect(map[string]int{"An incident ended": 0, "Run <code>kvscope &lt;doctor&gt;</code> there.": 1, "last path RDMA": 1})
}
