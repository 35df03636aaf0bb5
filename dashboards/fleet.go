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
		{"Where the prompt tokens go", ledgerPanels()},
		{"Prefill by decode", pairPanels()},
		{"Engines: $engine", []panel{engineList(), outlierList(), compatList()}},
	}
}

const missing = `kvscope_finding{kind=~"transfer_stopped|transfer_partial|transfer_failed|handshake_failed", severity!="info"}`

// moving gives each pool a value of movingWords.
var moving = wholePool(`3 * group by (POOL) (
  (kvscope_finding{kind=~"transfer_failed|handshake_failed", severity="critical"} or kvscope_finding{kind="transfer_stopped", severity!="info"})
  unless on (POOL) (` + alerts.EngineReceivedTokens + ` > 0 unless on (ENGINE) ` + missing + `)
)
or 2 * group by (POOL) (` + missing + ` or ` + alerts.TwiceRatio + ` >= 0.25)
or group by (POOL) (` + alerts.ReceivedTokens + ` > 0)
or 0 * group by (POOL) (` + alerts.ReceivedTokens + `)`)

var movingWords = words{"3": word("No", red), "2": word("Partly", orange), "1": word("Yes", green), "0": word("None seen", grey)}

var (
	twiceSteps  = []step{{0, green}, {0.1, orange}, {0.25, red}}
	failedSteps = []step{{0, green}, {0.005, orange}, {0.1, red}}
	cacheSteps  = []step{{0.9, orange}}
)

// unlessFailing caps a share of received tokens. A request that ends in an error has no tokens, so 100% would stand beside failures.
func unlessFailing(received, failed string) string {
	return "((1 - " + failed + ") < (" + received + ") or " + received + " or 1 - " + failed + " == 0)"
}

var (
	poolReceived   = unlessFailing(alerts.TransferredRatio, alerts.FailedRatio)
	engineReceived = unlessFailing(ratio(alerts.EngineReceivedTokens, "("+alerts.EngineReceivedTokens+" + "+alerts.EngineComputedTokens+")"), alerts.EngineFailedRatio)
)

const twoMinutes = " It is a mean over two minutes, so it trails the findings."

func fleetHeadline() []panel {
	return []panel{
		tile{
			title: "KV moving, worst pool", width: 4, unit: units.Short, expr: "max(" + moving + ")", words: movingWords,
			about: "The worst of the chosen pools. No: it has a finding, and no decode without one receives KV. Partly: some decodes or requests go without. " +
				"None seen: no KV and no finding, as in an idle pool.",
		},
		tile{
			title: "KV received, 2 min", width: 4, unit: units.PercentUnit, expr: "min(" + poolReceived + ")",
			about: "Share of decode's uncached prompt tokens whose KV arrived, in the worst pool, and at most the share of transfers that succeed. It has no colour: a router that keeps short prompts from prefill rightly lowers it." + twoMinutes,
		},
		tile{
			title: "Computed twice, 2 min", width: 4, unit: units.PercentUnit, expr: "max(" + alerts.TwiceRatio + ")", steps: twiceSteps,
			about: "Share of the KV that prefill computed and decode then computed again, in the worst pool. It takes traffic, and both sides in sight." + twoMinutes,
		},
		tile{
			title: "Failing, 2 min", unit: units.PercentUnit, expr: "max(" + alerts.FailedRatio + ")", steps: failedSteps, empty: "No transfers",
			about: "Share of the transfers that end in an error, in the worst pool. A transfer that is never tried does not fail." + twoMinutes,
		},
		findingCount("Critical", model.Critical, red),
		findingCount("Warnings", model.Warning, orange),
		tile{
			title: "Engines", width: 2, unit: units.Short, expr: wholePool("count(" + answering + ")"),
			about: "Engines whose metrics kvscope reads now. Compare it with the number that should be running.",
		},
		tile{
			title: "Out of sight", unit: units.Short, steps: anyIs(orange),
			expr:  wholePool(`count(kvscope_source_up{source="vllm", ` + unexpected() + `} == 0 or ` + silentNodes + `) or 0 * count(` + answering + `)`),
			about: "Engines that do not answer, and nodes of any pool whose kvscope does not. A fault there shows nowhere on this page. Fabric lists them.",
		},
	}
}

