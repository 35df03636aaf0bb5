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
	// replacement is how long a page waits for an engine's successor to load its model.
	replacement = "30m"
)

const page = `count by ($pool) ($critical)
or (
  # Once firing, it holds while an engine that had the fault is gone or new, and a decode has yet to receive KV.
  0 * count by ($pool) (ALERTS{alertname="$alert", alertstate="firing"})
  and count by ($pool) (
    max_over_time($wasCritical[$replacement])
    unless on ($engine) ($info unless on ($engine) $receivingNow == 0)
    unless on ($engine) $muted
  )
  and count by ($pool) ($receivingNow == 0)
)`

// pageWords fills in the names that the pages of a kind share, and then more.
func pageWords(entry model.KindEntry, more ...string) func(string) string {
	return strings.NewReplacer(append([]string{
		"$pool", byPool, "$engine", byEngine, "$alert", entry.PageAlert, "$bridge", bridge, "$replacement", replacement,
		"$receivingNow", metrics.KVReceiving.Name, "$muted", findingSelector(entry.Kind, model.Info), "$info", metrics.EngineInfo.Name,
	}, more...)...).Replace
}

func findingRules() []Rule {
	var rules []Rule
	for _, entry := range model.Catalogue {
		switch {
		case entry.Kind == model.TransferStopped:
			rules = append(rules, stoppedRules(entry)...)
		case entry.PageAlert != "":
			expand := pageWords(entry, "$critical", findings(entry.Kind, model.Critical), "$wasCritical", findingSelector(entry.Kind, model.Critical))
			rules = append(rules, Rule{
				Alert: entry.PageAlert, For: pageFor, KeepFiringFor: bridge,
				Expr:   expand(page),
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
