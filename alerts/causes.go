package alerts

import (
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// ledgerCause is catalogue.CauseOfLoss over a pool's sums. It keeps its last answer while that does not show.
func ledgerCause() string {
	const (
		recomputed = `$verdict{` + RecomputedKinds + `}`
		lost       = `(($lost{window="2m"} >= $inFlight or on ($pool) $lost >= $inFlight) and on ($pool) ` + recomputed + `)`
		held       = "sum by ($pool) (kvscope_handovers_held)"
		// Held blocks stop growing after a lease. So without a count of expiries only a few show that none are kept,
		// and that overturns no answer from before the first lease ended.
		fewHeld     = held + ` < $freedForCause * max by ($pool) ($lost) unless on ($pool) $ledgerCause{cause="params_not_forwarded"}`
		seesAllKept = `(` + fewHeld + ` or ` + held + ` and on ($pool) kvscope_handovers_expired_total)`
		beyondUsual = `$lost{window="2m"} - ` + offered + ` * on ($pool) group_left () $excused`
	)
	cause := func(cause model.Cause, test string) string {
		return Labelled("group by ($pool) ("+test+")", "cause", cause)
	}
	return strings.Join([]string{
		cause(catalogue.ParamsNotIssued, `kvscope_finding{kind="transfer_stopped"} and on ($engine, instance) kvscope_engine_info{role="prefill"}`),
		cause(catalogue.ParamsNotForwarded, unfetched+` >= $heldForCause * `+lost),
		cause(catalogue.ParamsNotIssued, unfetched+` < $freedForCause * `+lost+` and on ($pool) `+seesAllKept),
		`$ledgerCause{cause!="prefill_bypassed"} and on ($pool) ` + recomputed,
		cause(catalogue.NeverClaimed, `$verdict{kind="blocks_stranded"} unless on ($pool) `+recomputed),
		cause(catalogue.PrefillBypassed, beyondUsual+` < $offeredForCause * `+long+` and on ($pool) kvscope_finding{`+RecomputedKinds+`} unless on ($pool) $verdict`),
	}, "\nor on ($pool) ")
}

// breakingSettings stop transfers by themselves, so they lead where a harmed engine has one.
var breakingSettings = []model.Cause{catalogue.ConnectorMissing, catalogue.ConnectorReplaced, catalogue.InvalidTransferParams}

// score ranks a kind's causes by their number of engines, with some set above and below. No pool has 10,000 engines.
var score = `# The ledger sees all nodes, so it outranks what one node concludes.
10000 * group by ($pool, kind) ($active{` + RecomputedKinds + `}) * on ($pool) group_left (cause) topk by ($pool) (1, $ledgerCause{cause!="never_claimed"})
or 10000 * group by ($pool, kind) ($active{kind="transfer_failed", cause=~"undetermined|transfer_hung|.*_leg_lost"}) * on ($pool) group_left (cause) $lostLeg
# One engine with these explains the others' findings, or matters more.
or 10000 * group by ($pool, kind, cause) ($active{cause=~"side_channel_listener_died|read_after_expiry|peer_banned"})
# A prefill sees why it sends nothing, and its decodes only that they wait.
or 10000 * group by ($pool, kind, cause) ($active{cause=~"senders_blocked|prefill_leg_lost"} and on ($engine) $side{side="prefill"})
or count by ($pool, kind, cause) ($active{cause!="undetermined"}
  # The leg that a node misses may wait on another.
  unless ($active{cause=~".*_leg_lost"} and on ($engine) kvscope_legs_waiting))
or ` + Labelled(`0.5 * group by ($pool, kind) ($active{cause=~".*_leg_lost"})`, "cause", catalogue.TransferHung) + `
or 0.5 * group by ($pool, kind) ($active{kind="blocks_stranded"}) * on ($pool) group_left (cause) $ledgerCause{cause="never_claimed"}
or ` + Labelled("0 * group by ($pool, kind) ($active)", "cause", model.Undetermined)

// fallen has the decodes that receive no KV, for a logged fault that is no accident. Unlike $active, it keeps one whose engine
// has gone, while blocks strand or the incident lasts. It has its target's labels: the node's kvscope still has the evidence.
func fallen() string {
	var causes []model.Cause
	for _, kind := range []model.Kind{model.Misconfigured, model.HandshakeFailed, model.TransferFailed} {
		for _, entry := range catalogue.Of(kind).Causes {
			if entry.Nature == catalogue.Fatal || entry.Nature == catalogue.Certain && kind != model.Misconfigured {
				causes = append(causes, entry.Cause)
			}
		}
	}
	return fmt.Sprintf(`(
  kvscope_finding{cause=~%q, severity!="info"} and on ($engine) max_over_time($side{side="decode"}[$replacement])
  or on ($engine, kind) $fallen and on ($pool) ($incident or $active{kind="blocks_stranded"})
) unless on ($engine) kvscope_kv_receiving == 1
# Its replacement may have another name.
unless on ($pool) count by ($pool) (kvscope_kv_receiving == 1) >= on ($pool) max_over_time($serving{side="decode"}[$replacement])`, anyOf(causes...))
}

// unansweredCauses are, by the harm that pages, those in which prefill sees only that no decode comes for its KV.
var unansweredCauses = map[model.Kind]string{
	model.TransferFailed: anyOf(catalogue.TransferHung, catalogue.DecodeLegLost, model.Undetermined),
	model.BlocksStranded: anyOf(catalogue.UnfetchedCauses...),
}

// byFallen names a decode's fault in their place. What a decode died of comes before its crash.
func byFallen(harm model.Kind) string {
	return fmt.Sprintf(`(topk by ($pool) (1, $fallen{kind!="transfer_failed"}) or on ($pool) topk by ($pool) (1, $fallen))
    and on ($pool) ($paging{kind=%[1]q} and on ($engine) $side{side="prefill"}) unless on ($pool) $score{kind=%[1]q, cause!~%q}`, harm, unansweredCauses[harm])
}

func causeRules() []Rule {
	leaders := []string{
		fmt.Sprintf(`topk by ($pool) (1, $score{kind=%q} and on ($pool, cause) ($active{cause=~%q} and on ($engine) $paging))`, model.Misconfigured, anyOf(breakingSettings...)),
		// A dead listener leads even on too few engines to page by itself, if the requests that wait for it do.
		`$score{cause="side_channel_listener_died"} and on ($pool) ($active{cause=~"transfer_hung|.*_leg_lost"} and on ($engine) $paging)`,
		// Blocked senders strand their prefill's blocks, and its decodes may get enough from other prefills.
		`$score{cause="senders_blocked"} and on ($pool) ($active{cause="senders_blocked"} and on ($engine) $paging{kind="blocks_stranded"})`,
	}
	for _, page := range pageTable {
		kinds := string(page.kind())
		if page.harm == model.TransferStopped {
			kinds = anyOf(model.TransferStopped, model.TransferPartial)
		}
		if unansweredCauses[page.harm] != "" {
			leaders = append(leaders, byFallen(page.harm))
		}
		leaders = append(leaders, fmt.Sprintf(`topk by ($pool) (1, $score{kind=~%q} and on ($pool) $paging{kind=%q})`, kinds, page.harm))
	}
	return []Rule{
		record("lostLeg", "pool:kvscope_lost_leg:info", lostLeg()),
		record("score", "pool:kvscope_cause:score", score),
		record("fallen", "engine:kvscope_fallen_decode:info", fallen()),
		record("leading", "pool:kvscope_leading_cause:info", "# Causes come before their symptoms.\ngroup by ($pool, kind, cause) (\n  "+strings.Join(leaders, "\n  or on ($pool) ")+"\n)").
			help("1, with the `kind` and `cause` that a page names, for each pool that is harmed enough to page."),
	}
}
