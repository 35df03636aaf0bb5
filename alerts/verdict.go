package alerts

import "github.com/kvscope/kvscope/internal/model"

// LedgerCause is 1, with the label cause, where the ledger shows why decode computes prompts.
const LedgerCause = "pool:kvscope_ledger_cause:info"

const (
	missedKinds = `kind=~"transfer_stopped|transfer_partial"`
	// wasteful lies above what cancellations beside short prompts can pass for.
	wasteful = "0.25"
)

const partlySeen = `# An engine out of sight would pass for lost tokens, or for a bypass.
group by ($pool) (
  max_over_time(kvscope_engine_info[$replacement]) and on ($target) min_over_time($up[3m]) == 0
  or min_over_time(kvscope_source_up{source="vllm", reason!~"$expected"}[3m]) == 0
)`

const lost = `# Prefill did the work that decode repeats.
($twice >= $missed / 2 or $twice and $twiceRatio >= ` + wasteful + `)
unless $partlySeen`

const notIssued = `$lost
# Under a quarter of the lost requests expire,
unless sum by ($pool) (rate(kvscope_connector_expired_requests_total[2m]) and on ($engine) $side{side="prefill"})
  > $twiceRatio * sum by ($pool) (rate(kvscope_one_token_requests_total[2m]) and on ($engine) $side{side="prefill"}) / 4
and (
  # and no prefill holds blocks, or the longest default lease is over.
  $lost offset 1m and max by ($pool) (min_over_time(kvscope_kv_cache_usage_ratio[45s]) and on ($engine) $side{side="prefill"}) == 0
  or $lost offset 10m
)`

const bypassed = `# Only once the window has a minute of the fault.
$twice < $missed / 4 and $missed offset 1m unless $partlySeen`

// verdictRules read the ledger: were the prompts that decode computes prefilled, and did prefill hold them?
func verdictRules() []Rule {
	cause := func(expr string, cause model.Cause) string {
		return Labelled("group by ($pool) (\n"+expr+"\n)", "cause", cause)
	}
	return []Rule{
		record("partlySeen", "pool:kvscope_partly_seen:info", partlySeen),
		record("missed", "pool:kvscope_missed_tokens:rate2m", "sum by ($pool) ($engineComputed and on ($engine) $active{"+missedKinds+"}) > 0"),
		record("lost", "pool:kvscope_lost_tokens:rate2m", lost),
		record("ledgerCause", LedgerCause,
			cause(`$active{kind="transfer_stopped"} and on ($engine) $side{side="prefill"}`, model.ParamsNotIssued)+
				"\nor on ($pool) "+cause(`$lost and on ($pool) kvscope_finding{kind="blocks_stranded"}`, model.ParamsNotForwarded)+
				"\nor on ($pool) "+cause(notIssued, model.ParamsNotIssued)+
				"\nor on ($pool) "+cause(bypassed, model.PrefillBypassed)).
			help("1, with the `cause` that the ledger shows for the prompts that decode computes."),
	}
}

func computedTwice() Rule {
	return warning(Rule{
		Alert: "KVComputedTwice", For: "$trendFor", KeepFiringFor: "$bridge",
		Expr: `$twiceRatio >= ` + wasteful + ` and $lost unless on ($pool) $active{kind=~"transfer_stopped|transfer_partial|transfer_failed|handshake_failed"}`,
		When: "The ledger shows 25% or more of the needed KV computed twice, and no finding accounts for it.",
		Annotations: annotations("Pool {{ $labels.pool }}: {{ $value | humanizePercentage }} of the KV that decode needs is computed twice.",
			"{{ range "+ofPool("topk(1, $ledgerCause{%s})")+" -}}\n{{ $kind := \"transfer_partial\" -}}\n"+
				causeText(model.TransferPartial)+"{{ end -}}\nNo engine has a finding: to each, a loss that was there from its start looks normal.", FleetDashboard),
		Runbook: Runbook{
			Meaning: "Prefill computes prompts that decode then computes again, and no single engine can tell",
			Harm:    "That share of prefill's GPU time is thrown away, and decode stalls its other requests to repeat the work.",
			Confirm: "Compare `$prefilled` with `$received` plus `$cached`. Many cancelled requests beside many prompts that skip prefill look the same, " +
				"as do decodes that no kvscope watches.",
			Fix:  "Look for one API route, model alias or router replica that loses kv_transfer_params.",
			Kind: model.TransferPartial,
		},
	})
}
