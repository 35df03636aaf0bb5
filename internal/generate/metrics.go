package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/collectors"
	"github.com/kvscope/kvscope/internal/metrics"
)

func metricReference() string {
	var page strings.Builder
	page.WriteString(`# Metrics

kvscope reads its engines once an interval, and a scrape returns the last reading without waiting. What is
unknown has no series: an engine that does not answer has none of the last table. The usual ` + "`go_*` and\n`process_*`" + ` series are there too.
`)
	last := len(metrics.Sections) - 1
	for _, section := range slices.Concat(metrics.Sections[:last], ofSources(), metrics.Sections[last:]) {
		fmt.Fprintf(&page, "\n## %s\n\n", section.Title)
		if section.About != "" {
			page.WriteString(section.About + "\n\n")
		}
		page.WriteString("| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n")
		for _, m := range section.Metrics {
			fmt.Fprintf(&page, "| `%s` | %s | %s | %s |\n", m.Name, m.Type, strings.Join(m.Labels, ", "), m.Help)
		}
	}
	return page.String()
}

// ofSources returns a section for each source that declares metrics of its own.
func ofSources() (sections []*metrics.Section) {
	for _, source := range collectors.All(&collectors.Options{}) {
		if about := source.Describe(); len(about.Metrics) > 0 {
			sections = append(sections, &metrics.Section{Title: "From the source `" + about.Name + "`", Metrics: about.Metrics})
		}
	}
	return sections
}

// recordedReference lists the recorded series that are meant for dashboards and queries.
func recordedReference() string {
	var page strings.Builder
	page.WriteString(`
## Recorded by the rules

Prometheus makes these from all nodes. They have the labels ` + "`pool`" + ` and, if your series do, ` + "`cluster`" + `. The rules record
others for their own use, which may change.

| Series | Meaning |
|---|---|
`)
	for _, group := range alerts.Groups(alerts.Defaults()) {
		for _, rule := range group.Rules {
			if rule.Help != "" {
				fmt.Fprintf(&page, "| `%s` | %s |\n", rule.Record, rule.Help)
			}
		}
	}
	return page.String()
}

func seriesCap() string {
	var page strings.Builder
	fmt.Fprintf(&page, `
## How many series

Whatever its engines do, a node has at most

    %d + engines × (%d + GPUs + ports) + %d × ranks + %d × flows + %d × GPUs + XIDs + %d × ports

An engine counts until five minutes after it has left. A flow is an engine with one traced peer and one operation, and an engine has at
most %d. XIDs are the codes that each GPU has reported, and ports are RDMA ports.

| Engines | Ranks | Flows | GPUs | Ports | Cap |
|---|---|---|---|---|---|
`, metrics.NodeSeries, metrics.EngineSeries, metrics.RankSeries, metrics.FlowSeries, metrics.GPUSeries, metrics.PortSeries, metrics.MaxFlows)
	for _, s := range []metrics.Size{
		{Engines: 1, Ranks: 8, Flows: 60, GPUs: 8, Ports: 8},
		{Engines: 8, Ranks: 8, Flows: 8 * 60, GPUs: 8, Ports: 8},
		{Engines: 80, Ranks: 80, Flows: 1000, GPUs: 8, Ports: 8},
		{Engines: 80, Ranks: 80, Flows: 80 * metrics.MaxFlows, GPUs: 8, Ports: 8},
	} {
		fmt.Fprintf(&page, "| %d | %d | %d | %d | %d | %d |\n", s.Engines, s.Ranks, s.Flows, s.GPUs, s.Ports, s.Cap())
	}
	page.WriteString("\nOver a pool, flows grow as decodes × prefills. [Figures](figures.md) has the count for a fleet.\n")
	return page.String()
}
