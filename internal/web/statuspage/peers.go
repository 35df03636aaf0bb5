package statuspage

import (
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// A finding is raised on the engine that shows the fault, which is often not the one that has it. A
// hand-over has two ends, so the other end of one that is broken does not count as healthy either.

// handOverKinds are the findings about both ends.
var handOverKinds = []model.Kind{model.HandshakeFailed, model.TransferFailed, model.TransferStopped, model.TransferPartial}

// otherEnd is the engines of this node that are at the other end of a finding.
type otherEnd struct {
	Engines []string
	// Blamed is set if the finding points at them. Otherwise they are all the pool's prefills.
	Blamed bool
	// Elsewhere is set if it has another end, but not on this node.
	Elsewhere bool
}

func otherEndOf(f model.Finding, status *model.Status) (end otherEnd) {
	at := slices.IndexFunc(status.Engines, func(a model.Assessment) bool { return a.Engine.Name == f.Engine })
	if at < 0 || f.Severity == model.Info || !slices.Contains(handOverKinds, f.Kind) {
		return end
	}
	own := status.Engines[at]
	peers, words := failingPeers(own, f), strings.Fields(strings.Join(f.Evidence, " "))
	for i, word := range words {
		words[i] = strings.Trim(word, ".,;:()")
	}

	var named, prefills []string
	for _, a := range status.Engines {
		if a.Engine.Pool != f.Pool || a.Engine.Name == f.Engine || a.Role == model.RoleAggregated || a.Role == own.Role && a.Role != model.RoleUnknown {
			continue
		}
		if slices.ContainsFunc(aliases(a), func(alias string) bool { return slices.Contains(peers, alias) || slices.Contains(words, alias) }) {
			named = append(named, a.Engine.Name)
		}
		if a.Role == model.RolePrefill {
			prefills = append(prefills, a.Engine.Name)
		}
	}
	switch {
	case len(named) > 0:
		return otherEnd{Engines: named, Blamed: true}
	case own.Role == model.RolePrefill:
		return end
	default:
		return otherEnd{Engines: prefills, Blamed: f.Cause == catalogue.ParamsNotIssued, Elsewhere: len(prefills) == 0}
	}
}

// failingPeers returns the ids or addresses by which an engine's log and traces know the peers that it fails with.
func failingPeers(a model.Assessment, f model.Finding) (peers []string) {
	for failure := range a.Log.Failures {
		if failure.Kind == f.Kind && failure.Cause == f.Cause {
			peers = append(peers, failure.Peer)
		}
	}
	for _, flow := range a.Flows {
		if f.Kind == model.TransferFailed && flow.Failures > 0 {
			peers = append(peers, flow.Peer)
		}
	}
	return peers
}

// aliases are what another engine's evidence may call an engine. A name that is a role would be found in any sentence.
func aliases(a model.Assessment) []string {
	all := append([]string{a.Engine.Name, model.DetailsOf(a.Engine.State.Value).EngineID}, a.Log.Facts.EngineIDs...)
	for _, rank := range a.Engine.State.Value {
		if rank.Queues != nil {
			all = append(all, rank.Queues.Address)
		}
	}
	return slices.DeleteFunc(all, func(alias string) bool { return alias == "" || alias == string(a.Role) })
}

// suspicion ties an engine to the most important finding that it is the other end of. It is zero if there is none.
type suspicion struct {
	model.Finding
	blamed bool
}

// involved returns the findings that each engine is the other end of, the blaming ones first.
func involved(status *model.Status) map[string]suspicion {
	all := map[string]suspicion{}
	for _, f := range status.Findings {
		end := otherEndOf(f, status)
		for _, name := range end.Engines {
			if known, exists := all[name]; !exists || end.Blamed && !known.blamed {
				all[name] = suspicion{f, end.Blamed}
			}
		}
	}
	return all
}
