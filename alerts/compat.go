package alerts

import (
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/metrics"
)

// comparedSettings stand in for the hash where it cannot be read. The others that it
// covers may say auto on one side and the same value by name on the other.
var comparedSettings = []struct {
	metric *metrics.Metric
	label  string
}{
	{metrics.EngineInfo, "compat_hash"},
	{metrics.CompatInfo, "version"}, {metrics.CompatInfo, "model_path"}, {metrics.CompatInfo, "mode"},
	{metrics.CompatInfo, "revision"},
}

const unmatched = `(
  $setting{side="prefill"} unless on ($pool, setting, value) $setting{side="decode"} and on ($pool, setting) $setting{side="decode"}
  or $setting{side="decode"} unless on ($pool, setting, value) $setting{side="prefill"} and on ($pool, setting) $setting{side="prefill"}
)
# In a rollout some engines still pair, and the partner of a new one may be loading.
unless on ($pool, setting) (
  $setting{side="prefill"} and on ($pool, setting, value) $setting{side="decode"} and on ($pool) ` + starting + `
)`

func compatRules() []Rule {
	var settings []string
	for _, s := range comparedSettings {
		value := fmt.Sprintf(`label_replace(%s{%s!=""}, "value", "$1", %[2]q, "(.*)")`, s.metric, s.label)
		settings = append(settings, Labelled("group by ($engine, value) ("+value+")", "setting", s.label))
	}
	book := Runbook{
		Meaning: "An engine is compatible with no engine on the other side",
		Harm: "Every request that is routed to it will fail its handshake. A different `revision` passes the handshake, and gives wrong answers. " +
			"Nothing has to have failed yet.",
		Confirm: "Compare `compat_hash` in `kvscope_engine_info`, and the labels of `kvscope_compat_info`, between the pool's prefills and decodes.",
		Fix: "Finish or roll back the rollout, so that both sides run the same engine version, model and settings, and keep the router from using the engine meanwhile. " +
			"If these engines are not meant to pair, give them different pools.",
	}
	return []Rule{
		record("setting", "engine:kvscope_compat_setting:info",
			"(\n  "+strings.Join(settings, "\n  or ")+"\n) * on ($engine) group_left (side) topk by ($engine) (1, $side)"),
		record("unmatched", "engine:kvscope_compat_unmatched:info", unmatched),
		poolWarning(Rule{
			Alert: "KVPeersIncompatible", Expr: "count by ($pool) (group by ($engine) ($unmatched))", For: "$ticketFor",
			When: "An engine's compatibility hash, vLLM version, model path, mode or model revision matches none that is known on the other side. " +
				"It waits while other engines still pair and one is loading.",
			Runbook: book,
		}, listed(ofPool("$unmatched{%s}"), ` ({{ .Labels.setting }} {{ printf "%.40s" .Labels.value }})`)),
	}
}
