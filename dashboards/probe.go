package dashboards

import (
	"github.com/grafana/grafana-foundation-sdk/go/units"

	"github.com/kvscope/kvscope/internal/model"
)

func probePanels() []panel {
	const key, noProbe = "$node, check, target", "No kvscope probe --every is scraped"
	best := maxBy(key, "kvscope_probe_speed_bytes_per_second")
	outcomes := words{string(model.ProbeOK): word("ok", green)}
	for _, f := range model.ProbeFailures {
		colour := red
		if f.Kind == "" {
			colour = orange
		}
		outcomes[string(f.Outcome)] = word(string(f.Outcome), colour)
	}
	return []panel{
		list{
			title: "Last round of each probe", width: 16, height: 8, key: key, worstFirst: "Failed, 1 h", empty: noProbe,
			about: "The canary moves bytes through NIXL without vLLM, and belongs to no pool. Red blames the fabric; orange means that the probe could not run.",
			rows:  "group by (" + key + ", outcome) (kvscope_probe_outcome)",
			columns: []column{
				{title: "From", label: "instance", width: 160}, {title: "To", label: "target"}, {title: "Check", label: "check"},
				{title: "Outcome", label: "outcome", words: outcomes},
				{title: "Failed, 1 h", expr: sumBy(key, "increase(kvscope_probe_failures_total[1h])"), unit: units.Short, steps: []step{{aboveZero, orange}}},
				{title: "Handshake", expr: "kvscope_probe_handshake_seconds", unit: units.Seconds},
				{title: "Best speed", expr: "kvscope_probe_speed_bytes_per_second", unit: units.BytesPerSecondSI},
			},
		},
		chart{
			title: "Probe's speed, by transport", unit: units.BytesPerSecondSI, empty: noProbe,
			about: "The best speed of each probe's last round, under each transport that UCX chose in it. A gap is a round that failed.",
			lines: []line{{
				legend: "{{instance}} to {{target}}, {{transport}}",
				expr: "group by (" + key + ", transport) (kvscope_probe_transport_info) * on (" + key + ") group_left () " + best +
					"\nor on (" + key + ") " + best,
			}},
		},
	}
}
