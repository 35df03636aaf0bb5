package doctor

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/wording"
)

// printGaps says once for all engines what cannot be seen, and how to see it.
func (v *Visit) printGaps(w io.Writer) {
	var gaps []gap
	for _, a := range v.Engines {
		gaps = append(gaps, v.gapsOf(a)...)
	}
	var notes []string
	for _, same := range wording.GroupBy(gaps, func(g gap) string { return g.what + string(g.reason) }) {
		first := same[0]
		// A detail may name the engine's own address, so the first speaks for all with that gap.
		if slices.ContainsFunc(same, func(g gap) bool { return g.detail != first.detail }) {
			first.what += "; for " + first.engine
		}
		notes = append(notes, fmt.Sprintf("On %s, %s: %s.", v.who(wording.Distinct(same, func(g gap) string { return g.engine })), first.what, first.detail))
	}
	broken, absent := v.gapsOfNode()
	if notes = append(notes, broken...); len(notes) > mostGaps {
		notes = append(notes[:mostGaps-1], fmt.Sprintf("%d more: see --json.", len(notes)-mostGaps+1))
	}

	if len(notes)+len(absent) > 0 {
		fmt.Fprintln(w)
	}
	if len(notes) > 0 {
		fmt.Fprintln(w, "To see more:")
	}
	for _, note := range notes {
		fmt.Fprint(w, report.Wrap("  - ", note))
	}
	if len(absent) > 0 {
		fmt.Fprintf(w, "No %s is in sight, so such links are not checked.\n", strings.Join(absent, " or "))
	}
}

// gap is something that cannot be seen of an engine.
type gap struct {
	engine, what string
	reason       model.Reason
	detail       string
}

func (v *Visit) gapsOf(a model.Assessment) (gaps []gap) {
	add := func(what string, reason model.Reason, detail string) {
		gaps = append(gaps, gap{a.Engine.Name, what, reason, detail})
	}
	if causes := v.unreported(a.Engine.Name); len(causes) > 0 {
		add("earlier failures in the log ("+strings.Join(causes, ", ")+")", "", "pipe it to `kvscope explain`")
	}
	sources := a.Engine.Sources()
	down := slices.DeleteFunc(slices.Clone(engineSources), func(source string) bool {
		return sources[source] == nil || a.Role == model.RoleAggregated && source != model.SourceVLLM
	})
	for _, same := range wording.GroupBy(down, func(source string) string { return sources[source].Detail }) {
		add("kvscope cannot read "+strings.Join(same, ", "), sources[same[0]].Reason, sources[same[0]].Detail)
	}
	if network := a.Engine.Network; network.Up() && network.Value.TCPFailure != nil && a.TCP.Scope == "" {
		add("no TCP bytes", network.Value.TCPFailure.Reason, network.Value.TCPFailure.Detail)
	}
	if unknown := model.Untraced(a.Engine.Trace.Value); len(unknown) > 0 {
		add("not traced", "", strings.Join(unknown, "; "))
	}
	// The other blind spots follow from the sources that are down. Without findings, the verdict has told of this one.
	if stopped := a.Verdict(model.TransferStopped); stopped.Judgement == model.Blind && a.Engine.Metrics.Up() && v.Faulty() {
		add("a stop cannot be seen", "", stopped.Missing)
	}
	return gaps
}

// gapsOfNode tells the sources that are broken from the hardware that is not there.
func (v *Visit) gapsOfNode() (broken, absent []string) {
	hardware := map[string]string{model.SourceNVML: "GPU", model.SourceDCGM: "GPU", model.SourceDCGMExporter: "GPU", model.SourceRDMA: "RDMA port"}
	for _, source := range slices.Sorted(maps.Keys(v.Sources)) {
		switch failure, what := v.Sources[source], hardware[source]; {
		case failure == nil, what == "GPU" && v.GPUs.Up(): // one source of GPUs is enough
		case what == "" || !slices.Contains(model.ExpectedReasons, failure.Reason) || source == model.SourceNVML && v.usesGPUs():
			broken = append(broken, fmt.Sprintf("On this node, kvscope cannot read %s: %s.", source, failure.Detail))
		case !slices.Contains(absent, what):
			absent = append(absent, what)
		}
	}
	return broken, absent
}

func (v *Visit) usesGPUs() bool {
	return slices.ContainsFunc(v.Engines, func(a model.Assessment) bool { return a.Engine.Host.Value.CUDA })
}

func (v *Visit) unreported(engine string) (causes []string) {
	for _, cause := range v.earlier[engine] {
		if !slices.ContainsFunc(v.Findings, func(f model.Finding) bool { return f.Engine == engine && f.Cause == cause }) {
			causes = append(causes, string(cause))
		}
	}
	return causes
}
