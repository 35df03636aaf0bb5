package vllm

import (
	"context"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

const (
	// maxPeers and maxAgents are above the engines, and the ranks of each, that one rank talks to.
	maxPeers, maxAgents = 256, 64
	// A peer with a fixed engine_id keeps it through a restart, while its agents change.
	// So each peer's are read again once in this many readings, a few peers at a time, and all after glances.
	agentReadings = 6
)

// readPeers reads _remote_agents, which maps an engine id and a rank to an agent's name.
func (c *chain) readPeers(ctx context.Context, peers cpython.Value, into *model.ConnectorDetails) {
	if peers.Kind != cpython.Dict {
		return
	}
	contents, err := c.python.Contents(ctx, peers, maxPeers)
	if err != nil {
		return
	}
	known := c.agents
	c.agents, into.PeerCount = make(map[string][]string, len(contents.Keys)), &contents.Len
	for i, key := range contents.Keys {
		if key.Kind != cpython.Str {
			continue
		}
		id := label(key)
		c.agents[id] = known[id]
		if len(known[id]) == 0 || c.glanced || (c.readings+i)%agentReadings == 0 {
			c.agents[id] = c.readAgents(ctx, contents.Values[i])
		}
		into.Peers = append(into.Peers, id)
		for _, agent := range c.agents[id] {
			if into.Agents == nil {
				into.Agents = map[string]string{}
			}
			into.Agents[agent] = id
		}
	}
	slices.Sort(into.Peers)
}

func (c *chain) readAgents(ctx context.Context, byRank cpython.Value) (names []string) {
	if byRank.Kind != cpython.Dict {
		return nil
	}
	contents, _ := c.python.Contents(ctx, byRank, maxAgents) // the next reading tries again
	for _, name := range contents.Values {
		if text := label(name); text != "" {
			names = append(names, text)
		}
	}
	return names
}
