package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// NoEngineHint is for whoever expected an engine where none is found.
const NoEngineHint = "In a container, kvscope needs the host's PID namespace. Name an engine on another node, or under Ray, with --engine URL."

// Gap is something that kvscope cannot see, said once for all the engines that share it.
type Gap struct {
	// What reads as "cannot read logs, ebpf", and Who as "all engines".
	What, Who string
	// Details are never empty. There are several if they name an engine's pid or address.
	Details []GapDetail
}

// GapDetail is why some of the engines have the gap, and often how to close it.
type GapDetail struct{ Who, Why string }

// lack is a gap on one engine, or on the node.
type lack struct {
	who, what, why string
	reason         model.Reason
}

// DetectorGaps lists the detectors that cannot tell.
func DetectorGaps(status *model.Status) []Gap {
	var lacks []lack
	for _, a := range status.Engines {
		lacks = append(lacks, blindDetectors(a)...)
	}
	return gather(lacks, len(status.Engines))
}

// BlindSpots says which detectors cannot judge one engine, with a line for each reason.
func BlindSpots(a model.Assessment) (lines []string) {
	for _, l := range blindDetectors(a) {
		lines = append(lines, l.what+": "+l.why)
	}
	return lines
}

func blindDetectors(a model.Assessment) (lacks []lack) {
	blind := slices.DeleteFunc(slices.Clone(a.Verdicts), func(v model.Verdict) bool { return v.Judgement != model.Blind })
	for _, same := range wording.GroupBy(blind, func(v model.Verdict) string { return v.Missing }) {
		kinds := wording.Distinct(same, func(v model.Verdict) string { return string(v.Kind) })
		lacks = append(lacks, lack{who: a.Engine.Name, what: strings.Join(kinds, ", ") + " cannot tell", why: same[0].Missing})
	}
	return lacks
}

// SourceGaps lists the sources that cannot be read, the broken ones first. Hardware that the node
// seems not to have is no gap: absent is a sentence that names it, or empty.
func SourceGaps(status *model.Status) (gaps []Gap, absent string) {
	var lacks []lack
	for _, a := range status.Engines {
		lacks = append(lacks, unreadOfEngine(a)...)
	}
	sources, hardware := nodeSources(status)
	lacks = append(lacks, unread("this node", sources)...)
	rank := func(l lack) int { return slices.Index(model.ExpectedReasons, l.reason) } // -1 if broken
	slices.SortStableFunc(lacks, func(a, b lack) int { return rank(a) - rank(b) })
	if len(hardware) > 0 {
		absent = "No " + strings.Join(hardware, " or ") + " is in sight, so such links are not checked."
	}
	return gather(lacks, len(status.Engines)), absent
}

// metricsSource is what text calls the source of an engine's metrics. In flags, JSON and labels it has vLLM's name, whatever the engine.
const metricsSource = "metrics"

// Sources returns how an engine's sources stand, under the names that text gives them.
func Sources(e model.Engine) map[string]*model.Failure {
	sources := e.Sources()
	sources[metricsSource] = sources[model.SourceVLLM]
	delete(sources, model.SourceVLLM)
	return sources
}

func unreadOfEngine(a model.Assessment) []lack {
	e, sources := a.Engine, Sources(a.Engine)
	if a.Role == model.RoleAggregated { // the other sources only tell about KV transfer
		sources = map[string]*model.Failure{metricsSource: sources[metricsSource]}
	}
	if e.Network.Up() && a.TCP.Scope == "" {
		sources["TCP bytes"] = e.Network.Value.TCPFailure
	}
	lacks := unread(e.Name, sources)
	if unknown := model.Untraced(e.Trace.Value); len(unknown) > 0 {
		lacks = append(lacks, lack{who: e.Name, what: "not all is traced", why: strings.Join(unknown, "; ")})
	}
	return lacks
}

// unread makes one lack of the sources that are down for the same reason.
func unread(who string, sources map[string]*model.Failure) (lacks []lack) {
	failureOf := func(source string) model.Failure {
		if sources[source].Reason == model.ReasonDisabled {
			return model.Failure{Reason: model.ReasonDisabled, Detail: "turned off"} // the details differ only in the collector
		}
		return *sources[source]
	}
	down := slices.DeleteFunc(slices.Sorted(maps.Keys(sources)), func(source string) bool { return sources[source] == nil })
	for _, same := range wording.GroupBy(down, failureOf) {
		failure := failureOf(same[0])
		lacks = append(lacks, lack{who, "cannot read " + strings.Join(same, ", "), failure.Detail, failure.Reason})
	}
	return lacks
}

const gpu = "GPU"

// hardwareOf names what a source reads, if a healthy node may lack it.
var hardwareOf = map[string]string{model.SourceNVML: gpu, model.SourceDCGM: gpu, model.SourceDCGMExporter: gpu, model.SourceRDMA: "RDMA port"}

// nodeSources tells the node's sources that are broken from those whose hardware is not there.
func nodeSources(status *model.Status) (broken map[string]*model.Failure, absent []string) {
	usesCUDA := slices.ContainsFunc(status.Engines, func(a model.Assessment) bool { return a.Engine.Host.Value.CUDA })
	broken = map[string]*model.Failure{}
	for _, source := range slices.Sorted(maps.Keys(status.Sources)) {
		switch failure, hardware := status.Sources[source], hardwareOf[source]; {
		case failure == nil, hardware == gpu && status.GPUs.Up(): // one source of GPUs is enough
		case hardware == "" || !slices.Contains(model.ExpectedReasons, failure.Reason) || source == model.SourceNVML && usesCUDA:
			broken[source] = failure
		case !slices.Contains(absent, hardware):
			absent = append(absent, hardware)
		}
	}
	return broken, absent
}

func gather(lacks []lack, engines int) (gaps []Gap) {
	whoOf := func(l lack) string { return l.who }
	for _, alike := range wording.GroupBy(lacks, func(l lack) lack { return lack{what: l.what, reason: l.reason} }) {
		gap := Gap{What: alike[0].what, Who: Who(wording.Distinct(alike, whoOf), engines)}
		for _, same := range wording.GroupBy(alike, func(l lack) string { return l.why }) {
			gap.Details = append(gap.Details, GapDetail{wording.Some(wording.Distinct(same, whoOf)), same[0].why})
		}
		gaps = append(gaps, gap)
	}
	return gaps
}

// Who names a few of a node's engines, or says that they are all of them.
func Who(names []string, engines int) string {
	if len(names) == engines && engines > 1 {
		return "all engines"
	}
	return wording.Some(names)
}
