package demo

import (
	"context"
	"strconv"
	"time"

	"github.com/kvscope/kvscope/collectors"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/watch"
)

var notSimulated = map[string]bool{model.SourceLogs: true, model.SourceSockets: true, model.SourceHost: true, model.SourceTrace: true}

// sourcesOf scrapes the pair as it would real engines. They have no processes, so the other sources ask the simulator.
func sourcesOf(pair *simulate.Live) watch.Sources {
	defaults := &collectors.Options{}
	return watch.Sources{
		collectors.Metrics(), collectors.Logs(defaults), collectors.Sockets(), collectors.Host(), collectors.Trace(defaults),
		watch.ServerSource[[]model.RankState]{
			About: watch.About{Name: model.SourceConnector, WithoutProcess: true},
			Read:  simulated(pair, ranksOf),
			Keep:  func(s *watch.Server, got model.Reading[[]model.RankState]) { s.State = got },
		},
		watch.ServerSource[model.Network]{
			About: watch.About{Name: model.SourceNetwork, WithoutProcess: true},
			Read:  simulated(pair, networkOf),
			Keep:  func(s *watch.Server, got model.Reading[model.Network]) { s.Network = got },
		},
		watch.NodeSource[[]model.RDMAPort]{
			About: watch.About{Name: model.SourceRDMA},
			Read:  simulated(pair, portsOf),
			Keep:  func(n *watch.Node, got model.Reading[[]model.RDMAPort]) { n.Ports = got },
		},
	}
}

func simulated[S, T any](pair *simulate.Live, valueOf func(*simulate.Pair, S) T) func(context.Context, *watch.Env, S) (T, *model.Failure) {
	return func(_ context.Context, _ *watch.Env, subject S) (value T, _ *model.Failure) {
		pair.Do(func(p *simulate.Pair) { value = valueOf(p, subject) })
		return value, nil
	}
}

func ranksOf(p *simulate.Pair, server watch.Server) (ranks []model.RankState) {
	details := &model.ConnectorDetails{
		EngineID: "simulated-decode", Kind: model.ConnectorPull, KVRole: "kv_consumer", ToProcess: new(0),
		Lease: p.Prefill.EffectiveLease().Round(time.Millisecond), TensorParallel: p.Prefill.Ranks, BlockSize: simulate.BlockTokens,
	}
	state := model.RankState{Clock: p.Clock(), Details: details}
	if server.Role == model.RolePrefill {
		details.EngineID, details.KVRole, details.ToProcess = "simulated-prefill", "kv_producer", new(p.Prefill.ReqsToProcess())
		for _, held := range p.ReqsToSend() {
			state.Held = append(state.Held, model.HeldRequest(held))
		}
		state.HeldCount = len(state.Held)
	}
	for rank := range p.Prefill.Ranks {
		state.Rank = strconv.Itoa(rank)
		ranks = append(ranks, state)
	}
	return ranks
}

func networkOf(p *simulate.Pair, server watch.Server) model.Network {
	tcp := model.Traffic{TransmitBytes: new(uint64(0)), ReceiveBytes: new(uint64(p.TCPBytes))}
	if server.Role == model.RolePrefill {
		tcp.TransmitBytes, tcp.ReceiveBytes = tcp.ReceiveBytes, tcp.TransmitBytes
	}
	return model.Network{Processes: []model.ProcessNetwork{{PID: 1, Devices: []string{"simulated0"}, TCP: tcp}}}
}

func portsOf(p *simulate.Pair, _ watch.Node) []model.RDMAPort {
	return []model.RDMAPort{{
		Device: "simulated0", Port: 1, Fabric: model.FabricInfiniBand, State: model.RDMAActive, PhysicalState: "linkup", Rate: 50e9,
		Traffic: model.Traffic{TransmitBytes: new(uint64(p.RDMABytes)), ReceiveBytes: new(uint64(p.RDMABytes))},
	}}
}
