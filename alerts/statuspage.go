package alerts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// A node's kvscope is seldom within a browser's reach, so each alert ends with a command that brings one to LocalURL.
// Its status page has the evidence, and it serves the runbooks.

// LocalPort is where the command makes a kvscope appear, whatever its own port.
const LocalPort = "10942"

// LocalURL is a kvscope's address while the command runs.
func (o Options) LocalURL() string { return o.Scheme + "://localhost:" + LocalPort }

// commandText takes a sample with the labels of a kvscope's target. The chart's targets have a namespace and a
// node. One with a node alone may or may not be in Kubernetes, and gets both commands.
const commandText = `{{ $n := or .Labels.node .Labels.instance | reReplaceAll ":\\d+$|[^\\w.:-]" "" }}{{ $ns := or .Labels.namespace "kvscope" -}}
Evidence and runbooks: $local/ after this, for {{ $n }}:
{{- if .Labels.node }}
kubectl -n {{ $ns }} port-forward $(kubectl -n {{ $ns }} get pod -l app.kubernetes.io/name=$app,app.kubernetes.io/component=exporter --field-selector spec.nodeName={{ $n }} -o name) ` + LocalPort + `:$port
{{- else if .Labels.pod }}
kubectl -n {{ $ns }} port-forward {{ .Labels.pod }} ` + LocalPort + `:$port
{{- end }}{{ if not .Labels.namespace }}
ssh -NL ` + LocalPort + `:localhost:{{ or (reReplaceAll "^.*:(\\d+)$|^.*$" "$1" .Labels.instance) $port }} {{ $n }}
{{- end }}`

// statusPageText picks the kvscope that has most to say of an alert. Any other serves the runbooks too.
func statusPageText(rule Rule) string {
	// The arguments are the alert's cluster, pool, engine and instance.
	const inPool = `kvscope_engine_info{$cluster=%[1]q, pool=%[2]q}`
	choices := []string{`kvscope_build_info{$cluster=%[1]q, instance=%[4]q}`, `kvscope_engine_info{$cluster=%[1]q, pool=%[2]q, engine=%[3]q}`}
	switch {
	case rule.Labels["severity"] == string(model.Critical):
		choices = []string{inPool + ` and on ($engine) ($active and on ($pool, kind) $leading)`, inPool + ` and on ($engine) $active`}
		if unansweredCauses[rule.Runbook.Kind] != "" {
			choices = slices.Insert(choices, 0, `$fallen{$cluster=%[1]q, pool=%[2]q} and on ($pool, kind, cause) $leading`)
		}
	case rule.Runbook.Kind != "":
		choices = []string{inPool + fmt.Sprintf(` and on ($engine) $active{kind=%q}`, rule.Runbook.Kind)}
	}
	query := strings.Join(append(choices, inPool, `kvscope_build_info{$cluster=%[1]q}`), " or on () ")
	return "{{ with printf `" + query + "` $labels.$cluster $labels.pool $labels.engine $labels.instance | query }}\n" +
		`{{ with sortByLabel "instance" . | first }}` + commandText + "{{ end }}{{ end }}"
}
