package demo

import (
	"context"
	"strconv"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

// workers stands in for the reader of an engine's memory, since the simulated engines have no Python process.
type workers struct {
	pair    *simulate.Live
	prefill bool
}

func (w workers) Read(context.Context, []model.Worker) (ranks []model.RankState, _ *model.Failure) {
	w.pair.Do(func(p *simulate.Pair) {
		details := &model.ConnectorDetails{
			EngineID: "simulated-decode", Kind: model.ConnectorPull, KVRole: "kv_consumer", ToProcess: new(0),
			Lease: p.Prefill.EffectiveLease().Round(time.Millisecond), TensorParallel: p.Prefill.Ranks, BlockSize: simulate.BlockTokens,
		}
		state := model.RankState{Clock: p.Clock(), Details: details}
		if w.prefill {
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
	})
	return ranks, nil
}

func (workers) Close() {}
