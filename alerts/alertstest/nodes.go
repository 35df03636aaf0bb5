package alertstest

import (
	"fmt"
	"slices"
)

// kubeNode returns what kube-state-metrics says of a node, for longer than any story here.
func kubeNode(name string, gpus, ready int) []Series {
	return []Series{
		{fmt.Sprintf(`kube_node_status_allocatable{node=%q,resource="nvidia_com_gpu"}`, name), fmt.Sprintf("%d+0x60", gpus)},
		{fmt.Sprintf(`kube_node_status_condition{node=%q,condition="Ready",status="true"}`, name), fmt.Sprintf("%d+0x60", ready)},
	}
}

// onNode returns a constant series of the kvscope beside an engine.
func onNode(engine, name, labels string, value int) Series {
	return Series{fmt.Sprintf(`kvscope_%s{job="kvscope",instance="node-%s",%s}`, name, engine, labels), fmt.Sprintf("%d+0x140", value)}
}

func inKubernetes(e *Engine) { e.InKubernetes = true }

var nodeScenarios = []scenario{
	{
		name: "a node's GPUs cannot be read", minutes: 17,
		fleet:  func(float64) []Engine { return slices.Concat(pool(1, 1)) },
		others: []Series{onNode("d0", "source_up", `source="dcgm_exporter",reason="unreachable"`, 0)},
		fires:  []Firing{{Alert: "KVScopeSourceDown", After: 14, By: 16}},
	},
	{
		name: "a node's probes cannot be attached", minutes: 17,
		fleet:  func(float64) []Engine { return slices.Concat(pool(1, 1)) },
		others: []Series{onNode("p0", "source_up", `source="ebpf",reason="denied"`, 0)},
		fires:  []Firing{{Alert: "KVScopeSourceDown", After: 14, By: 16}},
	},
	{
		name: "one source of GPUs is enough, and one that is absent or off is no fault", minutes: 17,
		fleet: func(float64) []Engine { return slices.Concat(pool(1, 1)) },
		others: []Series{
			onNode("d0", "source_up", `source="nvml",reason="denied"`, 0), onNode("d0", "gpu_up", `gpu="a"`, 1),
			onNode("p0", "source_up", `source="dcgm_exporter",reason="no_driver"`, 0), onNode("p0", "source_up", `source="ebpf",reason="disabled"`, 0),
			onNode("idle", "source_up", `source="dcgm",reason="unreachable"`, 0), onNode("idle", "source_up", `source="nvml",reason="no_process"`, 0),
		},
	},
	{
		name: "a decode's page has no count of failed transfers", minutes: 7,
		fleet:  func(float64) []Engine { return slices.Concat(pool(1, 1)) },
		others: []Series{onNode("d0", "detector_covered", `engine="d0",pool="qwen",detector="transfer_failed"`, 0)},
		fires:  []Firing{{Alert: "KVScopeEngineUnseen", After: 4, By: 6}},
	},
	{
		name: "one match fits an engine on some node, and one on none", minutes: 62,
		fleet: func(float64) []Engine { return slices.Concat(pool(1, 1)) },
		others: []Series{
			onNode("d0", "config_match_fitted", `entry="1"`, 1), onNode("p0", "config_match_fitted", `entry="1"`, 0),
			onNode("d0", "config_match_fitted", `entry="2"`, 0), onNode("p0", "config_match_fitted", `entry="2"`, 0),
		},
		fires: []Firing{{Alert: "KVScopeConfigUnmatched", After: 59, By: 61}},
	},
	{
		name: "a GPU node has no kvscope until its taint is tolerated", minutes: 14,
		fleet: func(m float64) []Engine {
			engines := slices.Concat(pool(1, 1))
			if m >= 12 {
				engines = append(engines, Engine{Name: "a", Node: "tainted", Pool: "other", Role: "aggregated"})
			}
			return each(engines, inKubernetes)
		},
		others: slices.Concat(kubeNode("node-p0", 8, 1), kubeNode("node-d0", 8, 1), kubeNode("tainted", 8, 1)),
		fires:  []Firing{{Alert: "KVScopeMissing", After: 9, By: 11, Over: 13}},
	},
	{
		name: "no kvscope is missed on a node without GPUs, one that is not ready, or one where it is down", minutes: 13,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 2)
			d[1].Unscraped = m >= 1
			return each(slices.Concat(p, d), inKubernetes)
		},
		others: slices.Concat(kubeNode("node-d1", 8, 1), kubeNode("cpu", 0, 1), kubeNode("broken", 8, 0)),
		fires:  []Firing{{Alert: "KVScopeDown", By: 4}},
	},
	{
		name: "no kvscope is missed where targets do not name their nodes", minutes: 12,
		fleet:  func(float64) []Engine { return slices.Concat(pool(1, 1)) },
		others: kubeNode("node-d0", 8, 1),
	},
}
