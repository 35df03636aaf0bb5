package dashboards

import (
	"slices"

	"github.com/grafana/grafana-foundation-sdk/go/units"

	"github.com/kvscope/kvscope/alerts"
)

// What an empty panel lacks.
const (
	needsWorkers = "No data: kvscope cannot read the workers' memory"
	needsProbes  = "No transfers here, or kvscope is not tracing them"
	noTransfers  = "No transfers seen on this side"
)

// engineRows add up several engines where they are chosen, so that All does not draw a thousand lines.
func engineRows() []row {
	return []row{
		{"Transfers: $engine", transferPanels()},
		{"Blocks that prefill holds for decode", heldPanels()},
		{"Requests that wait for their other leg (SGLang)", legPanels()},
		{"Handshakes and failures", handshakePanels()},
		{"Requests", requestPanels()},
	}
}

var (
	offered         = sum(rate("kvscope_handovers_offered_total"))
	received        = sum(rate("kvscope_handovers_received_total"))
	transfers       = sum(rate("kvscope_connector_transfer_size_bytes_count"))
	failedTransfers = sum(rate("kvscope_connector_failed_transfers_total"))
	held            = sum(overRanks("kvscope_reqs_to_send"))
	overdue         = sum(overRanks("kvscope_reqs_to_send_overdue"))
)

const cacheUsage = "max(kvscope_kv_cache_usage_ratio)"

func engineHeadline() []panel {
	findings := findingList("Findings", "What the node's kvscope concludes. The evidence is on its status page, at the node's address. "+
		"Where the cause is undetermined, Fleet may know it.", "kvscope_finding", adviceColumn())
	findings.height = 7
	return []panel{
		tile{
			title: "Worst finding", unit: units.Short, words: severityWords, expr: "max(" + ranked + ") or 0 * count(" + answering + ")",
			about: "The highest severity among the findings below. None is only shown while the engine answers.",
		},
		tile{
			title: "Hand-overs offered", unit: perSecond, empty: "–", expr: offered,
			about: "Requests finished for hand-over. Only a prefill has any.",
		},
		tile{
			title: "Hand-overs received", unit: perSecond, empty: "–", expr: received,
			about: "Requests whose KV arrived, however many ranks moved it. Only a decode has any. Fleet sets them against the offers.",
		},
		tile{
			title: "Transfers failing", unit: units.PercentUnit, steps: failedSteps, empty: "No transfers",
			expr:  ratio(failedTransfers, "("+failedTransfers+" + "+transfers+")"),
			about: "Share of this side's transfers that end in an error.",
		},
		tile{title: "Requests held", unit: units.Short, expr: held, about: "Finished requests whose blocks wait for decode, on the rank that has most."},
		tile{title: "Overdue", unit: units.Short, expr: overdue, steps: anyIs(orange), about: "Held requests that are past their deadline, and should have been freed."},
		tile{
			title: "KV cache in use", unit: units.PercentUnit, expr: cacheUsage, steps: append([]step{{0, plain}}, cacheSteps...),
			about: "It includes the held blocks. A full cache makes new requests wait.",
		},
		tile{
			title: "First token p99", unit: units.Seconds, expr: quantile(0.99, "le", firstTokens), empty: "No requests",
			about: "Time to the first token that 99% of the requests beat, as well as the engine's buckets tell.",
		},
		findings, identityList(),
	}
}

func identityList() list {
	return list{
		title: "Chosen engines", height: 4, key: "$engine",
		about: "The other panels add these up, or show the worst. Click the node for its links.",
		rows:  "group by ($engine, instance, role, model, version, compat_hash) (kvscope_engine_info)",
		columns: slices.Concat(
			[]column{poolColumn, engineColumn, {title: "Node", label: "instance", width: 160, link: drillDown("Open its links", alerts.FabricDashboard, "pool", "engine")}},
			labelColumns("role", "model", "version", "compat_hash"),
			[]column{{
				title: "Sources down", unit: units.Short, steps: anyIs(orange),
				expr: sumBy("$engine", `1 - kvscope_source_up{reason!~"$expected"}`), link: drillDown("See what kvscope lacks", alerts.FabricDashboard, "pool", "engine"),
			}}),
	}
}

