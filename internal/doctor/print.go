package doctor

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
)

// What fits on a screen: findings with their evidence, rows of engines, and notes on what cannot be seen.
const mostInFull, mostRows, mostGaps = 2, 12, 5

var columns = []string{model.SourceVLLM, model.SourceConnector, model.SourceLogs, model.SourceSockets, model.SourceHost, model.SourceTrace, model.SourceNetwork}

// Print writes the visit for a terminal.
func (v *Visit) Print(w io.Writer) {
	if len(v.Engines) == 0 {
		fmt.Fprintf(w, "No vLLM engine was found on %s.\n", v.node)
		fmt.Fprint(w, report.Wrap("", "In a container, kvscope needs the host's PID namespace. Name an engine on another node, or under Ray, with --engine URL."))
		return
	}
	fmt.Fprintf(w, "Looked at %s for %s.\n\n", v.node, v.took.Round(time.Second))
	v.printEngines(w)
	v.printFindings(w)
	v.printGaps(w)
}

func (v *Visit) printEngines(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ENGINE\tROLE\tPOOL\tVERSION\tSIDE CHANNEL\tHELD\tPATH\tSEEN")
	engines := v.Engines
	if len(engines) > mostRows {
		engines = v.troubledFirst()[:mostRows-1]
	}
	for _, a := range engines {
		e, channel, held, path := a.Engine, "-", "-", "-"
		if a.Route != nil {
			path = string(a.Route.Path)
		}
		if c := a.SideChannel; c != nil {
			channel = fmt.Sprintf("%d %s", c.Port, map[bool]string{true: "listens", false: "CLOSED"}[c.Listening])
		}
		if e.State.Up() && len(e.State.Value) > 0 {
			held = fmt.Sprint(slices.MaxFunc(e.State.Value, func(a, b model.RankState) int { return a.HeldCount - b.HeldCount }).HeldCount)
		}
		sources := e.Sources()
		seen := slices.DeleteFunc(slices.Clone(columns), func(source string) bool { return sources[source] != nil })
		if len(seen) == len(columns) {
			seen = []string{"all"}
		}
		version, _, _ := strings.Cut(e.Version, "+")
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", e.Name, a.Role, e.Pool, cmp.Or(version, "-"), channel, held, path, cmp.Or(strings.Join(seen, ","), "nothing"))
	}
	table.Flush()
	if left := len(v.Engines) - len(engines); left > 0 {
		fmt.Fprintf(w, "and %d more (--json has them all)\n", left)
	}
}

// troubledFirst puts the engines in the order of their most important findings.
func (v *Visit) troubledFirst() []model.Assessment {
	place := func(a model.Assessment) int {
		if at := slices.IndexFunc(v.Findings, func(f model.Finding) bool { return f.Engine == a.Engine.Name }); at >= 0 {
			return at
		}
		return len(v.Findings)
	}
	return slices.SortedStableFunc(slices.Values(v.Engines), func(a, b model.Assessment) int { return place(a) - place(b) })
}

// grouped lists, for each text in the order of its first use, whom it is about.
type grouped struct {
	texts []string
	about map[string][]string
}

func (g *grouped) add(text, name string) {
	if g.about == nil {
		g.about = map[string][]string{}
	}
	if g.about[text] == nil {
		g.texts = append(g.texts, text)
	}
	g.about[text] = append(g.about[text], name)
}

func (v *Visit) who(names []string) string {
	const most = 3
	switch {
	case len(names) == len(v.Engines) && len(names) > 1:
		return "all engines"
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	default:
		return strings.Join(names, ", ")
	}
}

