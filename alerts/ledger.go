package alerts

import (
	"fmt"
	"strings"

	prom "github.com/prometheus/common/model"

	"github.com/kvscope/kvscope/internal/model"
)

// This file adds up the counts that the nodes have settled. verdict.go judges the sums.
//
// Of the tokens, $prefilled = $received + $cached + $wasted.

// eachWindow joins a query for each of the ledger's windows, which it calls WINDOW.
func eachWindow(query string) string {
	var parts []string
	for _, window := range model.LedgerWindows {
		name := prom.Duration(window).String()
		parts = append(parts, Labelled(strings.ReplaceAll(query, "WINDOW", name), "window", name))
	}
	return strings.Join(parts, "\nor ")
}

// lately selects one of the counts in the short window.
func lately(count string) string {
	return `sum by ($pool) ($counts{count="` + count + `", window="2m"})`
}

// onceEach sums a pool's failures. Where both sides wait for a request, both may count its failure, so it takes the side with more.
func onceEach(failures string) string {
	return "max by ($pool) (sum by ($pool, side) (" + Labelled(onSide(failures+" and on ($engine) kvscope_legs_waiting", "prefill"), "side", "prefill") +
		" or on ($engine, instance) " + failures + "))"
}

func counts() string {
	rise := func(counter string) string { return "sum by ($pool) (increase(" + counter + "[WINDOW]))" }
	// A queue that shrinks explains nothing: its requests may never have been hand-overs.
	growth := func(gauge, ifNew string) string {
		return fmt.Sprintf("clamp_min(sum by ($pool) (%[1]s) - (sum by ($pool) (%[1]s offset WINDOW) or sum by ($pool) (%[2]s)), 0)", gauge, ifNew)
	}
	// Where a gauge is younger than the window, its start is guessed so that it proves the least.
	waiting := growth("kvscope_handovers_waiting", "0 * kvscope_handovers_waiting")
	held := growth("kvscope_handovers_held", "min_over_time(kvscope_handovers_held[WINDOW])")
	var parts []string
	for _, c := range [][2]string{
		{"offered", rise("kvscope_handovers_offered_total")}, {"received", rise("kvscope_handovers_received_total")},
		{"failed", onceEach("increase(kvscope_handovers_failed_total[WINDOW])")}, {"waiting", waiting},
		{"expired", rise("kvscope_handovers_expired_total")}, {"held", held},
		{"long", rise("kvscope_long_prompts_computed_total")},
	} {
		parts = append(parts, Labelled(c[1], "count", c[0]))
	}
	return eachWindow("\n  " + strings.Join(parts, "\n  or "))
}

// lost is absent for a window in which the pool was partly out of sight.
func lost() string {
	return "clamp_min(sum by ($pool, window) ($counts{count=\"offered\"} or -$counts{count=~\"received|failed|waiting\"}), 0)\nand " + offered +
		"\nunless on ($pool, window) (\n" + eachWindow("max_over_time($partlySeen[WINDOW])") + "\n)"
}

// unread selects the engines whose metrics should be there, and are not.
const unread = `(kvscope_source_up{source="vllm", reason!~"$expected"} == 0 and on ($engine) $side)`

const partlySeen = `# An engine out of sight would pass for lost hand-overs. A gap under 15 s is soon made up.
group by ($pool) (
  ` + unread + ` and on ($engine) kvscope_source_up{source="vllm"} offset 15s == 0
  or last_over_time(kvscope_engine_info{role!="aggregated"}[$replacement]) and on ($target) ($up == 0 or $up offset 30s == 0)
  # This decode answers, but without a series that the count needs.
  or kvscope_kv_receiving and on ($engine) kvscope_source_up{source="vllm"} == 1 unless on ($engine) kvscope_handovers_received_total
  or kvscope_engine_info{role!="aggregated"} offset 30s unless on ($target) kvscope_build_info
)`

// perSecond sums, so that a kvscope that comes back at another address continues its engines' rates.
func perSecond(selector string) string { return "sum by ($engine) (rate(" + selector + "[2m]))" }

// onPrefill sums a counter's rate over the engines that offer hand-overs.
func onPrefill(counter string) string {
	return "sum by ($pool) (rate(" + counter + "[2m]) and on ($engine) rate(kvscope_handovers_offered_total[2m]))"
}

