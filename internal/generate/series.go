package main

import (
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/metrics"
)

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