func transferPanels() []panel {
	perTransfer := func(counter string) string {
		return ratio(sum(rate(counter)), sum(rate("kvscope_nixl_transfers_total")))
	}
	return []panel{
		chart{
			title: "Prompt tokens by source", unit: tokensPerSecond, stacked: true, lines: tokensBySource(purple, func(all string) string { return all }),
			about: "Prefill should compute, and decode only what the router keeps from prefill. " + sourcesNote,
		},
		chart{
			title: "Hand-overs", unit: perSecond,
			about: "In requests, whatever the ranks. Long prompts that a decode computes are lost hand-overs, or else the router's choice: Fleet tells which.",
			lines: []line{
				{legend: "offered", expr: offered, colour: blue},
				{legend: "received", expr: received, colour: green},
				{legend: "failed", expr: sum(rate("kvscope_handovers_failed_total")), colour: red},
				{legend: "long prompts computed", expr: sum(rate("kvscope_long_prompts_computed_total")), colour: purple},
			},
		},
		chart{
			title: "Time of a transfer", unit: units.Seconds, empty: noTransfers, lines: percentiles(rate("kvscope_connector_transfer_duration_seconds_bucket")),
			about: "Successful transfers only. It includes up to one engine step, and grows with the prompts: see the speed before you blame the link.",
		},
		chart{
			title: "Speed by peer", unit: units.BytesPerSecondSI, empty: needsProbes,
			about: "Speed of one rank's transfers. One low line is that peer or its link; all low is this engine.",
			lines: []line{{legend: "{{other}}", expr: "min by (other) (" + withPeerNames(peerSpeed) + ")"}},
		},
		chart{
			title: "Descriptors per transfer", unit: units.Short, empty: needsProbes,
			about: "Before merging they follow the prompts' length, and a jump without longer prompts is a change of layout or block size. After merging they swing widely in good health.",
			lines: []line{
				{legend: "before merging", expr: perTransfer("kvscope_nixl_descriptors_total"), colour: blue},
				{legend: "after merging", expr: perTransfer("kvscope_nixl_merged_descriptors_total"), colour: grey},
			},
		},
		chart{
			title: "Oldest open transfer", unit: units.Seconds, least: 1, empty: needsProbes,
			about: "Near zero in good health. A steady climb is a transfer that hangs, which no counter of failures shows.",
			lines: []line{{legend: "age", expr: "max(kvscope_nixl_oldest_open_transfer_age_seconds)", colour: blue}},
		},
	}
}

func heldPanels() []panel {
	return []panel{
		chart{
			title: "Held requests against cache usage", unit: units.Short,
			about: "If the cache fills as the held requests rise, stranded blocks are the cause, and not load. The requests are missing where kvscope cannot read the workers' memory.",
			lines: []line{
				{legend: "held", expr: held, colour: blue},
				{legend: "overdue", expr: overdue, colour: red},
				{legend: "cache in use (right)", expr: cacheUsage, colour: plain, reference: true, share: true},
			},
		},
		chart{
			title: "Oldest held request", unit: units.Seconds, least: 1, empty: needsWorkers,
			about: "At the lease, requests are expiring unfetched. Above it, decode keeps renewing them while they queue, or expiry is stuck.",
			lines: []line{
				{legend: "age", expr: "max(kvscope_reqs_to_send_oldest_age_seconds)", colour: blue},
				{legend: "lease", expr: "max(kvscope_connector_lease_seconds)", colour: plain, reference: true},
			},
		},
		chart{
			title: "Expired unfetched", unit: perSecond,
			about: "Hand-overs whose blocks were freed before decode came. Clients that cancel cause a few. The siblings of a request with n above 1 are left out.",
			lines: []line{{legend: "expired", expr: sum(rate("kvscope_handovers_expired_total")), colour: orange}},
		},
	}
}

