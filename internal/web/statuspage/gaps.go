package statuspage

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// gap is something that cannot be seen, said once for all the engines that share it.
type gap struct {
	ID, What, Who string
	// Why is the first engine's reason. Reasons has them all, which may differ in a pid or an address.
	Why     string
	Reasons []reason
}

type reason struct{ Who, Why string }

// lack is one source or detector on one engine. Those of one class are told together.
type lack struct{ class, what, who, why string }

var sourceNames = map[string]string{
	model.SourceVLLM: "metrics", model.SourceConnector: "workers' memory", model.SourceLogs: "log", model.SourceSockets: "sockets",
	model.SourceHost: "devices and limits", model.SourceTrace: "traced transfers", model.SourceNetwork: "network traffic",
	model.SourceDiscovery: "search for engines", model.SourceNVML: "GPUs (NVML)", model.SourceDCGM: "GPUs (DCGM)", model.SourceRDMA: "RDMA ports",
	model.SourceDCGMExporter: "GPUs (dcgm-exporter)",
}

const thisNode = "this node"

// gapsOf lists the detectors that cannot tell, and then the sources whose absence is the cause.
func gapsOf(status *model.Status) []gap {
	var blind, down []lack
	addSources := func(who string, sources map[string]*model.Failure) {
		for _, source := range slices.Sorted(maps.Keys(sources)) {
			if failure := sources[source]; failure != nil {
				down = append(down, lack{string(failure.Reason), cmp.Or(sourceNames[source], source), who, failure.Detail})
			}
		}
	}
	for _, a := range status.Engines {
		sources := a.Engine.Sources()
		if a.Role == model.RoleAggregated {
			sources = map[string]*model.Failure{model.SourceVLLM: sources[model.SourceVLLM]}
		}
		addSources(a.Engine.Name, sources)
		for _, verdict := range a.Verdicts {
			if verdict.Judgement == model.Blind {
				blind = append(blind, lack{verdict.Missing, string(verdict.Kind), a.Engine.Name, verdict.Missing})
			}
		}
	}
	addSources(thisNode, status.Sources)
	// What is down by choice matters least.
	rank := func(l lack) int { return slices.Index(model.ExpectedReasons, model.Reason(l.class)) }
	slices.SortStableFunc(down, func(a, b lack) int { return rank(a) - rank(b) })
	return slices.Concat(gather("Cannot tell", blind, len(status.Engines)), gather("Not read", down, len(status.Engines)))
}

// gather makes one gap of all that the same engines lack for the same class of reason.
func gather(lead string, lacks []lack, engines int) (gaps []gap) {
	whoOf := func(l lack) string { return l.who }
	byThing := wording.GroupBy(lacks, func(l lack) [2]string { return [2]string{l.class, l.what} })
	for _, things := range wording.GroupBy(byThing, func(same []lack) string { return idOf(same[0].class, wording.Distinct(same, whoOf)) }) {
		all := slices.Concat(things...)
		names := wording.Distinct(all, whoOf)
		g := gap{
			ID: idOf(lead, all[0].class, all[0].what), Who: wording.Some(names), Why: all[0].why,
			What: lead + ": " + strings.Join(wording.Distinct(all, func(l lack) string { return l.what }), ", "),
		}
		if len(names) == engines && engines > 2 {
			g.Who = "all " + wording.Count(engines, "engine")
		}
		for _, same := range wording.GroupBy(all, func(l lack) string { return l.why }) {
			g.Reasons = append(g.Reasons, reason{strings.Join(wording.Distinct(same, whoOf), ", "), same[0].why})
		}
		if all[0].class == string(model.ReasonDisabled) && len(g.Reasons) > 1 {
			g.Why = "these are turned off"
		}
		gaps = append(gaps, g)
	}
	return gaps
}
