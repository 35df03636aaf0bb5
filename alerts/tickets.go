package alerts

import (
	"fmt"

	"github.com/kvscope/kvscope/internal/model"
)

// tickets warn of every finding that does not page under its own kind's name.
// One whose page yields to another is still queued, so that it is not lost.
func tickets() []Rule {
	var rules []Rule
	for _, entry := range model.Catalogue {
		book, dashboard := runbookOf(entry.Kind), FleetDashboard
		if entry.Kind == model.LinkUnhealthy || entry.Kind == model.TransportDegraded {
			dashboard = FabricDashboard
		}
		rule := warning(Rule{
			Alert: entry.TicketAlert, For: "$ticketFor", KeepFiringFor: "$bridge",
			Expr:    fmt.Sprintf("count by ($pool) (group by ($engine) ($active{kind=%q}))", entry.Kind),
			When:    fmt.Sprintf("An engine of the pool has `%s`.", entry.Kind),
			Runbook: book, Annotations: annotations(poolSummary(book), ticketDescription(entry.Kind), dashboard),
		})
		var own []string
		for _, page := range pageTable {
			if page.kind() == entry.Kind {
				own = append(own, page.name())
			}
		}
		if len(own) > 0 {
			rule.Expr += fmt.Sprintf("\nunless on ($pool) ALERTS{alertname=~%q}", anyOf(own...))
			rule.When = fmt.Sprintf("An engine of the pool has `%s`, and it does not page.", entry.Kind)
		}
		rules = append(rules, rule)
	}
	return append(rules, computedTwice())
}

func runbookOf(kind model.Kind) Runbook {
	entry := kind.Entry()
	return Runbook{Meaning: entry.Meaning, Harm: entry.Harm, Confirm: entry.Confirm, Kind: kind}
}
