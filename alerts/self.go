package alerts

import (
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
)

// down finds kvscope's targets by what they last served, whatever the job is called.
const down = `(up == 0 and on (cluster, job, instance) max_over_time($build[1d]))
or up{job=~".*kvscope.*"} == 0
or (up and on (cluster, job, instance) time() - $lastRound > 300)
or (
  absent($build)
  unless on () (up == 0 and on (cluster, job, instance) max_over_time($build[1d]))
  unless on () up{job=~".*kvscope.*"} == 0
)`

// unseen has no reason among its labels, so that a changing reason is one alert.
const unseen = `max by ($engine) (1 - $sourceUp{source="$vllm", reason!~"$expected"}) > 0
or max by ($engine) ($covered{detector="$stopped"} == 0 and on ($engine) $receiving and on ($engine) $sourceUp{source="$vllm"} == 1)`

func selfRules() []Rule {
	var expected []string
	for _, reason := range model.ExpectedReasons {
		expected = append(expected, string(reason))
	}
	expand := strings.NewReplacer(
		"$engine", byEngine, "$build", metrics.BuildInfo.Name, "$lastRound", metrics.LastRound.Name, "$sourceUp", metrics.SourceUp.Name,
		"$covered", metrics.DetectorCovered.Name, "$receiving", metrics.KVReceiving.Name,
		"$vllm", model.SourceVLLM, "$stopped", string(model.TransferStopped), "$expected", strings.Join(expected, "|"),
	).Replace
	warning := func(alert, expr, duration, when, summary, description string) Rule {
		return Rule{
			Alert: alert, Expr: expr, For: duration, When: when,
			Labels: severityLabel(model.Warning), Annotations: map[string]string{"summary": summary, "description": description},
		}
	}
	reason := fmt.Sprintf("{{ range printf `topk(1, %s{source=%q, reason!=\"\", cluster=%%q, engine=%%q})` $labels.cluster $labels.engine | query -}}\n",
		metrics.SourceUp, model.SourceVLLM)

	return []Rule{
		warning("KVScopeDown", expand(down), "2m",
			"A kvscope cannot be scraped or has stopped judging, or there is none at all.",
			"kvscope is down{{ with $labels.instance }} on {{ . }}{{ end }}.",
			"KV transfer is not being watched there, so a fault would page nobody. Check kvscope's log, and Prometheus's list of targets."),
		warning("KVScopeEngineUnseen", expand(unseen), "5m",
			"An engine's metrics cannot be read, or lack what `transfer_stopped` needs. An engine that is loading its model does not count.",
			"kvscope has lost sight of {{ $labels.engine }} in pool {{ $labels.pool }}.",
			reason+"Its metrics cannot be read ({{ .Labels.reason }}).\n{{ else -}}\nIts metrics lack a series that kvscope needs.\n{{ end -}}\n"+
				"A fault there would page nobody. /api/v1/engines of the kvscope on its node says more."),
		warning("KVScopeDiscoveryFailing", fmt.Sprintf("max without (reason) (%s{source=%q}) == 0", metrics.SourceUp, model.SourceDiscovery), "5m",
			"kvscope cannot look through `/proc`.",
			"kvscope on {{ $labels.instance }} cannot look for engines.",
			"Engines that start there are not watched. /api/v1/engines says why."),
		warning("KVScopeConfigRejected", metrics.ConfigLoaded.Name+" == 0", "5m",
			"The config file is unreadable or invalid.",
			"kvscope on {{ $labels.instance }} cannot reload its config file.",
			"The last good version stays in force, but kvscope will not start with this one. Its log names the line."),
	}
}
