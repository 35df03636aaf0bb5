package alerts

import (
	"fmt"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// tickets warn of every finding that does not page under its own kind's name.
// One whose page yields to another is still queued, so that it is not lost.
func tickets() []Rule {
	var rules []Rule
	for _, entry := range catalogue.Entries {
		book, dashboard := runbookOf(entry.Kind), FleetDashboard
		if entry.Kind == model.LinkUnhealthy || entry.Kind == model.TransportDegraded {
			dashboard = FabricDashboard
		}
		rule := warning(Rule{
			Alert: entry.TicketAlert, For: "$ticketFor", KeepFiringFor: "$bridge",
			Expr:    fmt.Sprintf("count by ($pool) (group by ($engine) ($active{kind=%q}))", entry.Kind),
			When:    fmt.Sprintf("An engine of the pool has `%s`.", entry.Kind),
			Runbook: book, Annotations: annotations(poolSummary(book), ticketDescription(entry), dashboard),
		})
		if entry.Kind == model.TransferStopped || entry.Kind == model.TransferPartial {
			rule.Expr, rule.For = lastingLoss(entry.Kind), confirmation
			rule.When = fmt.Sprintf("`%s` has been proved for $ticketFor, or suspected by a decode for $trendFor.", entry.Kind)
		}
		var own []string
		for _, page := range pageTable {
			if page.tellsOf(entry.Kind) {
				own = append(own, page.name())
			}
		}
		if len(own) > 0 {
			rule.Expr += fmt.Sprintf("\nunless on ($pool) ALERTS{alertname=~%q}", anyOf(own...))
			rule.When += " It yields to its page."
		}
		rules = append(rules, rule)
	}
	return append(rules, ledgerTickets()...)
}

// lastingLoss waits in the query and not in `for`, since a proof and a suspicion have different waits.
func lastingLoss(kind model.Kind) string {
	// The finding must have been there at nine evaluations in ten, so that a missed scrape does not begin the wait anew.
	lasting := func(basis, span string) string {
		return fmt.Sprintf(`$active{kind=%[1]q, basis%[2]s} and on ($pool) $active{kind=%[1]q, basis%[2]s} offset %[3]s
  and on ($pool) sum by ($pool) (count_over_time($active{kind=%[1]q, basis%[2]s}[%[3]s])) >= 0.9 * max by ($pool) (count_over_time($serving[%[3]s]))`, kind, basis, span)
	}
	return "count by ($pool) (group by ($engine) (\n" + lasting(`!="suspicion"`, "$ticketFor") + "\nor " + lasting(`="suspicion"`, "$trendFor") + "\n))"
}

func runbookOf(kind model.Kind) Runbook {
	entry := catalogue.Of(kind)
	return Runbook{Meaning: entry.Meaning, Harm: entry.Harm, Confirm: entry.Confirm, Kind: kind}
}

// ledgerTickets tell of a ledger that is off, and proves nothing.
func ledgerTickets() []Rule {
	const accounted = `unless on ($pool) ($verdict or $active{kind=~"transfer_stopped|transfer_partial|transfer_failed|handshake_failed"})`
	open := Runbook{
		Meaning: "The hand-overs of a pool do not add up, so some of its engines are out of sight",
		Harm:    "A loss there may go unproved. A stop then pages only after 5 minutes, and only from a decode that is watched.",
		Confirm: "Compare `offered` with `received` in `$handOvers`, and the engines in `kvscope_engine_info` with those that the router lists.",
		Fix:     "Run kvscope on every node of the pool, and let Prometheus scrape it. If the two sides serve the model under different names, give them one pool.",
	}
	return []Rule{
		warning(Rule{
			Alert: "KVComputedTwice", For: "$trendFor", KeepFiringFor: "$bridge",
			Expr: "$twiceRatio >= $twiceShare " + accounted,
			When: "The ledger shows $twiceSharePercent or more of the needed KV computed twice, and neither a verdict nor a finding accounts for it.",
			Annotations: annotations("Pool {{ $labels.pool }}: {{ $value | humanizePercentage }} of the KV that decode needs may be computed twice.",
				"Hand-overs are lost while decode computes long prompts, but so many are lost in this pool anyway that it proves nothing.\nNext: "+twiceFix, FleetDashboard),
			Runbook: Runbook{
				Meaning: "Decode may compute prompts again, in a pool that loses too many hand-overs for a proof",
				Harm:    "That share of prefill's GPU time is thrown away, and decode stalls its other requests to repeat the work.",
				Confirm: "Compare `lost` with `expired` in `$handOvers`. Many cancelled requests beside many long prompts that skip prefill look the same, " +
					"as do decodes that no kvscope watches.",
				Fix: twiceFix,
			},
		}),
		poolWarning(Rule{
			Alert: "KVScopeLedgerOpen", For: "$trendFor", Runbook: open,
			Expr: `group by ($pool) (
  sum by ($pool) ($history{count="unexplained"} or -$counts{count=~"expired|held", window="2m"}) > clamp_min($openShare * ` + lately("offered") + `, $inFlight)
  or sum by ($pool) ($counts{count="received", window="2m"} or -$counts{count="offered", window="2m"}) > clamp_min($openShare * ` + lately("received") + `, $inFlight)
)
unless on ($pool) ($partlySeen or $verdict)`,
			When: "$openSharePercent of the offers are neither received, computed again nor expired, or as many of the arrivals were offered by no prefill in sight.",
		}, "kvscope is partly blind in this pool.\n"),
	}
}

const twiceFix = "Check that kvscope watches every decode of the pool. Then look for one API route, model alias or router replica that loses vLLM's kv_transfer_params."
