package report

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/model"
)

func TestSourceGapsAreSaidOnceWithTheBrokenFirst(t *testing.T) {
	status := &model.Status{Node: model.Node{Sources: map[string]*model.Failure{
		model.SourceDiscovery: nil,
		model.SourceNVML:      model.Failf(model.ReasonNoDriver, "no driver"),
		model.SourceRDMA:      model.Failf(model.ReasonDenied, "no access to sysfs"),
	}}}
	for _, name := range []string{"a", "b"} {
		e := model.Engine{Identity: model.Identity{Name: name}}
		e.Metrics.Time, e.Sockets.Time, e.Host.Time, e.Network.Time = time.Now(), time.Now(), time.Now(), time.Now()
		e.Log.Failure, e.Trace.Failure = model.Failf(model.ReasonDisabled, "one flag"), model.Failf(model.ReasonDisabled, "another")
		e.State.Failure = model.Failf(model.ReasonDenied, "may not read %s", name)
		status.Engines = append(status.Engines, model.Assessment{Engine: e})
	}
	gaps, absent := SourceGaps(status)
	want := []Gap{
		{"cannot read connector", "all engines", []GapDetail{{"a", "may not read a"}, {"b", "may not read b"}}},
		{"cannot read rdma", "this node", []GapDetail{{"this node", "no access to sysfs"}}},
		{"cannot read ebpf, logs", "all engines", []GapDetail{{"a, b", "turned off"}}},
	}
	if diff := cmp.Diff(want, gaps); diff != "" || absent != "No GPU is in sight, so such links are not checked." {
		t.Errorf("got %q, and the gaps (-want +got):\n%s", absent, diff)
	}
}

func TestAFindingOfLossLeavesNoDoubtOnItsDecode(t *testing.T) {
	for judgement, doubts := range map[model.Judgement]int{model.Healthy: 1, model.Faulty: 0} {
		var c Coverage
		c.Note(&model.Status{Engines: []model.Assessment{{
			Receipts: &model.Receipts{DryPrompts: 9},
			Verdicts: []model.Verdict{{Kind: model.TransferStopped, Judgement: judgement}},
		}}})
		if got := c.Doubts(); len(got) != doubts {
			t.Errorf("with the judgement %d, got %q", judgement, got)
		}
	}
}
