package alerts

// Stalled selects the kvscopes that answer but have judged nothing for 5 minutes. The value is on the node's clock,
// which may be wrong, so it is compared only with itself. A clock that is set back repeats a value, hence the second test.
const Stalled = `(
  kvscope_last_round_timestamp_seconds == last_over_time(kvscope_last_round_timestamp_seconds[5m] offset 5m)
  and changes(kvscope_last_round_timestamp_seconds[5m]) == 0
)`

// down finds kvscope's targets by what they last served, whatever the job is called.
const down = `($up == 0 and on ($target) max_over_time(kvscope_build_info[1d]))
or $up{job=~".*kvscope.*"} == 0
or ($up and on ($target) ` + Stalled + `)
or (
  absent(kvscope_build_info)
  unless on () ($up == 0 and on ($target) max_over_time(kvscope_build_info[1d]))
  unless on () $up{job=~".*kvscope.*"} == 0
)`

// unseen has no reason among its labels, so that a changing reason is one alert.
const unseen = `max by ($engine) (1 - kvscope_source_up{source="vllm", reason!~"$expected"}) > 0
or max by ($engine) (
  kvscope_detector_covered{detector=~"transfer_stopped|transfer_failed"} == 0
  and on ($engine) kvscope_kv_receiving and on ($engine) kvscope_source_up{source="vllm"} == 1
)`

// sourceDown excuses a source of GPUs if another one reads them, or if no engine runs.
const sourceDown = `max by ($target, source) (1 - kvscope_source_up{source=~"rdma|ebpf", reason!~"$expected"}) > 0
or (
  max by ($target, source) (1 - kvscope_source_up{source=~"nvml|dcgm|dcgm_exporter", reason!~"$expected"}) > 0
  unless on ($target) (kvscope_gpu_up == 1 or kvscope_source_up{source="nvml", reason="no_process"})
)`

// configUnmatched is quiet while there is no engine at all, as before the first is deployed.
const configUnmatched = `max by ($cluster, entry) (kvscope_config_match_fitted) == 0 and on ($cluster) kvscope_engine_info`

const unseenDescription = "{{ range printf `topk(1, kvscope_source_up{source=\"vllm\", reason!=\"\", $cluster=%q, engine=%q})` $labels.$cluster $labels.engine | query -}}" + `
Its metrics cannot be read ({{ .Labels.reason }}).
{{ else -}}
Its metrics lack a series that kvscope needs.
{{ end -}}
A fault there would page nobody. The status page of its node says more.`