// printGaps says once for all engines what cannot be seen, and how to see it.
func (v *Visit) printGaps(w io.Writer) {
	var gaps grouped
	// A detail may name the engine's own address, so the first speaks for all with that gap.
	first, differs := map[string]gap{}, map[string]bool{}
	for _, a := range v.Engines {
		for _, gap := range v.gapsOf(a) {
			key := gap.what + string(gap.reason)
			gaps.add(key, a.Engine.Name)
			first[key] = cmp.Or(first[key], gap)
			differs[key] = differs[key] || first[key] != gap
		}
	}
	var notes []string
	for _, key := range gaps.texts {
		gap, names := first[key], gaps.about[key]
		if differs[key] {
			gap.what += "; for " + names[0]
		}
		notes = append(notes, fmt.Sprintf("On %s, %s: %s.", v.who(names), gap.what, gap.detail))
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
	what   string
	reason model.Reason
	detail string
}

func (v *Visit) gapsOf(a model.Assessment) (gaps []gap) {
	if causes := v.unreported(a.Engine.Name); len(causes) > 0 {
		gaps = append(gaps, gap{what: "earlier failures in the log (" + strings.Join(causes, ", ") + ")", detail: "pipe it to `kvscope explain`"})
	}
	var down grouped
	sources := a.Engine.Sources()
	for _, source := range columns {
		if failure := sources[source]; failure != nil && (a.Role != model.RoleAggregated || source == model.SourceVLLM) {
			down.add(failure.Detail, source)
		}
	}
	for _, detail := range down.texts {
		names := down.about[detail]
		gaps = append(gaps, gap{"no " + strings.Join(names, ", "), sources[names[0]].Reason, detail})
	}
	if network := a.Engine.Network; network.Up() && network.Value.TCPFailure != nil && a.TCP.Scope == "" {
		gaps = append(gaps, gap{"no TCP bytes", network.Value.TCPFailure.Reason, network.Value.TCPFailure.Detail})
	}
	if unknown := model.Untraced(a.Engine.Trace.Value); len(unknown) > 0 {
		gaps = append(gaps, gap{what: "not traced", detail: strings.Join(unknown, "; ")})
	}
	// The other blind spots follow from the sources that are down.
	if stopped := a.Verdict(model.TransferStopped); stopped.Judgement == model.Blind && a.Engine.Metrics.Up() {
		gaps = append(gaps, gap{what: "a stop cannot be seen", detail: stopped.Missing})
	}
	return gaps
}

// gapsOfNode tells the sources that are broken from the hardware that is not there.
func (v *Visit) gapsOfNode() (broken, absent []string) {
	hardware := map[string]string{model.SourceNVML: "GPU", model.SourceDCGM: "GPU", model.SourceRDMA: "RDMA port"}
	for _, source := range slices.Sorted(maps.Keys(v.Sources)) {
		switch failure, what := v.Sources[source], hardware[source]; {
		case failure == nil, what == "GPU" && v.GPUs.Up(): // one source of GPUs is enough
		case what == "" || !slices.Contains(model.ExpectedReasons, failure.Reason) || source == model.SourceNVML && v.usesGPUs():
			broken = append(broken, fmt.Sprintf("On this node, no %s: %s.", source, failure.Detail))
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

// printFindings gives a fault that several engines share once, and the lesser ones a line each.
func (v *Visit) printFindings(w io.Writer) {
	if len(v.Findings) == 0 {
		if v.Unseen() != nil {
			fmt.Fprintln(w, "\nNothing found, but not all could be read: this is no sign of health.")
		} else {
			fmt.Fprintln(w, "\nNothing found.")
		}
		return
	}
	var faults grouped
	first, pools := map[string]model.Finding{}, map[string][]string{}
	for _, f := range v.Findings {
		fault := fmt.Sprintf("%s  %s / %s", strings.ToUpper(string(f.Severity)), f.Kind, f.Cause)
		if faults.add(fault, f.Engine); len(faults.about[fault]) == 1 {
			first[fault] = f
		}
		if !slices.Contains(pools[fault], f.Pool) {
			pools[fault] = append(pools[fault], f.Pool)
		}
	}
	brief := false
	for i, fault := range faults.texts {
		f, who := first[fault], v.who(faults.about[fault])
		if i < mostInFull && (i == 0 || f.Severity != model.Info) {
			if len(faults.about[fault]) > 1 && len(f.Evidence) > 0 {
				f.Evidence = slices.Concat([]string{"On " + f.Engine + ": " + f.Evidence[0]}, f.Evidence[1:])
			}
			f.Engine, f.Pool = who, strings.Join(pools[fault], ", ")
			fmt.Fprint(w, "\n", report.Text(f))
			continue
		}
		if !brief {
			fmt.Fprintln(w, "\nAlso (--json has the evidence and the remedies):")
		}
		brief = true
		fmt.Fprintf(w, "  %s  on %s\n", fault, who)
	}
}
