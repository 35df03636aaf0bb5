package alerts

import (
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
)

// Alerts keep only these labels, so that neither a refined cause nor a replaced
// pod makes a new alert. cluster is the site's own label, if it has one.
const (
	byPool   = "cluster, pool"
	byEngine = byPool + ", engine"
)

const (
	// A finding already rests on evidence; a page waits only to see it twice.
	pageFor   = "15s"
	ticketFor = "2m"
	// bridge outlasts a restart of kvscope, which has to find a fault anew.
	bridge = "5m"
)

func findingRules() []Rule {
	var rules []Rule
	for _, entry := range model.Catalogue {
		switch {
		case entry.Kind == model.TransferStopped:
			rules = append(rules, stoppedRules(entry)...)
		case entry.PageAlert != "":
			rules = append(rules, Rule{
				Alert: entry.PageAlert, For: pageFor, KeepFiringFor: bridge,
				Expr:   fmt.Sprintf("count by (%s) (%s)", byPool, findings(entry.Kind, model.Critical)),
				Labels: severityLabel(model.Critical), Annotations: findingAnnotations(entry),
				When: fmt.Sprintf("An engine of the pool has a critical `%s`.", entry.Kind),
			})
		}
		rules = append(rules, ticket(entry))
	}
	return rules
}

func ticket(entry model.KindEntry) Rule {
	rule := Rule{
		Alert: entry.TicketAlert, For: ticketFor, KeepFiringFor: bridge,
		Expr:   fmt.Sprintf("count by (%s) (%s)", byPool, findings(entry.Kind, model.Warning, model.Critical)),
		Labels: severityLabel(model.Warning), Annotations: findingAnnotations(entry),
		When: fmt.Sprintf("An engine of the pool has `%s`.", entry.Kind),
	}
	if entry.PageAlert != "" {
		rule.Expr += fmt.Sprintf("\nunless on (%s) ALERTS{alertname=%q}", byPool, entry.PageAlert)
		rule.When = fmt.Sprintf("An engine of the pool has `%s`, and it does not page.", entry.Kind)
	}
	return rule
}

// findings selects the findings of engines that are still there.
func findings(kind model.Kind, severities ...model.Severity) string {
	return fmt.Sprintf("%s and on (%s) %s", findingSelector(kind, severities...), byEngine, metrics.EngineInfo)
}

func findingSelector(kind model.Kind, severities ...model.Severity) string {
	if len(severities) == 1 {
		return fmt.Sprintf("%s{kind=%q, severity=%q}", metrics.Finding, kind, severities[0])
	}
	var names []string
	for _, severity := range severities {
		names = append(names, string(severity))
	}
	return fmt.Sprintf("%s{kind=%q, severity=~%q}", metrics.Finding, kind, strings.Join(names, "|"))
}