// selfRules watch kvscope itself.
func selfRules() []Rule {
	return []Rule{
		warning(Rule{
			Alert: "KVScopeDown", Expr: down, For: "2m",
			When: "A kvscope cannot be scraped, has judged nothing for 5 minutes, or there is none at all.",
			Annotations: annotations("kvscope is down{{ with $labels.instance }} on {{ . }}{{ end }}.",
				"KV transfer is not being watched there, so a fault would page nobody. Check kvscope's log, and Prometheus's list of targets.", FabricDashboard),
			Runbook: Runbook{
				Meaning: "Prometheus gets nothing current from a kvscope",
				Harm:    "A fault on that node would page nobody, and the ledger of its pools names no cause.",
				Confirm: "Prometheus's list of targets has the error of the last scrape. `/-/ready` on the node shows whether kvscope still judges.",
				Fix:     "Read kvscope's log and restart it. If it runs, check the port, the network policy and the TLS settings. If the node is gone for good, remove the target.",
			},
		}),
		warning(Rule{
			Alert: "KVScopeEngineUnseen", Expr: unseen, For: "5m",
			When:        "An engine's metrics cannot be read, or lack what `transfer_stopped` or `transfer_failed` needs. An engine that is loading its model does not count.",
			Annotations: annotations("kvscope has lost sight of {{ $labels.engine }} in pool {{ $labels.pool }}.", unseenDescription, EngineDashboard),
			Runbook: Runbook{
				Meaning: "kvscope knows of an engine that it cannot judge",
				Harm:    "A fault there would page nobody. An engine that has stopped answering may also have hung.",
				Confirm: "`kvscope doctor` on its node, or `/api/v1/engines`, gives the error or the missing series.",
				Fix:     "Restart an engine that hangs. Give kvscope the token or the CA of one that refuses it. If a new version of the engine has renamed a series, upgrade kvscope.",
			},
		}),
		warning(Rule{
			Alert: "KVScopeSourceDown", Expr: sourceDown, For: "15m",
			When: "A node has GPUs or RDMA ports that kvscope cannot read, or its probes cannot be attached. A collector that is turned off does not count.",
			Annotations: annotations("kvscope on {{ $labels.instance }} cannot read {{ $labels.source }}.",
				"A fallback to TCP, a faulty link or a hung transfer there may go unnoticed. Its status page and /api/v1/engines say why.", FabricDashboard),
			Runbook: Runbook{
				Meaning: "kvscope cannot see a node's links, or cannot trace its transfers",
				Harm:    "A stop still pages, but a fallback to TCP, a faulty link or a hung transfer may go unnoticed.",
				Confirm: "`kvscope_source_up` has the reason, and the node's status page the error.",
				Fix: "For GPUs, run dcgm-exporter where kvscope can find and reach it, or give kvscope the driver with `runtimeClassName`. " +
					"For `ebpf` on an old kernel, set `access.sysAdmin`. If a source is not wanted, turn its collector off.",
			},
		}),
		warning(Rule{
			Alert: "KVScopeDiscoveryFailing", Expr: `max without (reason) (kvscope_source_up{source="discovery"}) == 0`, For: "5m",
			When: "kvscope cannot look through `/proc`, or where it has only the Kubernetes API, cannot list pods.",
			Annotations: annotations("kvscope on {{ $labels.instance }} cannot look for engines.",
				"Engines that start there are not watched. /api/v1/engines says why.", FabricDashboard),
			Runbook: Runbook{
				Meaning: "kvscope cannot list the node's processes",
				Harm:    "Engines that start there are not watched.",
				Confirm: "`/api/v1/engines` gives the error under the source `discovery`.",
				Fix:     "Run kvscope in the host's PID namespace, and check `--path.procfs` and its rights. Where engines are named with `--engine`, pass `--no-discover`.",
			},
		}),
		warning(Rule{
			Alert: "KVScopeConfigRejected", Expr: "kvscope_config_last_reload_successful == 0", For: "5m",
			When: "The config file is unreadable or invalid.",
			Annotations: annotations("kvscope on {{ $labels.instance }} cannot reload its config file.",
				"The last good version stays in force, but kvscope will not start with this one. Its log names the line.", FabricDashboard),
			Runbook: Runbook{
				Meaning: "kvscope has refused a change to its config file",
				Harm:    "The change is not in force, and kvscope will not start again with this file.",
				Confirm: "kvscope's log names the line.",
				Fix:     "Correct the file, or put the last one back. It is read again without a restart.",
			},
		}),
		warning(Rule{
			Alert: "KVScopeConfigUnmatched", Expr: configUnmatched, For: "1h",
			When: "An entry under `engines` in the config file has fitted no engine on any node since the file was loaded.",
			Annotations: annotations("Entry {{ $labels.entry }} of engines in kvscope's config fits no engine.",
				"Its role, pool, thresholds and mutes are not in force. Compare its match with the names in kvscope_engine_info.", FleetDashboard),
			Runbook: Runbook{
				Meaning: "A `match` in the config file fits no engine",
				Harm:    "What the entry sets is not in force, so its engines are judged by the defaults.",
				Confirm: "`kvscope_engine_info` and `kvscope_engine_pod_info` have the names, models, pools and namespaces that a match is held against.",
				Fix:     "Correct the match, or remove the entry. In a pod, an engine's name and its pool begin with the namespace.",
			},
		}),
	}
}
