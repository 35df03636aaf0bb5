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
