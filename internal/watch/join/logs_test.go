package join

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/model"
)

func TestLogIsSharedOutAmongEngines(t *testing.T) {
	s := server("d", nil, model.Metrics{Rank: "4"}, model.Metrics{Rank: "5"})
	s.Log = model.Reading[[]model.LogBatch]{Time: now, Value: []model.LogBatch{{
		Events:  []model.LogEvent{{Cause: "of_5", DataParallelRank: "5"}, {Cause: "of_none"}, {Cause: "of_9", DataParallelRank: "9"}},
		Facts:   model.LogFacts{EngineIDs: []string{"id_dp4", "id_dp5"}},
		Skipped: model.LogSkips{LongLines: 1},
	}}}
	got := map[string]model.LogBatch{}
	for _, engine := range Snapshot(now, model.Node{}, []model.Server{s}, &config.Config{}).Engines {
		got[engine.Name] = engine.Log.Value[0]
	}
	events := s.Log.Value[0].Events
	want := map[string]model.LogBatch{
		"d/dp4": {Events: events[1:], Facts: model.LogFacts{EngineIDs: []string{"id_dp4"}}, Skipped: model.LogSkips{LongLines: 1}},
		"d/dp5": {Events: events[:1], Facts: model.LogFacts{EngineIDs: []string{"id_dp5"}}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
