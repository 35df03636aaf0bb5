package alerts

import (
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file decides what harms a pool enough to page, and for how long an incident lasts.

// suspectAnswers stands among the kinds of harm, though it is one cause of blocks_stranded.
const suspectAnswers = model.Kind(catalogue.ReadAfterExpiry)

// asHarm renames a partial loss: a grave one pages as a stop does.
func asHarm(findings string) string {
	return `label_replace(` + findings + `, "kind", "transfer_stopped", "kind", "transfer_partial")`
}

// Where peers dial only once, a dead listener harms nobody until one does, and then that peer has the finding.
const failing = `kind=~"handshake_failed|transfer_failed", cause!="side_channel_listener_died"`

// failsNow has the engines with a failure in the last 30 s. Their finding outlasts that, until enough requests have confirmed the end.
const failsNow = `kvscope_handovers_failed_total > kvscope_handovers_failed_total offset 30s`

// grave has the findings that harm all of an engine's work.
const grave = `$active{kind="engine_hung"}
or $active{` + failing + `, severity="critical"} and on ($engine, kind) $active offset $failingFor
  unless on ($engine) (
    kvscope_handovers_received_total > kvscope_handovers_received_total offset 30s
    unless on ($engine) (` + failsNow + ` or $active{cause=~"transfer_hung|prefill_leg_lost"})
  )
# Where both sides wait for each other, every request needs the listener, and only a restart brings it back.
or $active{cause="side_channel_listener_died", severity="critical"} and on ($engine) kvscope_legs_waiting
# A prefill's memory shows that it keeps no blocks.
or $active{kind="transfer_stopped", basis="node", severity="critical"}
# One read after expiry makes the finding critical, whatever the state of the cache.
or (
  $active{kind="blocks_stranded", severity="critical", cause!="read_after_expiry"} unless on ($engine) kvscope_kv_cache_usage_ratio < $emptyCache
  or $active{kind="blocks_stranded", severity="critical"} and on ($engine) kvscope_kv_cache_usage_ratio >= $fullCache
) and on ($engine, kind, severity) $active offset $strandedFor`

// suspected is what decode alone has shown for long enough.
var suspected = `$active{kind="transfer_stopped", basis="suspicion", severity="critical"} and on ($pool) (` + lately("long") + " > 0 unless " + lately("received") + " > 0)"

var failureRate = onceEach("rate(kvscope_handovers_failed_total[1m])")

var widelyFailing = `# One bad pair among a few fails a share of the pool's requests, and may be critical on no engine.
$active{` + failing + `} and on ($pool) (` + failsNow + `)
and on ($pool) (increase(kvscope_handovers_failed_total[1m] offset $failingFor) > 0)
and on ($pool) sum by ($pool) ($counts{count="failed", window="2m"}) >= $leastFailures
and on ($pool) ` + failureRate + `
  / (` + failureRate + ` + sum by ($pool) (rate(kvscope_handovers_received_total[1m]))) >= $pageShare`

const lateReads = `kvscope_log_failures_total{cause="read_after_expiry"}`

const suspect = `sum by ($engine) (
  # The series begins with its first failures, which increase() would miss.
  max_over_time(` + lateReads + `[15m]) unless max_over_time(` + lateReads + `[1h] offset 15m)
  or increase(` + lateReads + `[15m])
) > 0
and on ($engine) $active{kind="blocks_stranded", severity="critical"}`

func paging() string {
	return "group by ($engine, kind, basis) (\n" + strings.Join([]string{
		asHarm(`$active{basis="ledger", severity="critical"}`),
		"$grave and on ($pool, kind) (\n" + shareOfSide("$grave") + "\n) >= $pageShare",
		suspected,
		widelyFailing,
		Labelled("group by ($engine) ($suspect and on ($pool) sum by ($pool) ($suspect) >= $suspectReads)", "kind", suspectAnswers),
	}, "\nor\n") + "\n)"
}

// unproven has the engines that have yet to show that they work.
const unproven = `(group by ($engine) (kvscope_kv_receiving == 0 or max_over_time(` + starting + `[$bridge])) unless on ($engine) kvscope_kv_receiving == 1)`

// unresolved keeps an incident open while nothing shows its end. A fixed keep_firing_for would either lapse
// during a model load, or delay every true recovery by as long. The ledger's verdicts hold by themselves.
const unresolved = `max_over_time($paging{basis!="ledger"}[$replacement])
unless on ($engine, kind) kvscope_finding{severity="info"}
unless on ($engine) kvscope_engine_info{role="aggregated"}
and on ($engine, kind) (
  # A stop is found anew some minutes after kvscope restarts.
  max_over_time(kvscope_finding{kind="transfer_stopped"}[$bridge]) unless on ($engine) kvscope_kv_receiving == 1
    # A prefill receives nothing. It has recovered after a minute in sight without the finding.
    unless on ($engine) ($side{side="prefill"} and $side offset 1m unless on ($engine) max_over_time(kvscope_finding{kind="transfer_stopped"}[1m]))
  # An engine that had the fault is gone or restarted, and the pool has yet to prove itself.
  or max_over_time($paging[$replacement])
    unless on ($engine) (kvscope_engine_info unless on ($engine) ` + unproven + `)
    unless on ($pool) (kvscope_kv_receiving == 1 unless on ($pool) ` + unproven + `)
    # A suspicion that has lapsed on an engine in sight is over.
    unless on ($engine, kind) (max_over_time($paging{basis="suspicion"}[$replacement]) and on ($engine) (kvscope_handover_dry_seconds and kvscope_handover_dry_seconds offset $bridge))
)`

// flowing has the pools whose hand-overs are seen to work. That needs engines which count their waiting requests. One that
// misses its KV then raises the queue or the failures, while one of an old backlog only passes from the first to the second.
const flowing = `(
  sum by ($pool) (delta(kvscope_legs_waiting[1m]) + increase(kvscope_handovers_failed_total[1m]))
  < $missedShare * (sum by ($pool) (increase(kvscope_handovers_received_total[1m])) >= $runRequests)
)
unless on ($pool) ($paging or $unmuted{severity="critical"} or $partlySeen or kvscope_kv_receiving == 0 or max_over_time(` + starting + `[1m]))
# A kvscope that has just started has yet to find what stands.
unless on ($pool) ($side unless on ($engine) (kvscope_legs_waiting and kvscope_legs_waiting offset 1m))`

func harmRules() []Rule {
	return []Rule{
		record("grave", "engine:kvscope_grave_finding:info", grave),
		record("suspect", "engine:kvscope_reads_after_expiry:increase15m", suspect),
		record("paging", "engine:kvscope_paging:info", paging()),
		record("flowing", "pool:kvscope_flowing:info", "group by ($pool) (\n"+flowing+"\n)"),
		record("incident", "pool:kvscope_incident:info",
			"group by ($pool, kind) ($paging or "+asHarm(`$unmuted{kind="transfer_partial", severity="critical"}`)+` or $unmuted{severity="critical"}`+" or (\n"+unresolved+"\n))"),
	}
}
