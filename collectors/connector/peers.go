package connector

import (
	"context"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// maxAgents is above the number of a peer's ranks that one rank talks to.
const maxPeers, maxAgents = 256, 64

// readPeers reads _remote_agents, which maps an engine id and a rank to an agent's name.
func (p *process) readPeers(ctx context.Context, peers cpython.Value, into *model.ConnectorDetails) {
	if peers.Kind != cpython.Dict {
		return
	}
	contents, err := p.python.Contents(ctx, peers, maxPeers)
	if err != nil {
		return
	}
	known := p.agents
	p.agents, into.PeerCount = make(map[string][]string, len(contents.Keys)), &contents.Len
	for i, key := range contents.Keys {
		if key.Kind != cpython.Str {
			continue
		}
		id := label(key)
		if p.agents[id] = known[id]; len(known[id]) == 0 || p.rereadsAgents(i) {
			p.agents[id] = p.readAgents(ctx, contents.Values[i])
		}
		into.Peers = append(into.Peers, id)
		for _, agent := range p.agents[id] {
			if into.Agents == nil {
				into.Agents = map[string]string{}
			}
			into.Agents[agent] = id
		}
	}
	p.readings++
	slices.Sort(into.Peers)
}

// rereadsAgents spreads the peers over the readings: a peer that is given a fixed engine_id keeps it through a restart.
func (p *process) rereadsAgents(peer int) bool {
	const every = 6
	return (p.readings+peer)%every == 0
}

func (p *process) readAgents(ctx context.Context, byRank cpython.Value) (names []string) {
	if byRank.Kind != cpython.Dict {
		return nil
	}
	contents, _ := p.python.Contents(ctx, byRank, maxAgents) // the next reading tries again
	for _, name := range contents.Values {
		if text := label(name); text != "" {
			names = append(names, text)
		}
	}
	return names
}
