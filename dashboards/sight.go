package dashboards

import (
	"github.com/grafana/grafana-foundation-sdk/go/units"

	"github.com/kvscope/kvscope/alerts"
)

// This file has the panels on what kvscope cannot see.

// silentNodes finds kvscope's targets by what they last served or by their job, as the alert KVScopeDown does.
const silentNodes = `group by ($node) (
  $up == 0 and on ($target) max_over_time(kvscope_build_info[1d]) or $up{job=~".*kvscope.*"} == 0
  or ` + alerts.Stalled + `
)`

// sourcesDown selects the sources that are down. A node's own sources belong to no pool, so it takes those of the whole cluster.
func sourcesDown(reasons string) string {
	return `(kvscope_source_up{` + reasons + `} or kvscope_source_up{engine="", ` + reasons + `}@cluster) == 0`
}

var downSources = sourcesDown(`reason!~"$expected"`)

func sightPanels() []panel {
	const sourceKey = "$engine, instance, source, reason"
	gap := func(what, expr string) string { return alerts.Labelled(expr, "gap", what) }
	return []panel{
		list{
			title: "Sources that give nothing", width: 14, height: 8, key: sourceKey, worstFirst: "Should work", empty: "No source is down on the nodes that answer",
			about: "Panels that need these stay empty. A row without an engine is the node's own source. kvscope doctor on that node says how to mend each.",
			rows:  "group by (" + sourceKey + ") (" + sourcesDown(`reason!=""`) + ")",
			columns: append([]column{
				{
					title: "Should work", unit: units.Short, width: 110, words: words{"1": word("yes", orange), "0": word("no", grey)},
					expr: "1 + (" + downSources + ") or " + sourcesDown(`reason!=""`),
				},
				nodeColumn, poolColumn, engineColumn,
			}, labelColumns("source", "reason")...),
		},
		list{
			title: "Faults that would go unnoticed", width: 10, height: 8, empty: "No detector is blind on the engines in sight",
			about:   "Detectors that cannot tell whether the engine is healthy. /api/v1/engines on its node says what each lacks.",
			rows:    "group by ($engine, detector) (kvscope_detector_covered == 0)",
			columns: append([]column{poolColumn, engineColumn}, labelColumns("detector")...),
		},
		list{
			title: "Silent nodes", width: 8, height: 6, empty: "None among Prometheus's targets",
			about: "Prometheus cannot scrape their kvscope, or it has judged nothing for five minutes. Their engines are missing from every panel.",
			rows:  silentNodes, columns: []column{{title: "Node", label: "instance"}},
		},
		list{
			title: "Readings that cannot be trusted", width: 16, height: 6, empty: "None on the nodes that answer",
			about: "A zero elsewhere on this page means nothing for these.",
			rows: "group by ($node, gap, subject) (label_join(" +
				gap("counter is stuck at its maximum", onPorts("kvscope_rdma_saturated")) +
				"\nor " + gap("counter cannot be read", onPorts("kvscope_rdma_unreadable")) +
				"\nor " + gap("port does not answer", onPorts("kvscope_rdma_port_answering == 0")) +
				"\nor " + gap("GPU does not answer", onGPUs("kvscope_gpu_up == 0")) +
				"\nor " + gap("some transfers are not traced", "kvscope_nixl_untraced > 0") +
				`, "subject", " ", "engine", "gpu", "device", "port", "counter"))`,
			columns: append([]column{nodeColumn}, labelColumns("subject", "gap")...),
		},
	}
}
