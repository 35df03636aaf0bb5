package dashboards

import (
	"github.com/grafana/grafana-foundation-sdk/go/units"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/internal/model"
)

// This file has Fleet's panels on the ledger: what prefill offered, and what became of it.

func handOvers(state string) string { return `$handOvers{state="` + state + `"}` }

// ofAllPools sums a figure that takes both sides. It has no value while a pool lacks it, since the others' sum would pass for the whole.
func ofAllPools(figure string) string {
	return sum(figure) + " unless on () ($handOvers unless on ($pool) " + figure + ")"
}

const (
	bothSides = "Unknown: a side is out of sight"
	// troubled are the findings of engines that go without some KV, or may.
	troubled = `kvscope_finding{kind=~"transfer_stopped|transfer_partial|transfer_failed|handshake_failed|engine_hung", severity!="info"}`
)

// moving gives each pool a value of movingWords. Red takes proof: the ledger's verdict, failures, a hang, or a prefill's own memory.
// The verdict of a stop stands until most hand-overs arrive again, so it is red only while none does.
var moving = wholePool(`4 * group by ($pool) (
  $unmuted{kind="transfer_stopped"} unless on ($pool) ` + rate("kvscope_handovers_received_total") + ` > 0
  or (
    kvscope_finding{kind=~"transfer_failed|handshake_failed|engine_hung", severity="critical"}
    or ` + ofSide(model.RolePrefill, `kvscope_finding{kind="transfer_stopped", severity="critical"}`) + `
  ) unless on ($pool) ($engineReceived@pool > 0 unless on ($engine) ` + troubled + `)
)
or 3 * group by ($pool) ($unmuted or ` + troubled + ` unless ` + suspicions + `)
or 2 * group by ($pool) (` + suspicions + ` or $twiceRatio >= $twiceShare)
or group by ($pool) (` + handOvers("received") + ` > 0)
or 0 * group by ($pool) (` + handOvers("received") + `)`)

// suspicions are what decodes make of missing KV. The router may have chosen so.
var suspicions = ofSide(model.RoleDecode, `kvscope_finding{`+alerts.RecomputedKinds+`, severity!="info"}`)

var movingWords = words{
	"4": word("No", red), "3": word("Partly", orange), "2": word("In doubt", orange), "1": word("Yes", green), "0": word("None seen", grey),
}

const lostNote = " Cancelled requests and unwatched decodes count too, so it has no colour: KV moving says whether a loss is proved."

func ledgerTiles() []panel {
	return []panel{
		tile{
			title: "KV moving, worst pool", width: 4, unit: units.Short, expr: "max(" + moving + ")", words: movingWords,
			about: "No: the ledger has proved a stop and nothing arrives, or an engine shows a grave fault and no sound decode receives KV. " +
				"Partly: a loss is proved, or some engines fail or hang. In doubt: decode computes long prompts, which the router may have chosen. " +
				"None seen: no KV and no finding, as in an idle pool.",
		},
		tile{
			title: "Offered, 2 min", width: 5, unit: perSecond, expr: sum(handOvers("offered")), empty: "No prefill in sight",
			about: "Requests that prefill finished for hand-over. Each must arrive, whatever the router's policy." + twoMinutes,
		},
		tile{
			title: "Received, 2 min", width: 5, unit: perSecond, expr: sum(handOvers("received")), empty: "No decode in sight",
			about: "Hand-overs whose KV a decode received." + twoMinutes,
		},
		tile{
			title: "Lost, 2 min", width: 5, unit: perSecond, expr: ofAllPools(handOvers("lost")), empty: bothSides,
			about: "Hand-overs that were offered, and neither arrived, failed nor still wait. It takes both sides of every chosen pool." + lostNote + twoMinutes,
		},
		tile{
			title: "Prefill time wasted, 2 min", width: 5, unit: secondsPerSecond, expr: ofAllPools("$wastedSeconds"), empty: bothSides,
			about: "Seconds a second that prefill spent on hand-overs that were lost or failed. The requests of one batch each count its time." + twoMinutes,
		},
	}
}

