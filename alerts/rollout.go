package alerts

import (
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/metrics"
)

// This file compares new engines with their siblings, and with the pool as it was before them.

func tenMinutes(selector string) string { return "sum by ($engine) (rate(" + selector + "[10m]))" }

const (
	enoughInTenMinutes = " * 600 >= $leastSample"
	meanReceived       = "avg_over_time($engineReceived[10m])"
	transferBytes      = "kvscope_connector_transfer_size_bytes"
)

func measures() string {
	busy, transferring := tenMinutes("kvscope_request_prompt_tokens_count")+enoughInTenMinutes, tenMinutes(transferBytes+"_count")+enoughInTenMinutes
	return strings.Join([]string{
		Labelled(meanReceived+" / (("+meanReceived+" + avg_over_time($engineComputed[10m])) > 0)\n  and "+busy, "measure", "transferred_share"),
		// In push mode prefill makes the transfers, of the tokens that it serves.
		Labelled("("+tenMinutes("kvscope_nixl_transfer_descriptors_sum")+" > 0)\n  / (("+meanReceived+" or "+tenMinutes("kvscope_served_prompt_tokens_total")+") > 0)\n  and "+transferring,
			"measure", "descriptors_per_token"),
		Labelled(tenMinutes(transferBytes+"_sum")+" / ("+tenMinutes("kvscope_connector_transfer_duration_seconds_sum")+" > 0)\n  and "+transferring, "measure", "speed"),
		Labelled(tenMinutes(transferBytes+"_sum")+" / "+tenMinutes(transferBytes+"_count")+"\n  and "+transferring, "measure", "size"),
	}, "\nor ")
}

// before selects a series as it was when no new engine had started. The range reaches past a failed scrape.
func before(metric string) string { return "last_over_time(" + metric + "[10m] offset $newFor)" }

// newEngines takes an earlier start time for a restart too: the node's clock may have been set back.
func newEngines() string {
	return `$side unless on ($engine) (
  kvscope_engine_info and on ($engine, engine_id) ` + before("kvscope_engine_info") + `
  unless on ($engine) abs(max by ($engine) (kvscope_engine_start_time_seconds) - max by ($engine) (` + before("kvscope_engine_start_time_seconds") + `)) > $startWobbleSeconds
)`
}

// rolledOut has to do without the workload's revision, which kvscope does not see.
func rolledOut() string {
	settings := slices.DeleteFunc(slices.Clone(metrics.CompatInfo.Labels), func(label string) bool { return label == "engine" || label == "pool" })
	return `# New engines that are half of their side or more,
$new and on ($pool, side) count by ($pool, side) ($new) >= count by ($pool, side) ($side) / 2
# or of a make that the pool did not have.
or $new and on ($engine) (
  kvscope_compat_info unless on ($pool, ` + strings.Join(settings, ", ") + `) ` + before("kvscope_compat_info") + `
  or kvscope_engine_info{compat_hash!=""} unless on ($pool, compat_hash) ` + before("kvscope_engine_info") + `
) unless on ($engine) ` + starting
}

const versusPredecessors = `(
  quantile by ($pool, measure) (0.5, $measure and on ($engine) $rolledOut)
  # A rollout of prefill shows in the figures of decode.
  or $medianMeasure and on ($pool) $rolledOut
) / (avg_over_time($medianMeasure[1h] offset $newFor) > 0)`

// worse selects the ratios that are worse beyond doubt.
func worse(ratios string) string {
	return strings.ReplaceAll(`RATIOS{measure="transferred_share"} < $worseShare
or RATIOS{measure="descriptors_per_token"} > $worseDescriptors
or RATIOS{measure="speed"} < $worseSpeed and ignoring (measure) RATIOS{measure="size"} > $likeSize`, "RATIOS", ratios)
}

const worseWhen = "under $worseSharePercent of the transferred share, over $worseDescriptors times the descriptors per token, or under half the speed at like sizes"

func rolloutRules() []Rule {
	const harm = "Time to the first token is longer there, or prefill's work is thrown away. It spreads to the whole pool if the rollout goes on."
	rollout := Runbook{
		Meaning: "KV transfer is worse since a rollout",
		Harm:    harm,
		Confirm: "`$versusPredecessors` has each measure as a multiple of what it was. `kvscope_compat_info`, now and before, shows what changed. " +
			"A change in the traffic at the same time can also lower the transferred share.",
		Fix: "Pause the rollout, and compare the image, the attention backend, --block-size, the UCX settings and the RDMA resources of old and new. Roll back if the change was not meant.",
	}
	newcomer := Runbook{
		Meaning: "A new engine moves KV worse than its siblings",
		Harm:    harm,
		Confirm: "`$versusSiblings` has each measure as a multiple of the siblings' median. Compare its `kvscope_kv_path_info` and `kvscope_compat_info` with theirs.",
		Fix:     "Run `kvscope doctor` on its node, and compare its flags, devices and placement with a sibling's. Take it out of the router's pool meanwhile.",
	}
	return []Rule{
		record("measure", "engine:kvscope_measure:avg10m", measures()).
			help("By `measure`: `transferred_share`, `descriptors_per_token` before merging, `speed` in bytes a second, and `size` of a transfer in bytes."),
		record("medianMeasure", "pool:kvscope_measure:median10m", "quantile by ($pool, measure) (0.5, $measure)"),
		record("new", "engine:kvscope_new:info", newEngines()),
		record("rolledOut", "engine:kvscope_rolled_out:info", rolledOut()),
		record("versusPredecessors", "pool:kvscope_versus_predecessors:ratio", versusPredecessors).
			help("During a rollout, each `measure` as a multiple of the pool's before it."),
		record("versusSiblings", "engine:kvscope_versus_siblings:ratio",
			"($measure and on ($engine) $new) / on ($pool, measure) group_left () (quantile by ($pool, measure) (0.5, $measure unless on ($engine) $new) > 0)").
			help("Each `measure` of a new engine, as a multiple of its older siblings' median."),
		record("worseRollout", "pool:kvscope_worse_than_predecessors:ratio", worse("$versusPredecessors")),
		record("worseEngine", "engine:kvscope_worse_than_siblings:ratio", worse("$versusSiblings")),
		poolWarning(Rule{
			Alert: "KVRolloutWorse", Expr: "count by ($pool) ($worseRollout)", For: "$trendFor", Runbook: rollout,
			When: "In the $newFor after a [rollout](alerting.md#new-engines-and-rollouts), the pool has " + worseWhen + ".",
		}, "{{ range "+ofPool("$worseRollout{%s}")+` | sortByLabel "measure" -}}
{{ .Labels.measure }} is {{ printf "%.2g" .Value }} times what it was.
{{ end -}}
`+listed(ofPool("$rolledOut{%s}"), "")),
		poolWarning(Rule{
			Alert: "KVNewEngineWorse", For: "$trendFor", Runbook: newcomer,
			Expr: "count by ($pool) (group by ($engine) ($worseEngine unless on ($engine) ($rolledOut and on ($pool) $worseRollout)))",
			When: "An engine younger than $newFor has, against its older siblings, " + worseWhen + ".",
		}, listed(ofPool("$worseEngine{%s}"), ` ({{ .Labels.measure }} {{ printf "%.2g" .Value }} times theirs)`)),
	}
}
