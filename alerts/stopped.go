package alerts

// This file is what is particular to transfer_stopped: which findings are sure
// enough to page, and what proves that the fault is over.

const (
	stoppedFindings = `group by ($engine) ($active{kind="transfer_stopped"})`
	// provenByLedger holds for pools in which a real share of the work is done twice.
	provenByLedger = `($lost and $twiceRatio >= $pageShare)`
	// Beside decodes that work it must also last: a gap in their series passes for lost tokens while it is in the window.
	provenForLong = `($lost and $lost offset 3m and min_over_time($twiceRatio[3m]) >= $pageShare)`
)

const stoppedCandidates = `group by ($engine) (
  $active{kind="transfer_stopped", severity="critical"}
  # The ledger shows what one node cannot: that an engine which never received KV was owed some.
  or $active{kind="transfer_stopped"} and on ($engine) kvscope_kv_ever_received == 0 and on ($pool) ` + provenByLedger + `
)
# It also clears an engine of no known role that only serves beside a working pool.
unless on ($engine) (kvscope_engine_info{role="unknown"} and on ($pool) ($twice and max_over_time($receiving[$bridge]) unless ` + provenForLong + `))`

const stoppedSurely = `# A decode that used to receive KV has stopped, or a prefill shows the fault itself,
$candidates and on ($engine) (kvscope_kv_ever_received == 1 or $side{side="prefill"})
# or the ledger bears out several that never received any,
or $candidates and on ($pool) (count by ($pool) ($candidates) > 1 and ` + provenForLong + `)
# or those outnumber the engines that do receive it.
or ($candidates unless on ($pool) count by ($pool) ($candidates) <= $receiving)`

// standing findings were there before the page and page nobody, so they must not hold it open.
const standing = `(
  (` + stoppedFindings + ` unless on ($pool) ALERTS{alertname="KVTransferStopped"})
  or (` + stoppedFindings + ` and max_over_time($standing[$bridge]))
)
unless on ($engine) $paging{kind="transfer_stopped"}`

const unresolved = `max_over_time($stopped[$replacement])
unless on ($engine) kvscope_kv_receiving == 1
unless on ($engine) kvscope_finding{kind="transfer_stopped", severity="info"}
unless on ($engine) $standing
unless on ($engine) kvscope_engine_info{role="aggregated"}
# A prefill receives nothing. It has recovered after a minute in sight without the finding.
unless on ($engine) (
  $side{side="prefill"} and $side offset 1m
  unless on ($engine) (max_over_time($stopped[1m]) or $unproven)
)`

// stillStopped holds until there is proof of recovery. A fixed keep_firing_for
// would either lapse during a model load, or delay every true recovery by as long.
const stillStopped = `group by ($pool) (
  # An engine that had the fault has not recovered, and it has only just gone from sight, or its successor may yet have it.
  $unresolved and max_over_time($stopped[$bridge])
  or $unresolved and on ($pool) $unproven
  or $unresolved unless on ($pool) $receiving
)`