func causeList() list {
	// The ledger names no kind. A loss that no engine notices is a partial one.
	byLedger := `group by (POOL, kind) (kvscope_finding{kind="transfer_stopped"}@pool) * on (POOL) group_left (cause) topk by (POOL) (1, ` + alerts.LedgerCause + ")" +
		"\nor on (POOL) " + alerts.Labelled(alerts.LedgerCause, "kind", string(model.TransferPartial))
	return list{
		title: "Leading cause, from all nodes together", height: 6, empty: "None: no pool is harmed enough to page, or the rules are not loaded",
		about:   "The cause that a page names, or else the one that the ledger shows. Trust it over a single finding: one node sees only one side.",
		rows:    withAdvice("group by (POOL, kind, cause) (" + alerts.LeadingCause + " or on (POOL) " + byLedger + ")"),
		columns: []column{poolColumn, kindColumn, causeColumn, adviceColumn()},
	}
}

func poolList() list {
	return list{
		title: "Pools", about: "The headline for each pool. Click one to see it alone.", width: 10, height: 8,
		rows: "group by (POOL) (kvscope_engine_info@pool)", key: "POOL", worstFirst: "KV moving",
		columns: []column{
			poolColumn,
			{title: "KV moving", expr: moving, unit: units.Short, words: movingWords},
			{title: "Received", expr: poolReceived, unit: units.PercentUnit},
			{title: "Twice", expr: alerts.TwiceRatio, unit: units.PercentUnit, steps: twiceSteps},
			{title: "Failing", expr: alerts.FailedRatio, unit: units.PercentUnit, steps: failedSteps},
		},
	}
}

func fleetFindings() list {
	l := findingList("Findings", "What each node's kvscope concludes by itself. Click an engine for the meaning, the first step and its charts.", "kvscope_finding@pool")
	l.width, l.height = 14, 8
	return l
}

// tokensBySource stacks vLLM's three sources. of narrows the rates to some engines.
func tokensBySource(computed string, of func(string) string) []line {
	source := func(name, colour string) line {
		return line{legend: name, colour: colour, expr: sum(of(rate(`kvscope_prompt_tokens_total{source="` + name + `"}`)))}
	}
	return []line{source("external_kv_transfer", green), source("local_cache_hit", blue), source("local_compute", computed)}
}

const sourcesNote = "external_kv_transfer also counts offload hits, and loads that failed."

func ledgerPanels() []panel {
	onDecode := func(expr string) string { return wholePool(ofSide(model.RoleDecode, expr)) }
	return []panel{
		chart{
			title: "Decode's prompt tokens by source", unit: tokensPerSecond, width: 12, stacked: true, lines: tokensBySource(orange, onDecode),
			about: "In good health nearly all are transferred or cached. When orange replaces green, decode is doing prefill's work. " + sourcesNote,
		},
		chart{
			title: "The ledger: what became of prefill's work", unit: tokensPerSecond, width: 12, stacked: true,
			about: "Green and blue should fill the space under the dashed line. Red was prefilled for nothing. If the line itself falls while decode stays busy, the router bypasses prefill." + twoMinutes,
			lines: []line{
				{legend: "received by decode", expr: sum(alerts.ReceivedTokens), colour: green},
				{legend: "decode had it already", expr: sum(alerts.CachedTokens), colour: blue},
				{legend: "wasted", expr: sum(alerts.WastedTokens), colour: red},
				{legend: "prefilled", expr: sum(alerts.PrefilledTokens), colour: plain, yardstick: true},
			},
		},
		chart{
			title: "Wasted work, as a share of prefill's", unit: units.PercentUnit, least: 0.25, stacked: true, empty: "No data: it takes traffic, and both sides in sight",
			about: "Prefilled tokens that decode did not get. Red it computed again. Grey it never served: the request was cancelled, dropped or failed. A flicker of grey is only the two sides being read at different moments.",
			lines: []line{
				{legend: "computed twice", expr: ratio(sum(alerts.TwiceTokens), sum(alerts.PrefilledTokens)), colour: red},
				{legend: "never served", expr: ratio(sum(alerts.WastedTokens+" - "+alerts.TwiceTokens), sum(alerts.PrefilledTokens)), colour: grey},
			},
		},
		chart{
			title: "Requests held on prefill", unit: units.Short, empty: needsWorkers,
			about: "Finished requests whose blocks wait for decode. A few come and go; a level that climbs or stays high is a leak.",
			lines: []line{
				{legend: "held", expr: wholePool(sum(overRanks("kvscope_reqs_to_send"))), colour: blue},
				{legend: "overdue", expr: wholePool(sum(overRanks("kvscope_reqs_to_send_overdue"))), colour: red},
			},
		},
		chart{
			title: "Time to first token on decode", unit: units.Seconds, lines: percentiles(onDecode(firstTokens)),
			about: "What users feel of a fault. It includes the transfer or the recomputation, but not the time on prefill.",
		},
	}
}

