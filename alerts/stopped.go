package alerts

import (
	"fmt"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	criticalEngines   = "engine:kvscope_transfer_stopped_critical:max"
	receivingEngines  = "pool:kvscope_kv_receiving:count"
	pagingEngines     = "engine:kvscope_transfer_stopped_paging:max"
	standingEngines   = "engine:kvscope_transfer_stopped_standing:max"
	stoppedEngines    = "engine:kvscope_transfer_stopped:max"
	unresolvedEngines = "engine:kvscope_transfer_stopped_unresolved:max"
)

const paging = `# An engine that used to receive KV has stopped,
($critical and on ($engine) $everReceived == 1)
# or more engines have never received any than do receive it.
or ($critical unless on ($pool) count by ($pool) ($critical) <= $receiving)`

// standing findings were there before the page and page nobody, so they must not hold it open.
const standing = `(
  ($found unless on ($pool) ALERTS{alertname="$alert"})
  or ($found and max_over_time($standing[$bridge]))
)
unless $paging`

// stoppedPage fires on a finding, and then holds until there is proof of
// recovery. A fixed keep_firing_for would either lapse during a model load, or
// delay every true recovery by as long.
const stoppedPage = `count by ($pool) ($paging)
or (
  # Once firing, it holds while an engine that had the fault has not recovered, and
  0 * count by ($pool) (ALERTS{alertname="$alert", alertstate="firing"})
  and count by ($pool) ($unresolved)
  and (
    # that engine has only just gone from sight,
    count by ($pool) ($unresolved and max_over_time($stopped[$bridge]))
    # or what may be its successor has yet to receive KV,
    or count by ($pool) ($receivingNow == 0 unless on ($engine) $standing)
    # or nothing in the pool receives any.
    or (count by ($pool) ($unresolved) unless $receiving)
  )
)`

const unresolved = `max_over_time($stopped[$replacement])
unless on ($engine) $receivingNow == 1
unless on ($engine) $muted
unless on ($engine) $standing
unless on ($engine) $info{role=~"prefill|aggregated"}`

func stoppedRules(entry model.KindEntry) []Rule {
	perEngine := func(severities ...model.Severity) string {
		return fmt.Sprintf("max by (%s) (%s)", byEngine, findings(entry.Kind, severities...))
	}
	expand := pageWords(entry,
		"$critical", criticalEngines, "$stopped", stoppedEngines, "$unresolved", unresolvedEngines, "$receiving", receivingEngines,
		"$paging", pagingEngines, "$standing", standingEngines, "$everReceived", metrics.KVEverReceived.Name,
		"$found", perEngine(model.Warning, model.Critical),
	)
	return []Rule{
		{Record: criticalEngines, Expr: perEngine(model.Critical)},
		{Record: receivingEngines, Expr: expand("count by ($pool) ($receivingNow == 1)")},
		{Record: pagingEngines, Expr: expand(paging)},
		{Record: standingEngines, Expr: expand(standing)},
		{Record: stoppedEngines, Expr: expand("$found unless $standing")},
		{Record: unresolvedEngines, Expr: expand(unresolved)},
		{
			Alert: entry.PageAlert, Expr: expand(stoppedPage), For: pageFor,
			Labels: severityLabel(model.Critical), Annotations: findingAnnotations(entry),
			When: fmt.Sprintf("An engine that used to receive KV has a critical `%s`, "+
				"or the engines that have it and never received KV outnumber those that do receive it.", entry.Kind),
		},
	}
}
