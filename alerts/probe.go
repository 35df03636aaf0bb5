package alerts

import (
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// probeFailing goes by a share of the time. Wrong bytes count even once.
const probeFailing = `group by ($node, check, target) (
  (avg_over_time(kvscope_probe_success[10m]) < $probeShare and kvscope_probe_success)
  or increase(kvscope_probe_failures_total{outcome="corrupt"}[1h]) > 0
  or max_over_time(kvscope_probe_outcome{outcome="corrupt"}[1h])
)`

// ownTargets name the prober's own machine, so two probers with the same one test different things.
const ownTargets = `"self|(localhost|127[.][0-9.]+|.::1.):[0-9]+"`

const failingTargets = `# All who probe a target share one alert, unless it is on their own machine.
group by ($cluster, check, target) ($probeFailing{target!~` + ownTargets + `})
or group by ($node, check, target) ($probeFailing{target=~` + ownTargets + `})`

// probeDescription tells of wrong bytes if there were any, or else of the commonest failure.
func probeDescription() string {
	ask := func(query string) string {
		return "printf `" + strings.ReplaceAll(query, "%s", "$cluster=%[1]q, check=%[2]q, target=%[3]q%[4]s") + "` $labels.$cluster $labels.check $labels.target $from | query"
	}
	var text strings.Builder
	text.WriteString(`{{ $from := "" }}{{ with $labels.instance }}{{ $from = printf ", instance=%q" . }}{{ end -}}` + "\n")
	text.WriteString("{{ range " + ask(`topk(1,
  1e9 * (increase(kvscope_probe_failures_total{outcome="corrupt", %s}[1h]) > 0 or max_over_time(kvscope_probe_outcome{outcome="corrupt", %s}[1h]))
  or increase(kvscope_probe_failures_total{%s}[10m]) > 0
  or max_over_time(kvscope_probe_outcome{outcome!="ok", %s}[10m])
)`) + " -}}\nSeen from {{ .Labels.instance }} ({{ .Labels.outcome }}).\n")
	for _, f := range model.ProbeFailures {
		fmt.Fprintf(&text, "{{ if eq .Labels.outcome %q -}}\n%s.\nNext: %s\n{{ end -}}\n", f.Outcome, f.Meaning, f.Remedy)
	}
	return text.String() + "{{ end -}}\nThe probe's log and its /api/v1/probe have NIXL's own words."
}

// probeRules watch the canary, where one runs.
func probeRules() []Rule {
	return []Rule{record("probeFailing", "instance:kvscope_probe_failing:info", probeFailing), warning(Rule{
		Alert: "KVProbeFailing", Expr: failingTargets, For: "5m",
		When:        "`kvscope probe --every` has failed against a target for over a quarter of the last 10 minutes, or saw wrong bytes in the last hour.",
		Annotations: annotations("The {{ $labels.check }} probe of {{ $labels.target }} fails{{ with $labels.instance }} on {{ . }}{{ end }}.", probeDescription(), FabricDashboard),
		Runbook: Runbook{
			Meaning: "The canary cannot move bytes through NIXL, or reach a side channel, and vLLM has no part in that",
			Harm:    "Engines on that path are likely to fail their next handshake or transfer. After the outcome `corrupt`, they may give wrong answers.",
			Confirm: "The Canary row of the Fabric dashboard shows who fails against whom. `/api/v1/probe` of the sidecar has the stage that failed, and NIXL's output.",
			Fix: "Follow the step that the alert gives for its [outcome](probe.md#outcomes). If all fail against one target, look at that target; " +
				"if one fails against all, at its own node. `kvscope probe` alone there tests NIXL without the network.",
		},
	})}
}