var (
	firstTokens = rate("kvscope_time_to_first_token_seconds_bucket")
	peerSpeed   = ratio(sumBy("ENGINE, peer", rate("kvscope_nixl_transfer_bytes_total")), sumBy("ENGINE, peer", rate("kvscope_nixl_transfer_seconds_total")))
)

func pairPanels() []panel {
	const reading = " A bad row is a bad prefill, a bad column a bad decode, and a lone cell the link between them."
	perPair := func(counter string) string { return sumBy("ENGINE, peer", rate(counter)) + " > 0" }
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

var kvBytes = rate("kvscope_connector_transfer_size_bytes_sum")

func engineList() list {
	return list{
		title: "Engines side by side", height: 9, key: "ENGINE", worstFirst: "Worst finding",
		about: "Sort by a column to find the engine that differs from its siblings. A dash is a figure that its role or its sources do not give.",
		rows:  "group by (ENGINE, role, instance) (kvscope_engine_info)",
		columns: []column{
			poolColumn, engineColumn, {title: "Role", label: "role"}, nodeColumn,
			{title: "Worst finding", expr: ranked + " or on (ENGINE) 0 * " + answering, unit: units.Short, words: severityWords},
			{title: "KV received", expr: engineReceived, unit: units.PercentUnit},
			{title: "Failing", expr: alerts.EngineFailedRatio, unit: units.PercentUnit, steps: failedSteps},
			{title: "Speed", expr: ratio(kvBytes, rate("kvscope_connector_transfer_duration_seconds_sum")), unit: units.BytesPerSecondSI},
			{title: "Held", expr: "kvscope_reqs_to_send", unit: units.Short},
			{title: "Cache in use", expr: "kvscope_kv_cache_usage_ratio", unit: units.PercentUnit, steps: cacheSteps},
			{title: "First token p99", expr: quantile(0.99, "ENGINE, le", firstTokens), unit: units.Seconds},
		},
	}
}

func outlierList() list {
	return list{
		title: "Slow or failing for nearly all peers", width: 8, height: 8, empty: "None among the engines in sight",
		about:   "Each peer sees only a small share of such an engine's fault, often too small for a finding.",
		rows:    "group by (ENGINE, symptom) (engine:kvscope_outlier:info)",
		columns: append([]column{poolColumn, engineColumn}, labelColumns("symptom")...),
	}
}

func compatList() list {
	const key = "POOL, role, version, model, compat_hash"
	return list{
		title: "Who can pair with whom", width: 16, height: 8, key: key,
		about: "A prefill and a decode can only pair if their hashes are equal. More than one hash in a pool is a rollout, or a mistake.",
		rows:  "group by (" + key + ") (kvscope_engine_info)",
		columns: slices.Concat([]column{poolColumn}, labelColumns("role", "version", "model", "compat_hash"),
			[]column{{title: "Engines", expr: "count by (" + key + ") (kvscope_engine_info)", unit: units.Short, width: 90}}),
	}
}
