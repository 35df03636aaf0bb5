package vllm

import (
	"context"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// tableAttributes are those of a worker's attributes whose content changes with its traffic.
var tableAttributes = []string{
	attrHeld, attrNeedSend, attrAsks, "_remote_agents", "_handshake_futures", "_recving_transfers", "_sending_transfers", "_reqs_to_process",
}

// followed is what the last whole reading found.
type followed struct {
	object cpython.Value
	worker attributes
	rank   engine.Rank
}

// Glance implements engine.Glancer.
func (c *chain) Glance(ctx context.Context) *engine.Rank {
	if c.last == nil {
		return nil
	}
	worker, details := c.last.worker, *c.last.rank.State.Details
	var tables []cpython.Value
	for _, name := range tableAttributes {
		tables = append(tables, worker[name])
	}
	if !c.python.StillHas(ctx, c.last.object, tables...) {
		return nil
	}
	if known := details.PeerCount; known != nil {
		if now := c.size(ctx, worker["_remote_agents"]); now == nil || *now != *known {
			return nil
		}
	}
	c.readCounts(ctx, worker, &details)
	state, err := c.readHeld(ctx, worker, &details)
	if err != nil {
		return nil
	}
	state.DataParallelRank, state.Rank = c.last.rank.State.DataParallelRank, c.last.rank.State.Rank
	c.glanced = true
	return &engine.Rank{Place: c.last.rank.Place, State: state}
}