func failedRatio(by string) string {
	rate := func(counter string) string { return "sum by (" + by + ") (rate(" + counter + "[2m]))" }
	failures := rate("kvscope_connector_failed_transfers_total")
	return failures + "\n/ ((" + failures + " + " + rate("kvscope_connector_transfer_size_bytes_count") + ") > 0)"
}

func ledgerRules() []Rule {
	lostLately := `sum by ($pool) ($lost{window="2m"} and ` + received + ")"
	recomputed := smaller(lostLately, "$lostPerLong * "+lately("long"))
	// shareOfOffers is zero in an idle pool.
	shareOfOffers := func(requests string) string {
		return "clamp_max(" + requests + " / clamp_min(" + lately("offered") + ", 1), 1)"
	}
	wastedShare := shareOfOffers("(" + lostLately + " + " + lately("failed") + ")")
	recomputedOrFailed := shareOfOffers("(" + recomputed + " + " + lately("failed") + ")")
	twice := recomputedOrFailed + " * " + onPrefill("kvscope_computed_tokens_total")

	return []Rule{
		record("partlySeen", "pool:kvscope_partly_seen:info", partlySeen),
		record("counts", "pool:kvscope_ledger:increase", counts()),
		record("lost", "pool:kvscope_lost_handovers:increase", lost()),
		record("handOvers", "pool:kvscope_handovers:rate2m", `(
  sum by ($pool, state) (label_replace($counts{window="2m", count=~"offered|received|failed|expired"}, "state", "$1", "count", "(.*)"))
  or `+Labelled(lostLately, "state", "lost")+"\n) / 120").
			help("Hand-overs a second, by `state`: `offered`, `received`, `failed`, `lost`, and `expired`, which trails by a lease. `lost` is absent unless both sides are seen."),
		record("wastedSeconds", "pool:kvscope_wasted_prefill_seconds:rate2m", wastedShare+" * "+onPrefill("kvscope_prefill_seconds_total")).
			help("Seconds a second that prefill spent on hand-overs that were lost or failed. The requests of one batch each count its time."),

		record("engineFailedRatio", "engine:kvscope_failed_transfers:ratio_rate2m", failedRatio("$engine")).help("Share of the engine's transfers that fail."),
		record("failedRatio", "pool:kvscope_failed_transfers:ratio_rate2m", failedRatio("$pool")).help("Share of the pool's transfers that fail."),
		record("engineReceived", "engine:kvscope_received_tokens:rate2m", perSecond("kvscope_received_tokens_total")).
			help("Prompt tokens a second whose KV a decode received."),
		record("engineComputed", "engine:kvscope_computed_tokens:rate2m", perSecond("kvscope_computed_tokens_total")+" and $engineReceived").
			help("Prompt tokens a second that a decode computed itself."),

		record("prefilled", "pool:kvscope_prefilled_tokens:rate2m", onPrefill("kvscope_served_prompt_tokens_total")).
			help("Prompt tokens a second that prefill made ready for hand-off."),
		record("received", "pool:kvscope_received_tokens:rate2m", "sum by ($pool) ($engineReceived)").
			help("Prompt tokens a second whose KV decode received."),
		record("computed", "pool:kvscope_computed_tokens:rate2m", "sum by ($pool) ($engineComputed)").
			help("Prompt tokens a second that decode computed, including short prompts that rightly skipped prefill."),
		record("wasted", "pool:kvscope_wasted_tokens:rate2m", wastedShare+" * $prefilled").
			help("The prefilled tokens of the hand-overs that were lost or failed. Absent unless both sides are seen."),
		record("cached", "pool:kvscope_cached_tokens:rate2m", "clamp_min($prefilled - $received - $wasted, 0)").
			help("The prefilled tokens of received hand-overs that decode already had, in its prefix cache or an offload tier."),
		record("twice", "pool:kvscope_computed_twice_tokens:rate2m", "$computed < ("+twice+")\nor "+twice).
			help("Tokens a second that prefill computed for a hand-over, and decode then computed again."),
		record("twiceRatio", "pool:kvscope_computed_twice:ratio_rate2m", "$twice / (($twice + $received) > 0)").
			help("Share of the KV that decode needed from prefill, and computed again. Cache hits do not dilute it."),
		record("transferredRatio", "pool:kvscope_transferred:ratio_rate2m", "$received / (($received + $computed) > 0)").
			help("Share of decode's uncached prompt tokens that it received."),
	}
}
