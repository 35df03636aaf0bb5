package join

import (
	"fmt"
	"testing"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/model"
)

func TestEachDataParallelEngineGetsItsOwnTraces(t *testing.T) {
	s := model.Server{Identity: model.Identity{Name: "s"}}
	s.Metrics.Value = model.Page{{Rank: "0"}, {Rank: "1"}}
	s.Trace.Value = []model.Trace{{PID: 10}, {PID: 11}, {PID: 12, DataParallelRank: RankInTitle("VLLM::Worker_DP1_TP0")}}
	s.State.Value = []model.RankState{{DataParallelRank: "1", Details: &model.ConnectorDetails{PID: 11, Agents: map[string]string{"agent": "prefill"}}}}

	var got string
	for _, engine := range Snapshot(now, model.Node{}, []model.Server{s}, &config.Config{}).Engines {
		got += engine.Name
		for _, trace := range engine.Trace.Value {
			got += fmt.Sprint(" ", trace.PID)
		}
		got += fmt.Sprintln("", engine.PeerOf)
	}
	if want := "s/dp0 10 map[]\ns/dp1 11 12 map[agent:prefill]\n"; got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}
