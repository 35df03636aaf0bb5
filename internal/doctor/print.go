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

// mostInFull is how many findings fit on a screen with their evidence.
const mostInFull = 2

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
	v.printGaps(w)
	v.printFindings(w)
}

func (v *Visit) printEngines(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ENGINE\tROLE\tPOOL\tVERSION\tSIDE CHANNEL\tHELD\tPATH\tSEEN")
	for _, a := range v.Engines {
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
	for _, a := range v.Engines {
		var own grouped
		sources := a.Engine.Sources()
		for _, source := range columns {
			if failure := sources[source]; failure != nil && (a.Role != model.RoleAggregated || source == model.SourceVLLM) {
				own.add(failure.Detail, source)
			}
		}
		for _, detail := range own.texts {
			gaps.add(fmt.Sprintf("no %s: %s.", strings.Join(own.about[detail], ", "), detail), a.Engine.Name)
		}
		if network := a.Engine.Network; network.Up() && network.Value.TCPFailure != nil && a.TCP.Scope == "" {
			gaps.add("no TCP bytes: "+network.Value.TCPFailure.Detail+".", a.Engine.Name)
		}
		for _, unknown := range model.Untraced(a.Engine.Trace.Value) {
			gaps.add("not traced: "+unknown+".", a.Engine.Name)
		}
		// The other blind spots follow from the sources that are down.
		if stopped := a.Verdict(model.TransferStopped); stopped.Judgement == model.Blind && a.Engine.Metrics.Up() {
			gaps.add("a stop cannot be seen: "+stopped.Missing+".", a.Engine.Name)
		}
		if causes := v.unreported(a.Engine.Name); len(causes) > 0 {
			gaps.add("earlier failures in the log ("+strings.Join(causes, ", ")+"): pipe it to `kvscope explain`.", a.Engine.Name)
		}
	}
	for _, source := range slices.Sorted(maps.Keys(v.Sources)) {
		// One source of GPUs is enough.
		spare := (source == model.SourceNVML || source == model.SourceDCGM) && v.GPUs.Up()
		if failure := v.Sources[source]; failure != nil && !spare {
			gaps.add(fmt.Sprintf("no %s: %s.", source, failure.Detail), "this node")
		}
	}
	if len(gaps.texts) > 0 {
		fmt.Fprintln(w, "\nTo see more:")
	}
	for _, text := range gaps.texts {
		fmt.Fprint(w, report.Wrap("  - ", "On "+v.who(gaps.about[text])+", "+text))
	}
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
		fmt.Fprintln(w, "\nNothing found.")
		return
	}
	var faults grouped
	first := map[string]model.Finding{}
	for _, f := range v.Findings {
		fault := fmt.Sprintf("%s  %s / %s", strings.ToUpper(string(f.Severity)), f.Kind, f.Cause)
		if faults.add(fault, f.Engine); len(faults.about[fault]) == 1 {
			first[fault] = f
		}
	}
	brief := false
	for i, fault := range faults.texts {
		f, who := first[fault], v.who(faults.about[fault])
		if i < mostInFull && (i == 0 || f.Severity != model.Info) {
			f.Engine = who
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
