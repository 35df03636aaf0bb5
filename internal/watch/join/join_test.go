package join

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/model"
)

var now = time.Unix(1_800_000_000, 0)

func server(name string, settings *model.Settings, page ...model.Metrics) model.Server {
	return model.Server{Identity: model.Identity{Name: name, Settings: settings}, Metrics: model.Reading[model.Page]{Value: page, Time: now}}
}

func TestNamesAndPools(t *testing.T) {
	type servers = []model.Server
	rank := func(rank string) model.Metrics { return model.Metrics{Model: "qwen", Rank: rank} }
	replica := func(replica, rank string) model.Metrics {
		return model.Metrics{Model: "qwen", Replica: replica, Rank: rank}
	}
	pooled := server("a", nil, rank("0"))
	pooled.Pool = "blue"

	for _, tc := range []struct {
		name    string
		servers servers
		want    []string
	}{
		{"sorted", servers{server("b", nil, rank("0")), server("a", nil, rank("0"))}, []string{"a in qwen", "b in qwen"}},
		{"given pool", servers{pooled}, []string{"a in blue"}},
		{"the page's model wins", servers{server("a", &model.Settings{Model: "/weights"}, rank("0"))}, []string{"a in qwen"}},
		{"data parallel", servers{server("a", nil, rank("0"), rank("1"))}, []string{"a/dp0 in qwen", "a/dp1 in qwen"}},
		{"one rank of several", servers{server("a", &model.Settings{DataParallel: 2, DataParallelRanks: []int{0}}, rank("0"))}, []string{"a/dp0 in qwen"}},
		{"Ray", servers{server("a", nil, replica("x", "0"), replica("y", "0"), replica("y", "1"))},
			[]string{"a/x in qwen", "a/y/dp0 in qwen", "a/y/dp1 in qwen"}},
		{"loading", servers{server("a", &model.Settings{Model: "qwen", DataParallel: 4, DataParallelRanks: []int{2, 3}})},
			[]string{"a/dp2 in qwen", "a/dp3 in qwen"}},
		{"nothing known", servers{server("a", nil)}, []string{"a in unknown"}},
		{"the first of a name stays", servers{pooled, server("a", nil, rank("0"))}, []string{"a in blue"}},
	} {
		var got []string
		for _, engine := range Snapshot(now, model.Node{}, tc.servers, &config.Config{}).Engines {
			got = append(got, engine.Name+" in "+engine.Pool)
		}
		if !cmp.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestEachEngineGetsItsReadingAndConfig(t *testing.T) {
	cfg, err := config.Parse([]byte(`engines: [{match: {name: a}, role: decode}, {match: {name: a/dp1}, pool: canary}]`))
	if err != nil {
		t.Fatal(err)
	}
	failure := model.Failf(model.ReasonTimeout, "slow")
	stale := server("a", nil, model.Metrics{Model: "qwen", Rank: "0"}, model.Metrics{Model: "qwen", Rank: "1"})
	stale.Role, stale.Metrics.Failure = model.RolePrefill, failure

	engine := func(name, pool string, metrics model.Metrics) model.Engine {
		return model.Engine{
			Identity: model.Identity{Name: name, Role: model.RoleDecode, Pool: pool},
			Model:    "qwen",
			Policy:   model.Policy{Thresholds: model.DefaultThresholds()},
			Metrics:  model.Reading[model.Metrics]{Value: metrics, Time: now, Failure: failure},
		}
	}
	later := now.Add(time.Minute)
	want := model.Snapshot{Time: later, Engines: []model.Engine{
		engine("a/dp0", "qwen", stale.Metrics.Value[0]),
		engine("a/dp1", "canary", stale.Metrics.Value[1]),
	}}
	if diff := cmp.Diff(want, Snapshot(later, model.Node{}, []model.Server{stale}, cfg)); diff != "" {
		t.Errorf("snapshot (-want +got):\n%s", diff)
	}
}

func TestWorkersGoToTheirEngines(t *testing.T) {
	details := &model.ConnectorDetails{Kind: model.ConnectorPull, KVRole: "kv_producer"}
	worker := func(engine, rank string) model.RankState {
		return model.RankState{DataParallelRank: engine, Rank: rank, Details: details}
	}
	for _, tc := range []struct {
		name    string
		page    model.Page
		workers []model.RankState
		want    []string
	}{
		{"one engine", model.Page{{Rank: "0"}}, []model.RankState{worker("3", "0"), worker("3", "1")}, []string{"2 prefill"}},
		{"one is on another node", model.Page{{Rank: "0"}, {Rank: "1"}}, []model.RankState{worker("0", "0")}, []string{"1 prefill", "no_process"}},
		{"a port for each", model.Page{{Rank: "1"}}, []model.RankState{worker("0", "0"), worker("1", "0")}, []string{"1 prefill"}},
		{"two engines under one pid", model.Page{{Rank: "0"}}, []model.RankState{worker("", "0"), worker("", "0")}, []string{"malformed"}},
	} {
		s := server("a", nil, tc.page...)
		s.State = model.Reading[[]model.RankState]{Value: tc.workers, Time: now}
		var got []string
		for _, engine := range Snapshot(now, model.Node{}, []model.Server{s}, &config.Config{}).Engines {
			if failure := engine.State.Down(); failure != nil {
				got = append(got, string(failure.Reason))
			} else {
				got = append(got, fmt.Sprint(len(engine.State.Value), " ", engine.Settings.Role))
			}
		}
		if !cmp.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}
