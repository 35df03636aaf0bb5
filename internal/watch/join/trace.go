package join

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// traceOf picks the processes of the i-th engine of a server's page. One that cannot be placed goes to the first.
func traceOf(server model.Server, page model.Page, i int) model.Reading[[]model.Trace] {
	trace := server.Trace
	trace.Value = slices.DeleteFunc(slices.Clone(trace.Value), func(process model.Trace) bool {
		rank := process.DataParallelRank
		// The workers of a dense model do not have their data-parallel rank in their titles.
		for _, state := range server.State.Value {
			if state.Details != nil && state.Details.PID == process.PID {
				rank = cmp.Or(state.DataParallelRank, rank)
			}
		}
		// One launcher may also serve each of its ranks on a port of its own.
		if s := server.Settings; len(page) == 1 && s != nil && len(s.DataParallelRanks) == 1 && rank != "" {
			return rank != page[0].Rank && ranksDiffer(server)
		}
		return i != max(0, slices.IndexFunc(page, func(m model.Metrics) bool { return m.Rank == rank }))
	})
	return trace
}

func ranksDiffer(server model.Server) bool {
	states, traces := server.State.Value, server.Trace.Value
	return slices.ContainsFunc(states, func(s model.RankState) bool { return s.DataParallelRank != states[0].DataParallelRank }) ||
		slices.ContainsFunc(traces, func(t model.Trace) bool { return t.DataParallelRank != traces[0].DataParallelRank })
}

func peersByAgent(ranks []model.RankState) (peers map[string]string) {
	for _, rank := range ranks {
		if rank.Details == nil || len(rank.Details.Agents) == 0 {
			continue
		}
		if peers == nil {
			peers = map[string]string{}
		}
		maps.Copy(peers, rank.Details.Agents)
	}
	return peers
}
