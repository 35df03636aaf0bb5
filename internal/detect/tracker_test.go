package detect

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

func TestTrackerKeepsOneFindingThroughAnIncident(t *testing.T) {
	start := time.Date(2026, 12, 25, 8, 0, 0, 0, time.UTC)
	faulty := func(cause model.Cause, severity model.Severity) *model.Verdict {
		return &model.Verdict{Judgement: model.Faulty, Cause: cause, Severity: severity, CauseEvidence: "because " + string(cause)}
	}
	pointsElsewhere := faulty(model.Undetermined, model.Warning)
	pointsElsewhere.Overturns = true
	tracker := tracker{active: map[findingKey]*tracked{}}
	for i, step := range []struct {
		minute int
		// verdict is nil while the engine is away.
		verdict *model.Verdict
		mute    bool
		want    []string
	}{
		{0, &model.Verdict{Judgement: model.Healthy}, false, nil},
		{1, faulty(model.Undetermined, model.Warning), false, []string{"raised undetermined warning at 1m0s [because undetermined]"}},
		{2, faulty(catalogue.ParamsNotIssued, model.Critical), false, []string{"updated params_not_issued critical at 1m0s [because params_not_issued]"}},
		{3, faulty(model.Undetermined, model.Warning), false, nil},
		{3, faulty(catalogue.LeaseExpired, model.Warning), false, nil},
		{4, &model.Verdict{Judgement: model.Blind}, true, []string{"updated params_not_issued info at 1m0s [because params_not_issued]"}},
		{5, &model.Verdict{Judgement: model.Blind}, false, []string{"updated params_not_issued critical at 1m0s [because params_not_issued]"}},
		{6, &model.Verdict{Judgement: model.Healthy}, false, []string{"cleared params_not_issued critical at 1m0s [because params_not_issued]"}},
		{7, faulty(catalogue.ParamsNotIssued, model.Warning), false, []string{"raised params_not_issued warning at 7m0s [because params_not_issued]"}},
		{7, pointsElsewhere, false, []string{"updated undetermined warning at 7m0s [because undetermined]"}},
		{12, nil, false, nil},
		{13, nil, false, []string{"cleared undetermined warning at 7m0s [because undetermined The engine was last seen at 2026-12-25 08:07:00 UTC.]"}},
	} {
		var assessments []model.Assessment
		if step.verdict != nil {
			step.verdict.Kind = model.TransferStopped
			assessments = []model.Assessment{{Verdicts: []model.Verdict{*step.verdict}}}
		}
		if step.mute {
			assessments[0].Engine.Policy.Mutes = []model.Mute{{Cause: catalogue.ParamsNotIssued}}
		}
		var got []string
		for _, event := range tracker.update(start.Add(time.Duration(step.minute)*time.Minute), assessments) {
			f := event.Finding
			if f.EngineLeft != (step.verdict == nil) {
				t.Errorf("step %d: EngineLeft is %v", i, f.EngineLeft)
			}
			got = append(got, fmt.Sprintf("%s %s %s at %s %v", event.Change, f.Cause, f.Severity, f.RaisedAt.Sub(start), f.Evidence))
		}
		if diff := cmp.Diff(step.want, got); diff != "" {
			t.Errorf("step %d (-want +got):\n%s", i, diff)
		}
	}
}