func causeList() list {
	withCause := func(kinds string) string {
		return "group by ($pool, kind) (" + kinds + ") * on ($pool) group_left (cause) topk by ($pool) (1, $ledgerCause)"
	}
	// A stop is also a grave partial loss, and a recomputed loss may strand blocks too.
	verdict := "(" + `$unmuted{kind="transfer_stopped"} or on ($pool) $unmuted{kind="transfer_partial"} or on ($pool) ` + "$unmuted)"
	causes := "$leading" +
		"\nor on ($pool) " + withCause(verdict) +
		"\nor on ($pool) " + alerts.Labelled(verdict, "cause", model.Undetermined) +
		"\nor on ($pool) " + withCause(wholePool(suspicions))
	return list{
		title: "Leading cause, from all nodes together", height: 6, empty: "None: no pool pages or has a proved loss, or the rules are not loaded",
		about:   "The cause that a page names, or else the ledger's verdict, or else what the ledger makes of a decode's suspicion. Trust it over a single finding: one node sees only one side.",
		rows:    withAdvice("group by ($pool, kind, cause) (" + causes + ")"),
		columns: []column{poolColumn, kindColumn, causeColumn, adviceColumn()},
	}
}

func poolList() list {
	return list{
		title: "Pools", about: "The headline for each pool. Click one to see it alone. A dash is not known: Lost and Wasted take both sides in sight.", height: 6,
		rows: "group by ($pool) (kvscope_engine_info@pool)", key: "$pool", worstFirst: "KV moving",
		columns: []column{
			poolColumn,
			{title: "KV moving", expr: moving, unit: units.Short, words: movingWords},
			{title: "Offered", expr: handOvers("offered"), unit: perSecond},
			{title: "Received", expr: handOvers("received"), unit: perSecond},
			{title: "Lost", expr: handOvers("lost"), unit: perSecond},
			{title: "Wasted", expr: "$wastedSeconds", unit: secondsPerSecond},
			{title: "Computed twice", expr: "$twiceRatio", unit: units.PercentUnit, steps: twiceSteps},
			{title: "Failing", expr: "$failedRatio", unit: units.PercentUnit, steps: failedSteps},
		},
	}
}

func ledgerPanels() []panel {
	onDecode := func(expr string) string { return wholePool(ofSide(model.RoleDecode, expr)) }
	return []panel{
		chart{
			title: "Hand-overs by state", unit: perSecond, width: 12, stacked: true,
			about: "Green should fill the space under the dashed line. A gap is hand-overs that wait, or a pool with a side out of sight. " +
				"Expired ones are among the lost or the failed, a lease later. If the line falls while decode stays busy, the router bypasses prefill." + twoMinutes,
			lines: []line{
				{legend: "received", expr: sum(handOvers("received")), colour: green},
				{legend: "failed", expr: sum(handOvers("failed")), colour: orange},
				{legend: "lost", expr: sum(handOvers("lost")), colour: red},
				{legend: "offered", expr: sum(handOvers("offered")), colour: plain, reference: true},
				{legend: "expired", expr: sum(handOvers("expired")), colour: purple, reference: true},
			},
		},
		chart{
			title: "What became of the prefilled tokens", unit: tokensPerSecond, width: 12, stacked: true,
			about: "Red is the share of the hand-overs that were lost or failed. Blue is what decode already had of the others. Both take both sides in sight." + twoMinutes,
			lines: []line{
				{legend: "received by decode", expr: sum("$received"), colour: green},
				{legend: "decode had it already", expr: sum("$cached"), colour: blue},
				{legend: "wasted", expr: sum("$wasted"), colour: red},
				{legend: "prefilled", expr: sum("$prefilled"), colour: plain, reference: true},
			},
		},
		chart{
			title: "Decode's prompt tokens by source", unit: tokensPerSecond, stacked: true, lines: tokensBySource(orange, onDecode),
			about: "When orange replaces green, decode is doing prefill's work, by a fault or by the router's choice. " + sourcesNote,
		},
		chart{
			title: "Requests held on prefill", unit: units.Short,
			about: "Finished requests whose blocks wait for decode. A few come and go; a level that climbs or stays high is a leak. " +
				"Without the workers' memory the held ones are estimated, and the overdue ones unknown.",
			lines: []line{
				{legend: "held", expr: wholePool(sum("kvscope_handovers_held")), colour: blue},
				{legend: "overdue", expr: wholePool(overdue), colour: red},
			},
		},
		chart{
			title: "Time to first token on decode", unit: units.Seconds, lines: percentiles(onDecode(firstTokens)),
			about: "What users feel of a fault. It includes the transfer or the recomputation, but not the time on prefill.",
		},
	}
}
