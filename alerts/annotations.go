package alerts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// Annotations look up the engines and the cause as the alert is evaluated,
// since neither is among its labels.

// The uids of the dashboards, which the alerts link to.
const (
	FleetDashboard  = "kvscope-fleet"
	EngineDashboard = "kvscope-engine"
	FabricDashboard = "kvscope-fabric"
)

func annotations(summary, description, dashboard string) map[string]string {
	return map[string]string{"summary": summary, "description": description, "dashboard_url": "$grafana/d/" + dashboard + dashboardQuery}
}

// dashboardQuery begins before the notification. Templates have no clock, so it asks for the time. Tiles and
// tables are as of the end of the range, so an end in the future would leave them empty.
const dashboardQuery = `?{{ with query "vector(time() * 1000 - 45 * 60000)" }}from={{ . | first | value | printf "%.0f" }}{{ end }}` +
	`&to=now` +
	`{{ with $labels.$cluster }}&var-cluster={{ urlquery . }}{{ end }}` +
	`{{ with $labels.pool }}&var-pool={{ urlquery . }}{{ end }}` +
	`{{ with $labels.engine }}&var-engine={{ urlquery . }}{{ end }}`

func poolSummary(book Runbook) string { return "Pool {{ $labels.pool }}: " + book.Meaning + "." }

// ofPool returns a pipeline that runs a query, in which %s matches the alert's pool.
func ofPool(query string) string {
	return "printf `" + strings.ReplaceAll(query, "%s", "$cluster=%[1]q, pool=%[2]q") + "` $labels.$cluster $labels.pool | query"
}

// ofKind is ofPool for the template's $kind as well.
func ofKind(query string) string {
	return strings.Replace(ofPool(strings.ReplaceAll(query, "%s", "%s, kind=%[3]q")), " | query", " $kind | query", 1)
}

// listed names the first few engines that a pipeline returns, each followed by more.
func listed(pipeline, more string) string {
	return "{{ with " + pipeline + " -}}\nSeen on" +
		`{{ range $i, $_ := sortByLabel "engine" . }}{{ if lt $i 5 }} {{ .Labels.engine }}` + more + `{{ end }}{{ end }}` +
		"{{ if gt (len .) 5 }}, of {{ len . }}{{ end }}.\n{{ end -}}\n"
}

// causeText gives the cause and the first step for the template's $kind and the sample's cause.
func causeText(kinds ...model.Kind) string {
	remedy := catalogue.SharedRemedy
	if len(kinds) > 1 {
		remedy = catalogue.BriefRemedy
	}
	var text strings.Builder
	// A cause has one meaning under any kind, so its name is enough. An undetermined one goes by its kind's.
	text.WriteString(`{{ $id := reReplaceAll "^undetermined$" $kind .Labels.cause -}}` + "\n{{ ")
	for _, kind := range kinds {
		for _, cause := range catalogue.Of(kind).Causes {
			// A page is led by no other setting, and has no room for them all.
			if kind == model.Misconfigured && len(kinds) > 1 && !slices.Contains(breakingSettings, cause.Cause) {
				continue
			}
			switch {
			case cause.Cause != model.Undetermined:
				fmt.Fprintf(&text, "if eq $id %q -}}\nCause: %[2]s (%[1]s).\n", cause.Cause, cause.Meaning)
			case kind == model.TransferStopped: // a partial loss has the same causes
				fmt.Fprintf(&text, "if eq $id %q %q -}}\nCause: not known (%[1]s).\n", kind, model.TransferPartial)
			default:
				fmt.Fprintf(&text, "if eq $id %q -}}\nCause: not known (%[1]s).\n", kind)
			}
			fmt.Fprintf(&text, "Next: %s\n{{ else ", remedy(kind, cause.Cause))
		}
	}
	// The operator's own log patterns bring causes that the catalogue lacks.
	return text.String() + "-}}\nCause: {{ .Labels.cause }}.\nNext: See $runbooks#{{ $kind }}\n{{ end -}}\n"
}

// onNode follows an engine's name with its node: the label node where the targets have one, or else their address.
const onNode = ` ({{ or .Labels.node .Labels.instance }})`

