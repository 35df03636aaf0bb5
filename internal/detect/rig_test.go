package detect_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/simulate/simulatetest"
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
	hideDecode bool
	edit       func(*model.Metrics)

	editDecode, editPrefill func(*model.Engine)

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
		if !declareRoles {
			role = ""
		}
		engine.Settings = simulatetest.Settings(r.Decode, role)
	}
	return r
}

func (r *rig) engines() []model.Engine {
	r.decode.Metrics.Failure = model.Failf(model.ReasonUnreachable, "hidden by the test")
	if !r.hideDecode {
		r.decode.Metrics = model.Reading[model.Metrics]{Value: simulatetest.Metrics(r.Decode), Time: r.Now()}
		if r.edit != nil {
			r.edit(&r.decode.Metrics.Value)
		}
	}
	if r.editDecode != nil {
		r.editDecode(&r.decode)
	}
	if !r.showPrefill {
		return []model.Engine{r.decode}
	}
	r.prefill.Metrics = model.Reading[model.Metrics]{Value: simulatetest.Metrics(r.Prefill), Time: r.Now()}
	if r.Prefill.Inspectable {
		r.prefill.State = model.Reading[[]model.RankState]{Value: simulatetest.Ranks(r.Pool, r.Prefill), Time: r.Now()}
	}
	if r.editPrefill != nil {
		r.editPrefill(&r.prefill)
	}
	if r.prefillAlone {
		return []model.Engine{r.prefill}
	}
	return []model.Engine{r.decode, r.prefill}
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