func legPanels() []panel {
	const onlySGLang = "No data: only SGLang's requests wait on both sides at once"
	return []panel{
		chart{
			title: "Waiting for a hand-over", unit: units.Short, empty: onlySGLang,
			about: "Both sides get each request at once, so choose all of a pool's engines: the two lines should match. One that climbs alone has lost its other leg.",
			lines: []line{{legend: "{{role}}", expr: "sum by (role) (kvscope_legs_waiting * on ($engine, instance) group_left (role) kvscope_engine_info)"}},
		},
		chart{
			title: "Oldest in each queue", unit: units.Seconds, least: 1, empty: needsWorkers,
			about: "By what the requests wait for. A steady climb is a stall, in which SGLang's own gauges stand still.",
			lines: []line{{legend: "{{stage}}", expr: "max by (stage) (kvscope_queue_oldest_age_seconds)"}},
		},
		chart{
			title: "Banned decodes", unit: units.Short, least: 1, empty: needsWorkers,
			about: "Decode ranks that a prefill refuses to write to. One that has died stays banned and does no harm, so look for a rise as failures begin.",
			lines: []line{{legend: "banned", expr: "max(kvscope_banned_peers)", colour: red}},
		},
	}
}

func handshakePanels() []panel {
	byCause := func(title, about, kinds string) chart {
		return chart{
			title: title, unit: units.Short, empty: "No data: kvscope cannot read the engine's log", about: about + " Each point counts the five minutes before it.",
			lines: []line{
				{legend: "all causes", colour: plain, reference: true, expr: sum(lately("kvscope_log_failures_total{"+kinds+"}")) + ` or 0 * count(kvscope_source_up{source="logs"} == 1)`},
				{legend: "{{cause}}", expr: sumBy("cause", lately("kvscope_log_failures_total{"+kinds+"}")) + " > 0"},
			},
		}
	}
	return []panel{
		byCause("Failed handshakes by cause, in 5 min", "Requests that failed because the peers could not connect, from the log.", `kind="handshake_failed"`),
		byCause("Other logged failures by cause, in 5 min", "Failed transfers, expired blocks and bad settings, from the log.", `kind!="handshake_failed"`),
		chart{
			title: "Peers and handshakes", unit: units.Short, empty: needsWorkers,
			about: "A handshake takes a few seconds, so one that stays under way is stuck. Peers that have died linger in the count.",
			lines: []line{
				{legend: "peers connected", expr: "max(kvscope_connector_peers)", colour: blue},
				{legend: "handshakes under way", expr: "max(kvscope_connector_handshakes_in_flight)", colour: purple},
			},
		},
	}
}

func requestPanels() []panel {
	return []panel{
		chart{
			title: "Time to first token", unit: units.Seconds, lines: percentiles(firstTokens), empty: "No requests seen",
			about: "On decode it includes the transfer, or the recomputation where no KV came.",
		},
		chart{
			title: "Running and waiting", unit: units.Short,
			about: "Deferred requests are the waiting ones that wait for KV, a LoRA or a grammar, and not for room.",
			lines: []line{
				{legend: "running", expr: sum("kvscope_requests_running"), colour: blue},
				{legend: "waiting", expr: sum("kvscope_requests_waiting"), colour: purple},
				{legend: "deferred", expr: sum("kvscope_requests_deferred"), colour: orange},
				{legend: "KV may yet come", expr: sum("kvscope_handovers_waiting"), colour: plain, reference: true},
			},
		},
		chart{
			title: "Requests that ended in an error", unit: perSecond,
			about: "A failed transfer lands here unless decode's failure policy is to recompute.",
			lines: []line{{legend: "errors", expr: sum(rate("kvscope_errored_requests_total")), colour: red}},
		},
	}
}