// failingPeersText names the other side of the failures that the logs show, by its engine where a kvscope watches that.
var failingPeersText = "{{ with " + ofKind(`topk(3, sum by (peer) (rate(kvscope_log_failures_total{peer!="", %s}[5m])) > 0)`) + " -}}\nThe peer:{{ range . }} " +
	"{{ with printf `topk(1, kvscope_engine_info{engine_id=%q})` .Labels.peer | query }}{{ with first . }}{{ .Labels.engine }}" + onNode +
	"{{ end }}{{ else }}{{ .Labels.peer }}{{ end }}{{ end }}.\n{{ end -}}\n"

// findingsText describes the findings whose kind and cause a query returns. It names their engines, and any others that a query adds.
func findingsText(leader, others, figures, cause string) string {
	return "{{ range " + ofPool(leader) + " -}}\n{{ $kind := .Labels.kind -}}\n" +
		"{{ range " + ofKind("$affected{%s}") + " | sortByLabel \"side\" -}}\n" +
		"Affects {{ .Value | humanizePercentage }} of the pool's {{ .Labels.side }} engines.\n{{ end -}}\n" +
		figures + listed(ofKind("group by (engine, node, instance) (kvscope_engine_info and on ($engine) $active{%s}"+others+")"), onNode) + cause +
		`{{- else -}}
No engine shows the fault now, but its end is not confirmed: an engine or kvscope may be restarting.
{{- end }}`
}

func figure(query, sentence string) string {
	return "{{ range " + ofPool(query) + " -}}\n" + sentence + "\n{{ end -}}\n"
}

// lossFigure gives the ledger's sums, where they show a loss.
var lossFigure = figure(`$lost{window="2m", %s} / ignoring (count) $counts{count="offered"} > 0 and on ($pool) $verdict`,
	"{{ .Value | humanizePercentage }} of the hand-overs of the last 2 minutes were lost.")

// pageDescription tells of the incident's leading cause, which may be of another kind than the page that was first.
// A symptom leads only once its cause has ended, so it is just named and linked: the rules must fit what `kubectl apply` takes.
func pageDescription(own model.Kind) string {
	kinds := []model.Kind{model.Misconfigured, model.EngineHung, model.HandshakeFailed, model.TransferFailed, model.TransferStopped, model.BlocksStranded}
	var gone string
	if own == model.BlocksStranded {
		gone = " or $fallen{%s}"
	}
	return findingsText("topk(1, $leading{%s})", gone,
		figure("$failedRatio{%s} >= 0.01", "{{ .Value | humanizePercentage }} of the pool's transfers fail.")+lossFigure,
		failingPeersText+causeText(kinds[:slices.Index(kinds, own)+1]...))
}

// ticketDescription leaves the cause to the page where there is one, since a symptom's own cause could contradict it.
func ticketDescription(entry catalogue.KindEntry) string {
	cause, figures := causeText(entry.Kind), ""
	if entry.Kind == model.HandshakeFailed || entry.Kind == model.TransferFailed {
		cause = failingPeersText + cause
	}
	if entry.Kind == model.TransferPartial {
		figures = lossFigure
	}
	if slices.ContainsFunc(pageTable, func(p page) bool { return p.tellsOf(entry.Kind) }) {
		cause = "{{ with " + ofKind(`topk(1, $leading{$cluster=%[1]q, pool=%[2]q, kind!=%[3]q, cause!="read_after_expiry"})`) + " -}}\n" +
			"This is part of the incident that pages. Cause: {{ with first . }}{{ .Labels.cause }} ({{ .Labels.kind }}){{ end }}.\nNext: Follow the page.\n{{ else -}}\n" +
			cause + "{{ end -}}\n"
	}
	return findingsText(topCause(entry.Kind), "", figures, cause)
}

func suspectDescription() string {
	return findingsText(topCause(model.BlocksStranded), "",
		figure("round(sum($suspect{%s}))", "About {{ .Value }} answers in the last 15 minutes."), causeText(model.BlocksStranded))
}

func topCause(kind model.Kind) string { return `topk(1, $score{kind="` + string(kind) + `", %s})` }
