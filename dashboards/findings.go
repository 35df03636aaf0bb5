package dashboards

import (
	"slices"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/units"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file has the panels on findings, which more than one dashboard shows.

// answering is the engines that are seen. Without one, a count of zero would be no good news.
const answering = `(kvscope_source_up{source="vllm"} == 1)`

func findingCount(title string, severity model.Severity, colour string) tile {
	return tile{
		title: title, width: 5, unit: units.Short, steps: anyIs(colour),
		about: "Active findings of the severity " + string(severity) + ". Zero speaks only for the engines that kvscope can see.",
		expr:  wholePool(`count(kvscope_finding{severity="` + string(severity) + `"}) or 0 * count(` + answering + `)`),
	}
}

// ranked gives findings the values of severityWords.
const ranked = `3 * kvscope_finding{severity="critical"} or 2 * kvscope_finding{severity="warning"} or kvscope_finding{severity="info"}`

var severityWords = words{"3": word("Critical", red), "2": word("Warning", orange), "1": word("Info", blue), "0": word("None", green)}

// withAdvice adds the label that adviceColumn shows.
func withAdvice(byCause string) string {
	return `label_join(` + byCause + `, "advice", "/", "kind", "cause")`
}

// adviceColumn spells out the causes of some kinds, so that the table needs no manual.
func adviceColumn(kinds ...model.Kind) column {
	advice := words{}
	for _, entry := range catalogue.Entries {
		if len(kinds) > 0 && !slices.Contains(kinds, entry.Kind) {
			continue
		}
		for _, cause := range entry.Causes {
			summary, _ := catalogue.Describe(entry.Kind, cause.Cause)
			remedy := catalogue.SharedRemedy(entry.Kind, cause.Cause)
			advice[string(entry.Kind)+"/"+string(cause.Cause)] = dashboard.ValueMappingResult{Text: new(strings.TrimSpace(summary + " " + remedy))}
		}
	}
	return column{title: "Meaning and first step", label: "advice", words: advice, wrap: true}
}

var (
	kindColumn  = column{title: "Finding", label: "kind", width: 160, runbook: true}
	causeColumn = column{title: "Cause", label: "cause", width: 220, runbook: true}
)

const noFindings = "No finding on the engines that kvscope can see"

// findingList has a row for each of the findings, with more columns at its end.
func findingList(title, about, findings string, more ...column) list {
	const key = "$engine, kind, cause"
	return list{
		title: title, about: about, key: key, empty: noFindings, worstFirst: "Severity",
		rows: withAdvice("group by (" + key + ", instance) (" + findings + ")"),
		columns: append([]column{
			{title: "Severity", expr: wholePool(ranked), unit: units.Short, words: severityWords, width: 90},
			poolColumn, engineColumn, kindColumn, causeColumn,
		}, more...),
	}
}
