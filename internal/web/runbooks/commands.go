package runbooks

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/internal/model"
)

// A section's commands follow from its words, so a new cause gets them without an entry here. They only
// read. One that would restart or roll back an engine is a comment, so that pasting a block does no harm.

const local = "localhost:" + alerts.LocalPort

// plainName is a node's name that needs no quoting.
var plainName = regexp.MustCompile(`^\w[\w.-]*$`)

func setUp(node string) string {
	if !plainName.MatchString(node) {
		node = "my-node"
	}
	return lines(
		"NODE="+node+" NS=my-namespace POD=my-engine-pod KVSCOPE_NS=kvscope",
		"# Kubernetes",
		`KVSCOPE=$(kubectl -n "$KVSCOPE_NS" get pod -l app.kubernetes.io/name=kvscope,app.kubernetes.io/component=exporter --field-selector "spec.nodeName=$NODE" -o name)`,
		`kubectl -n "$KVSCOPE_NS" port-forward "$KVSCOPE" `+alerts.LocalPort+" &",
		"# Elsewhere. Without kubectl, `kvscope explain FILE` reads an engine's log.",
		`# ssh -fNL `+alerts.LocalPort+":"+local+` "$NODE"`,
	)
}

const (
	showFindings = "curl -s " + local + "/api/v1/findings"
	showEngines  = "curl -s " + local + "/api/v1/engines"
	explainLog   = `kubectl -n "$NS" logs "$POD" --all-containers | kubectl -n "$KVSCOPE_NS" exec -i "$KVSCOPE" -- kvscope explain`
	showSpec     = `kubectl -n "$NS" get pod "$POD" -o yaml`
	showPods     = `kubectl -n "$NS" get pods -o wide --sort-by=.status.startTime`
	showLinks    = `kubectl -n "$NS" exec "$POD" -- sh -c 'nvidia-smi nvlink --status; grep . /sys/class/infiniband/*/ports/*/state'`
	showKvscopes = `kubectl -n "$KVSCOPE_NS" get pods -o wide`
	showOwnLog   = `kubectl -n "$KVSCOPE_NS" logs "$KVSCOPE" --tail=50    # or: journalctl -u kvscope -n 50`
	restart      = `# To restart it: kubectl -n "$NS" delete pod "$POD"`
	rollBack     = `# To roll back: kubectl -n "$NS" rollout undo deployment/NAME`
	cordon       = `# To keep new pods off the node: kubectl cordon "$NODE"`

	replayTogether = "curl -fOJ " + local + "/api/v1/recent.tar.gz    # for each node; /api/v1/incidents lists earlier times\n" +
		`tar c kvscope-*.tar.gz | kubectl -n "$KVSCOPE_NS" exec -i "$KVSCOPE" -- kvscope replay /dev/stdin    # or: kvscope replay kvscope-*.tar.gz`
)

var (
	series       = regexp.MustCompile("`(kvscope_[a-z0-9_]+)")
	speaksOfLog  = regexp.MustCompile(`\blogs?\b`).MatchString
	asksRestart  = regexp.MustCompile(`(?i)(^|[.;,] |and )restart `).MatchString
	asksRollBack = regexp.MustCompile(`(?i)\broll (\w+ )?back`).MatchString
)

func lines(each ...string) string { return strings.Join(each, "\n") }

// showSeries returns a command for the series that a text names, or else the fallback.
func showSeries(text, fallback string) string {
	var names []string
	for _, match := range series.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(names, match[1]) {
			names = append(names, match[1])
		}
	}
	if len(names) == 0 {
		return fallback
	}
	return "curl -s " + local + "/metrics | grep -E '^(" + strings.Join(names, "|") + ")'"
}

// commandsOfFault is for a section about engines. logged says that a line in the log names the fault.
func commandsOfFault(book alerts.Runbook, logged bool) string {
	commands := []string{showSeries(book.Confirm, showFindings)}
	switch {
	case book.Kind == model.LinkUnhealthy:
		commands = append(commands, showLinks, cordon)
	case logged || speaksOfLog(book.Confirm+" "+book.Fix):
		commands = append(commands, explainLog)
	case book.Kind == model.Misconfigured:
		commands = append(commands, showSpec)
	default:
		commands = append(commands, showPods)
	}
	if asksRestart(book.Fix) {
		commands = append(commands, restart)
	}
	if asksRollBack(book.Fix) {
		commands = append(commands, rollBack)
	}
	return lines(commands...)
}

func commandsOfAlert(rule alerts.Rule) string {
	if strings.HasPrefix(rule.Alert, "KVScope") {
		return lines(showSeries(rule.Runbook.Confirm, showEngines), showKvscopes, showOwnLog)
	}
	return commandsOfFault(rule.Runbook, false)
}
