package alerts

import (
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
)

// replacement is how long a page waits for an engine's successor to load its model.
const replacement = "30m"

const (
	stoppedEngines    = "engine:kvscope_transfer_stopped:max"
	criticalEngines   = "engine:kvscope_transfer_stopped_critical:max"
	receivingEngines  = "pool:kvscope_kv_receiving:count"
	unresolvedEngines = "engine:kvscope_transfer_stopped_unresolved:max"
)

// stoppedPage fires on a finding, and then holds until there is proof of
// recovery. A fixed keep_firing_for would either lapse during a model load, or
// delay every true recovery by as long.
const stoppedPage = `(
  count by ($pool) ($critical)
  and (
    # An engine that used to receive KV has stopped,
    count by ($pool) ($critical and on ($engine) $everReceived == 1)
    # or more engines have never received any than do receive it.
    or (count by ($pool) ($critical) unless count by ($pool) ($critical) <= $receiving)
  )
)
or (
  # Once firing, it holds while an engine that had the fault has not recovered, and
  0 * count by ($pool) (ALERTS{alertname="$alert", alertstate="firing"})
  and count by ($pool) ($unresolved)
  and (
    # that engine has only just gone from sight,
    count by ($pool) ($unresolved and max_over_time($stopped[$bridge]))
    # or what may be its successor has yet to receive KV,
    or count by ($pool) ($receivingNow == 0)
    # or nothing in the pool receives any.
    or (count by ($pool) ($unresolved) unless $receiving)
  )
)`

const unresolved = `max_over_time($stopped[$replacement])
unless on ($engine) $receivingNow == 1
unless on ($engine) $muted
unless on ($engine) $info{role=~"prefill|aggregated"}`

func stoppedRules(entry model.KindEntry) []Rule {
	expand := strings.NewReplacer(
		"$pool", byPool, "$engine", byEngine, "$alert", entry.PageAlert, "$bridge", bridge, "$replacement", replacement,
		"$critical", criticalEngines, "$stopped", stoppedEngines, "$unresolved", unresolvedEngines,
		"$receivingNow", metrics.KVReceiving.Name, "$receiving", receivingEngines, "$everReceived", metrics.KVEverReceived.Name,
		"$muted", findingSelector(entry.Kind, model.Info), "$info", metrics.EngineInfo.Name,
	).Replace
	perEngine := func(severities ...model.Severity) string {
		return fmt.Sprintf("max by (%s) (%s)", byEngine, findings(entry.Kind, severities...))
	}
	return []Rule{
		{Record: stoppedEngines, Expr: perEngine(model.Warning, model.Critical)},
		{Record: criticalEngines, Expr: perEngine(model.Critical)},
		{Record: receivingEngines, Expr: expand("count by ($pool) ($receivingNow == 1)")},
		{Record: unresolvedEngines, Expr: expand(unresolved)},
		{
			Alert: entry.PageAlert, Expr: expand(stoppedPage), For: pageFor,
			Labels: severityLabel(model.Critical), Annotations: findingAnnotations(entry),
			When: fmt.Sprintf("An engine that used to receive KV has a critical `%s`, "+
				"or the engines that have it and never received KV outnumber those that do receive it.", entry.Kind),
		},
	}
}
