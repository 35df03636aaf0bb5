package join

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/model"
)

func TestEachDataParallelEngineGetsItsOwnTraces(t *testing.T) {
	s := model.Server{Identity: model.Identity{Name: "s"}}
	s.Metrics.Value = model.Page{{Rank: "0"}, {Rank: "1"}}
	s.Trace.Value = []model.Trace{{PID: 10}, {PID: 11}, {PID: 12, DataParallelRank: "1"}}
	s.State.Value = []model.RankState{{DataParallelRank: "1", Details: &model.ConnectorDetails{PID: 11, Agents: map[string]string{"agent": "prefill"}}}}

	var got strings.Builder
	for _, engine := range Snapshot(now, model.Node{}, []model.Server{s}, &config.Config{}).Engines {
		got.WriteString(engine.Name)
		for _, trace := range engine.Trace.Value {
			fmt.Fprint(&got, " ", trace.PID)
		}
		fmt.Fprintln(&got, "", engine.PeerOf)
	}
	if want := "s/dp0 10 map[]\ns/dp1 11 12 map[agent:prefill]\n"; got.String() != want {
		t.Errorf("got:\n%swant:\n%s", &got, want)
	}
}

func TestEachDataParallelEngineGetsItsOwnLinksOnce(t *testing.T) {
	port := model.RDMAPort{Device: "mlx5_0", Port: 1}
	s := model.Server{Identity: model.Identity{Name: "s", PID: 9, Workers: []model.Worker{{PID: 10, Title: "VLLM::EngineCore_DP0"}, {PID: 11, Title: "VLLM::EngineCore_DP1"}}}}
	s.Metrics.Value, s.Sockets.Value.Cores = model.Page{{Rank: "0"}, {Rank: "1"}, {Rank: "2"}}, []int{0, 1}
	s.Network = model.Reading[model.Network]{Time: now, Value: model.Network{
		Processes: []model.ProcessNetwork{{PID: 10, Devices: []string{"mlx5_0"}}, {PID: 11}}, Ports: []model.RDMAPort{port},
	}}
	node := model.Node{
		GPUs:  model.Reading[[]model.GPU]{Time: now, Value: []model.GPU{{UUID: "a", PIDs: []int{10}}, {UUID: "b", PIDs: []int{11}}}},
		Ports: model.Reading[[]model.RDMAPort]{Time: now, Value: []model.RDMAPort{port}},
	}

	var got strings.Builder
	for _, engine := range Snapshot(now, node, []model.Server{s}, &config.Config{}).Engines {
		got.WriteString(engine.Name)
		for _, gpu := range engine.Links.GPUs {
			got.WriteString(" " + gpu.UUID)
		}
		fmt.Fprintln(&got, "", len(engine.Network.Value.Processes), len(engine.Links.TiedPorts()))
	}
	if want := "s/dp0 a 1 1\ns/dp1 b 1 0\ns/dp2 0 0\n"; got.String() != want {
		t.Errorf("got:\n%swant:\n%s", &got, want)
	}
}
