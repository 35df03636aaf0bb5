package dashboards

import (
	"slices"

	"github.com/grafana/grafana-foundation-sdk/go/units"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/internal/model"
)

func fleetRows() []row {
	return []row{
		{"What is wrong now", []panel{causeList(), poolList(), fleetFindings()}},
		{"The ledger", ledgerPanels()},
		{"Prefill by decode", pairPanels()},
		{"Engines: $engine", []panel{engineList(), outlierList(), compatList()}},
	}
}

// Red is where an alert begins, by default. Orange is well above what a healthy pool shows.
var (
	twiceSteps  = []step{{0, green}, {0.1, orange}, {alerts.TwiceShare, red}}
	failedSteps = []step{{0, green}, {0.005, orange}, {0.1, red}}
	cacheSteps  = []step{{0.9, orange}}
)

const twoMinutes = " It is a mean over two minutes, so it trails the findings."

func fleetHeadline() []panel {
	return append(ledgerTiles(),
		tile{
			title: "Failing, 2 min", width: 5, unit: units.PercentUnit, expr: "max($failedRatio)", steps: failedSteps, empty: "No transfers",
			about: "Share of the transfers that end in an error, in the worst pool. A transfer that is never tried does not fail." + twoMinutes,
		},
		findingCount("Critical", model.Critical, red),
		findingCount("Warnings", model.Warning, orange),
		tile{
			title: "Engines", width: 5, unit: units.Short, expr: wholePool("count(" + answering + ")"),
			about: "Engines whose metrics kvscope reads now. Compare it with the number that should be running.",
		},
		tile{
			title: "Out of sight", width: 4, unit: units.Short, steps: anyIs(orange),
			expr:  wholePool(`count(kvscope_source_up{source="vllm", reason!~"$expected"} == 0 or ` + silentNodes + `) or 0 * count(` + answering + `)`),
			about: "Engines that do not answer, and nodes of any pool whose kvscope does not. A fault there shows nowhere on this page. Fabric lists them.",
		},
	)
}

func fleetFindings() list {
	l := findingList("Findings", "What each node's kvscope concludes by itself. Click an engine for the meaning, the first step and its charts.", "kvscope_finding@pool")
	l.height = 8
	return l
}

// tokensBySource stacks vLLM's three sources. of narrows the rates to some engines.
func tokensBySource(computed string, of func(string) string) []line {
	source := func(name, colour string) line {
		return line{legend: name, colour: colour, expr: sum(of(rate(`kvscope_prompt_tokens_total{source="` + name + `"}`)))}
	}
	return []line{source("external_kv_transfer", green), source("local_cache_hit", blue), source("local_compute", computed)}
}

const sourcesNote = "These are vLLM's own counts: unlike the ledger's, external_kv_transfer includes offload hits and loads that failed."

var (
	firstTokens = rate("kvscope_time_to_first_token_seconds_bucket")
	peerSpeed   = ratio(sumBy("$engine, peer", rate("kvscope_nixl_transfer_bytes_total")), sumBy("$engine, peer", rate("kvscope_nixl_transfer_seconds_total")))
)

func pairPanels() []panel {
	const reading = " A bad row is a bad prefill, a bad column a bad decode, and a lone cell the link between them."
	perPair := func(counter string) string { return sumBy("$engine, peer", rate(counter)) + " > 0" }
	return []panel{
		matrix{
			title: "Speed by pair", unit: units.BytesPerSecondSI, byPeer: wholePool(peerSpeed),
			about: "Speed of one rank's transfers. Small transfers look slow." + reading,
		},
		matrix{
			title: "Failures by pair", unit: perMinute, steps: anyIs(red),
			// A failed handshake never reaches NIXL, so only the log has it.
			byPeer: wholePool("60 * (" + perPair("kvscope_nixl_failed_transfers_total") +
				"\nor " + perPair(`kvscope_log_failures_total{kind=~"handshake_failed|transfer_failed", peer!=""}`) +
				"\nor 0 * (" + perPair("kvscope_nixl_transfers_total") + "))"),
			about: "Failed transfers, or else the failures in the log. A dash means that the pair tried nothing." + reading,
		},
	}
}

var (
	kvBytes         = rate("kvscope_connector_transfer_size_bytes_sum")
	engineHandOvers = rate("kvscope_handovers_offered_total") + " or " + rate("kvscope_handovers_received_total")
)

func engineList() list {
	return list{
		title: "Engines side by side", height: 9, key: "$engine", worstFirst: "Worst finding",
		about: "Sort by a column to find the engine that differs from its siblings. Hand-overs are those that a prefill offers or a decode receives. A dash is a figure that its role or its sources do not give.",
		rows:  "group by ($engine, role, instance) (kvscope_engine_info)",
		columns: []column{
			poolColumn, engineColumn, {title: "Role", label: "role"}, nodeColumn,
			{title: "Worst finding", expr: ranked + " or on ($engine) 0 * " + answering, unit: units.Short, words: severityWords},
			{title: "Hand-overs", expr: engineHandOvers, unit: perSecond},
			{title: "Failing", expr: "$engineFailedRatio", unit: units.PercentUnit, steps: failedSteps},
			{title: "Speed", expr: ratio(kvBytes, rate("kvscope_connector_transfer_duration_seconds_sum")), unit: units.BytesPerSecondSI},
			{title: "Held", expr: "kvscope_handovers_held", unit: units.Short},
			{title: "Cache in use", expr: "kvscope_kv_cache_usage_ratio", unit: units.PercentUnit, steps: cacheSteps},
			{title: "First token p99", expr: quantile(0.99, "$engine, le", firstTokens), unit: units.Seconds},
		},
	}
}

func outlierList() list {
	return list{
		title: "Slow or failing for nearly all peers", width: 8, height: 8, empty: "None among the engines in sight",
		about:   "Each peer sees only a small share of such an engine's fault, often too small for a finding.",
		rows:    "group by ($engine, symptom) ($outlier)",
		columns: append([]column{poolColumn, engineColumn}, labelColumns("symptom")...),
	}
}

func compatList() list {
	const key = "$pool, role, version, model, compat_hash"
	return list{
		title: "Who can pair with whom", width: 16, height: 8, key: key,
		about: "A prefill and a decode can only pair if their hashes are equal. More than one hash in a pool is a rollout, or a mistake.",
		rows:  "group by (" + key + ") (kvscope_engine_info)",
		columns: slices.Concat([]column{poolColumn}, labelColumns("role", "version", "model", "compat_hash"),
			[]column{{title: "Engines", expr: "count by (" + key + ") (kvscope_engine_info)", unit: units.Short, width: 90}}),
	}
}
