package doctor

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/wording"
)

// What fits on a screen: findings with their evidence, rows of engines, and notes on what cannot be seen.
const mostInFull, mostRows, mostGaps = 2, 12, 5

var engineSources = []string{model.SourceVLLM, model.SourceConnector, model.SourceLogs, model.SourceSockets, model.SourceHost, model.SourceTrace, model.SourceNetwork}

// Print writes the visit for a terminal.
func (v *Visit) Print(w io.Writer) {
	if len(v.Engines) == 0 {
		fmt.Fprintf(w, "No vLLM engine was found on %s.\n", v.node)
		fmt.Fprint(w, report.Wrap("", report.NoEngineHint))
		return
	}
	fmt.Fprintf(w, "Looked at %s for %s.\n\n", v.node, v.took.Round(time.Second))
	v.printEngines(w)
	v.printFindings(w)
	if doubts := v.coverage.Doubts(); len(v.Findings) > 0 && len(doubts) > 0 && !v.Faulty() {
		fmt.Fprint(w, "\n", report.Wrap("", strings.Join(doubts, " ")))
	}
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
		seen := slices.DeleteFunc(slices.Clone(engineSources), func(source string) bool { return sources[source] != nil })
		if len(seen) == len(engineSources) {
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

func (v *Visit) who(names []string) string {
	if len(names) == len(v.Engines) && len(names) > 1 {
		return "all engines"
	}
	return wording.Some(names)
}

// printFindings gives a fault that several engines share once, and the lesser ones a line each.
func (v *Visit) printFindings(w io.Writer) {
	if len(v.Findings) == 0 {
		fmt.Fprint(w, "\n", v.coverage.NothingFound())
		return
	}
	brief := false
	for i, same := range wording.GroupBy(v.Findings, report.Title) {
		f, who := same[0], v.who(wording.Distinct(same, func(f model.Finding) string { return f.Engine }))
		if i < mostInFull && (i == 0 || f.Severity != model.Info) {
			if len(same) > 1 && len(f.Evidence) > 0 {
				f.Evidence = slices.Concat([]string{"On " + f.Engine + ": " + f.Evidence[0]}, f.Evidence[1:])
			}
			f.Engine, f.Pool = who, wording.Some(wording.Distinct(same, func(f model.Finding) string { return f.Pool }))
			fmt.Fprint(w, "\n", report.Text(f))
			continue
		}
		if !brief {
			fmt.Fprintln(w, "\nAlso (--json has the evidence and the remedies):")
		}
		brief = true
		fmt.Fprintf(w, "  %s  on %s\n", report.Title(f), who)
	}
}
