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
	"github.com/kvscope/kvscope/internal/wording"
)

// What fits on a screen: findings with their evidence, rows of engines, and notes on what cannot be seen.
const mostInFull, mostRows, mostGaps = 2, 12, 5

// Print writes the check-up for a terminal.
func (c *Checkup) Print(w io.Writer) {
	if len(c.Engines) == 0 {
		fmt.Fprintf(w, "No vLLM or SGLang engine was found on %s.\n", c.node)
		fmt.Fprint(w, report.Wrap("", report.NoEngineHint))
		return
	}
	fmt.Fprintf(w, "Looked at %s for %s.\n\n", c.node, c.took.Round(time.Second))
	c.printEngines(w)
	c.printFindings(w)
	fmt.Fprint(w, c.coverage.Conclusion(c.Findings))
	c.printGaps(w)
}

func (c *Checkup) printEngines(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ENGINE\tROLE\tPOOL\tVERSION\tSIDE CHANNEL\tHELD\tPATH\tSEEN")
	engines := c.Engines
	if len(engines) > mostRows {
		engines = c.troubledFirst()[:mostRows-1]
	}
	for _, a := range engines {
		e, channel, held, path := a.Engine, "-", "-", "-"
		if a.Route != nil {
			path = string(a.Route.Path)
		}
		if socket := a.SideChannel; socket != nil {
			channel = fmt.Sprintf("%d %s", socket.Port, map[bool]string{true: "listens", false: "CLOSED"}[socket.Listening])
		}
		if count, _, known := report.Held(e); known {
			held = fmt.Sprint(count)
		}
		sources := report.Sources(e)
		seen := slices.DeleteFunc(slices.Sorted(maps.Keys(sources)), func(source string) bool { return sources[source] != nil })
		if len(seen) == len(sources) {
			seen = []string{"all"}
		}
		version, _, _ := strings.Cut(e.Version, "+")
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", e.Name, a.Role, e.Pool, cmp.Or(version, "-"), channel, held, path, cmp.Or(strings.Join(seen, ","), "nothing"))
	}
	table.Flush()
	if left := len(c.Engines) - len(engines); left > 0 {
		fmt.Fprintf(w, "and %d more (--json has them all)\n", left)
	}
}

// troubledFirst puts the engines in the order of their most important findings.
func (c *Checkup) troubledFirst() []model.Assessment {
	place := func(a model.Assessment) int {
		if at := slices.IndexFunc(c.Findings, func(f model.Finding) bool { return f.Engine == a.Engine.Name }); at >= 0 {
			return at
		}
		return len(c.Findings)
	}
	return slices.SortedStableFunc(slices.Values(c.Engines), func(a, b model.Assessment) int { return place(a) - place(b) })
}

// printFindings gives a fault that several engines share once, and the lesser ones a line each.
func (c *Checkup) printFindings(w io.Writer) {
	brief := false
	for i, same := range wording.GroupBy(c.Findings, report.Title) {
		f, who := same[0], report.Who(wording.Distinct(same, func(f model.Finding) string { return f.Engine }), len(c.Engines))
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

// printGaps says what cannot be read, and how to see it. The detectors that cannot tell follow from that, and are left to --json.
func (c *Checkup) printGaps(w io.Writer) {
	notes := c.earlierFailures()
	gaps, absent := report.SourceGaps(c.Status)
	for _, gap := range gaps {
		first := gap.Details[0]
		if len(gap.Details) > 1 {
			gap.What += "; for " + first.Who
		}
		notes = append(notes, fmt.Sprintf("On %s, %s: %s.", gap.Who, gap.What, first.Why))
	}
	if len(notes) > mostGaps {
		notes = append(notes[:mostGaps-1], fmt.Sprintf("%d more: see --json.", len(notes)-mostGaps+1))
	}
	if len(notes) > 0 {
		fmt.Fprintln(w, "\nTo see more:")
	}
	for _, note := range notes {
		fmt.Fprint(w, report.Wrap("  - ", note))
	}
	if absent != "" {
		fmt.Fprintf(w, "\n%s\n", absent)
	}
}

// earlierFailures tells of the failures in the engines' logs that are too old to be findings.
func (c *Checkup) earlierFailures() (notes []string) {
	causesOf := func(engine string) string {
		var causes []string
		for _, cause := range c.earlier[engine] {
			if !slices.ContainsFunc(c.Findings, func(f model.Finding) bool { return f.Engine == engine && f.Cause == cause }) {
				causes = append(causes, string(cause))
			}
		}
		return strings.Join(causes, ", ")
	}
	for _, names := range wording.GroupBy(slices.Sorted(maps.Keys(c.earlier)), causesOf) {
		if causes := causesOf(names[0]); causes != "" {
			notes = append(notes, fmt.Sprintf("On %s, earlier failures in the log (%s): pipe it to `kvscope explain`.", report.Who(names, len(c.Engines)), causes))
		}
	}
	return notes
}
