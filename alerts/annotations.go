package alerts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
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
	var text strings.Builder
	for _, kind := range kinds {
		isPage := len(kinds) > 1
		causes := slices.DeleteFunc(slices.Clone(catalogue.Of(kind).Causes), func(cause catalogue.CauseEntry) bool {
			return isPage && !oftenLeads(kinds[len(kinds)-1], kind, cause)
		})
		fmt.Fprintf(&text, "if eq $kind `%s`", kind)
		if kind == model.TransferStopped { // a partial loss has the same causes
			fmt.Fprintf(&text, " `%s`", model.TransferPartial)
		}
		text.WriteString("}}{{")
		for _, cause := range causes {
			meaning := cause.Meaning + " (" + string(cause.Cause) + ")"
			if cause.Cause == model.Undetermined {
				meaning = "not known (" + string(kind) + ")"
			}
			fmt.Fprintf(&text, "if eq $c `%s`}}%s.\nNext: %s\n{{ else ", cause.Cause, meaning, remedyText(kind, cause.Cause, isPage))
		}
		// The operator's own log patterns bring causes that the catalogue lacks.
		text.WriteString("}}{{template `link` .}}{{end}}{{ else ")
	}
	head := "{{ $c := .Labels.cause -}}\n"
	if strings.Contains(text.String(), "$on") {
		head += "{{ $on := `` }}{{ range " + ofKind("topk(1, kvscope_server_info and on ($engine) $active{%s} or on () kvscope_server_info{$cluster=%[1]q, pool=%[2]q})") + " }}{{ $on = print .Labels.server `/` .Labels.transport }}{{ end -}}\n"
	}
	return head + "Cause: {{" + text.String() + "}}{{template `link` .}}{{end -}}\n"
}

// oftenLeads chooses the causes that a page has words for. It only names and links the others: the rules must fit what `kubectl apply` takes.
func oftenLeads(page, kind model.Kind, cause catalogue.CauseEntry) bool {
	isFailure := func(k model.Kind) bool { return k == model.HandshakeFailed || k == model.TransferFailed }
	switch {
	case kind == model.Misconfigured:
		return slices.Contains(breakingSettings, cause.Cause)
	case isFailure(kind) && !isFailure(page):
		// Failures have pages of their own. They lead another from a fallen decode, or from a prefill whose blocks they strand.
		return cause.Nature != catalogue.Passing || cause.Cause == catalogue.SendersBlocked
	default:
		return true
	}
}

// linkTemplate stands in for a cause that an alert has no words for.
const linkTemplate = "{{ define `link` }}{{ .Labels.cause }}.\nNext: See $runbooks#{{ .Labels.kind }}\n{{ end -}}\n"

// setups are the servers and transports that have words of their own. The first stands in where neither is known.
var setups = []model.Circumstances{0, model.UsesMooncake, model.UsesOtherConnector, model.RunsSGLang, model.RunsSGLang | model.UsesMooncake}

func nameOfSetup(setup model.Circumstances) string { return setup.Server() + "/" + setup.Transport() }

// remedyText gives the remedy for the template's setup, $on. A page has room for only the first step of each of several.
func remedyText(kind model.Kind, cause model.Cause, isPage bool) string {
	remedyOn := func(setup model.Circumstances) string { return catalogue.RemedyUnder(setup, kind, cause) }
	if len(wording.Distinct(setups, remedyOn)) == 1 {
		return remedyOn(setups[0])
	}
	shown := remedyOn
	if isPage {
		shown = func(setup model.Circumstances) string { return catalogue.FirstStep(remedyOn(setup)) }
	}
	groups := wording.GroupBy(setups, shown)
	if len(groups) == 1 {
		return shown(setups[0])
	}
	var text strings.Builder
	for _, same := range groups[1:] {
		fmt.Fprintf(&text, "if eq $on `%s`}}%s{{ else ", strings.Join(wording.Distinct(same, nameOfSetup), "` `"), shown(same[0]))
	}
	return "{{" + text.String() + "}}" + shown(setups[0]) + "{{end}}"
}

// onNode follows an engine's name with its node: the label node where the targets have one, or else their address.
const onNode = ` ({{ or .Labels.node .Labels.instance }})`

// failingPeersText names the other side of the failures that the logs show, by its engine where a kvscope watches that.
var failingPeersText = "{{ with " + ofKind(`topk(3, sum by (peer) (rate(kvscope_log_failures_total{peer!="", %s}[5m])) > 0)`) + " -}}\nThe peer:{{ range . }} " +
	"{{ with printf `topk(1, kvscope_engine_info{engine_id=%q})` .Labels.peer | query }}{{ with first . }}{{ .Labels.engine }}" + onNode +
	"{{ end }}{{ else }}{{ .Labels.peer }}{{ end }}{{ end }}.\n{{ end -}}\n"

// findingsText describes the findings whose kind and cause a query returns. It names their engines, and any others that a query adds.
func findingsText(leader, others, figures, cause string) string {
	return linkTemplate + "{{ range " + ofPool(leader) + " -}}\n{{ $kind := .Labels.kind -}}\n" +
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
// A symptom leads only once its cause has ended, so it is just named and linked.
func pageDescription(own model.Kind) string {
	kinds := []model.Kind{model.Misconfigured, model.EngineHung, model.HandshakeFailed, model.TransferFailed, model.TransferStopped, model.BlocksStranded}
	var gone string
	if unansweredCauses[own] != "" {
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
	cause := catalogue.Of(model.BlocksStranded).Cause(catalogue.ReadAfterExpiry)
	return findingsText(topCause(model.BlocksStranded), "",
		figure("round(sum($suspect{%s}))", "About {{ .Value }} answers in the last 15 minutes."),
		fmt.Sprintf("Cause: %s (%s).\nNext: %s\n", cause.Meaning, cause.Cause, cause.Remedy))
}

func topCause(kind model.Kind) string { return `topk(1, $score{kind="` + string(kind) + `", %s})` }
