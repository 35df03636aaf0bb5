package join

import (
	"cmp"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// stateOf picks one engine's workers from those of its server.
func stateOf(state model.Reading[[]model.RankState], rank string, hasSiblings bool) model.Reading[[]model.RankState] {
	// One launcher may also serve each of its ranks on a port of its own.
	ofAnother := func(r model.RankState) bool { return r.DataParallelRank != state.Value[0].DataParallelRank }
	if !hasSiblings && !slices.ContainsFunc(state.Value, ofAnother) {
		return state
	}
	state.Value = slices.DeleteFunc(slices.Clone(state.Value), func(r model.RankState) bool { return cmp.Or(r.DataParallelRank, "0") != rank })
	if state.Up() && len(state.Value) == 0 {
		state.Failure = model.Failf(model.ReasonNoProcess, "none of this data-parallel rank's workers is seen on this node")
	}
	return state
}

// distinct refuses workers that claim one rank: they are several engines, and would corrupt /metrics.
func distinct(state model.Reading[[]model.RankState]) model.Reading[[]model.RankState] {
	seen := make(map[string]bool, len(state.Value))
	for _, rank := range state.Value {
		if seen[rank.Rank] {
			return model.Reading[[]model.RankState]{Failure: model.Failf(model.ReasonMalformed,
				"two of its workers have the rank %s: give each engine its own --engine and pid=", rank.Rank)}
		}
		seen[rank.Rank] = true
	}
	return state
}

// completed adds what the workers run with to what the arguments say, which may be nothing.
func completed(settings *model.Settings, ranks []model.RankState) *model.Settings {
	details := model.DetailsOf(ranks)
	if details.Kind == "" {
		return settings
	}
	var all model.Settings
	if settings != nil {
		all = *settings
	}
	all.Role = cmp.Or(all.Role, model.RoleOfKVRole(details.KVRole))
	if queues := ranks[0].Queues; queues != nil {
		all.Role = queues.Role // newer engines can change sides while they run
	}
	all.TensorParallel = cmp.Or(all.TensorParallel, details.TensorParallel)
	all.Bidirectional = all.Bidirectional || details.Bidirectional
	return &all
}
