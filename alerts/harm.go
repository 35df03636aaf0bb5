package alerts

import "github.com/kvscope/kvscope/internal/model"

// This file decides what harms a pool enough to page, and for how long an incident lasts.

// suspectAnswers stands among the kinds of harm, though it is one cause of blocks_stranded.
const suspectAnswers = model.Kind(model.ReadAfterExpiry)

const failingGravely = `# A dead listener harms nobody until a peer dials it, and then that peer has the finding.
$active{kind=~"handshake_failed|transfer_failed", severity="critical", cause!="side_channel_listener_died"}
# A finding outlasts its failures, until enough requests have confirmed their end.
unless on ($engine) (
  rate(kvscope_connector_failed_transfers_total[1m]) == 0 and rate(kvscope_connector_transfer_size_bytes_count[1m]) > 0
  unless on ($engine) $active{cause="transfer_hung"}
)`

const strandedGravely = `# One read after expiry makes the finding critical, whatever the state of the cache.
$active{kind="blocks_stranded", severity="critical", cause!="read_after_expiry"}
or $active{kind="blocks_stranded", severity="critical"} and on ($engine) kvscope_kv_cache_usage_ratio >= 0.95`

const lateReads = `kvscope_log_failures_total{cause="read_after_expiry"}`

const suspect = `sum by ($engine) (
  # The series begins with its first failures, which increase() would miss.
  max_over_time(` + lateReads + `[15m]) unless max_over_time(` + lateReads + `[1h] offset 15m)
  or increase(` + lateReads + `[15m])
) > 0
and on ($engine) $active{kind="blocks_stranded", severity="critical"}`

const widelyFailing = `# One bad prefill among a few fails a share of every decode's requests, and is critical on none.
or group by ($engine, kind) ($active{kind=~"handshake_failed|transfer_failed", cause!="side_channel_listener_died"})
  and on ($pool) (min_over_time($failedRatio[3m]) >= $pageShare and $failedRatio offset 3m)`

const unproven = `# Engines that have yet to show that they work.
group by ($engine) (kvscope_kv_receiving == 0 or max_over_time(` + starting + `[$bridge]))
unless on ($engine) (kvscope_kv_receiving == 1 or $standing)`

const replaced = `# An engine that had the fault is gone or restarted, and the pool has yet to prove itself.
max_over_time($paging{kind!="transfer_stopped"}[$replacement])
unless on ($engine) (kvscope_engine_info unless on ($engine) $unproven)
unless on ($engine, kind) kvscope_finding{severity="info"}
unless on ($pool) ($receiving unless on ($pool) $unproven)`

func harmRules() []Rule {
	return []Rule{
		record("candidates", "engine:kvscope_transfer_stopped_critical:info", stoppedCandidates),
		record("grave", "engine:kvscope_grave_finding:info", "group by ($engine, kind) (\n"+
			failingGravely+"\nor "+Labelled("\n"+stoppedSurely, "kind", model.TransferStopped)+"\nor\n"+strandedGravely+"\n)"),
		record("suspect", "engine:kvscope_reads_after_expiry:increase15m", suspect),
		record("paging", "engine:kvscope_paging:info", "$grave and on ($pool, kind) (\n"+shareOfSide("$grave")+"\n) >= $pageShare\n"+
			widelyFailing+"\nor "+Labelled("group by ($engine) ($suspect and on ($pool) sum by ($pool) ($suspect) >= 3)", "kind", suspectAnswers)),

		record("standing", "engine:kvscope_transfer_stopped_standing:info", standing),
		record("stopped", "engine:kvscope_transfer_stopped:info", stoppedFindings+" unless $standing"),
		record("unproven", "engine:kvscope_unproven:info", unproven),
		record("unresolved", "engine:kvscope_transfer_stopped_unresolved:info", unresolved),
		record("incident", "pool:kvscope_incident:info",
			"group by ($pool, kind) ($paging or (\n"+replaced+"\n))\nor "+Labelled(stillStopped, "kind", model.TransferStopped)),
	}
}
