package alerts

import "github.com/kvscope/kvscope/internal/model"

// missing asks kube-state-metrics for the GPU nodes. A target that is down is left to KVScopeDown,
// and the last line keeps it quiet where targets do not say which node they are on.
const missing = `(max by ($cluster, node) (kube_node_status_allocatable{resource=~"nvidia_com_(gpu|mig).*|amd_com_gpu"}) > 0)
and on ($cluster, node) (kube_node_status_condition{condition="Ready", status="true"} == 1)
unless on ($cluster, node) ($up{job=~".*kvscope.*"} or ($up and on ($target) max_over_time(kvscope_build_info[1d])))
and on ($cluster) kvscope_build_info{node!=""}`

// deploymentRules check that kvscope is installed wherever it should be, and that its pages arrive.
func deploymentRules(o Options) []Rule {
	rules := []Rule{warning(Rule{
		Alert: "KVScopeMissing", Expr: missing, For: "10m",
		When: "A ready Kubernetes node has GPUs, and Prometheus knows of no kvscope there. Needs kube-state-metrics, and the label `node` on kvscope's targets.",
		Annotations: annotations("No kvscope runs on the GPU node {{ $labels.node }}.",
			"KV transfer is not being watched there, so a fault would page nobody. Compare the node's taints and labels with the DaemonSet's.", FabricDashboard),
		Runbook: Runbook{
			Meaning: "A GPU node has no kvscope",
			Harm:    "A fault on that node would page nobody, and the ledger of its pools lacks its engines.",
			Confirm: "`kubectl get pods -A -l app.kubernetes.io/name=kvscope -o wide` shows no pod on the node, or one that has not started.",
			Fix: "Add the node's taint to the chart's `tolerations`, or its label to `gpuNodeLabels`. For a pending pod, read its events: a full node needs " +
				"`priorityClassName`, and the node may lack the runtime class. If the node is left out on purpose, silence the alert for it.",
		},
	})}
	if o.TestPage {
		rules = append(rules, Rule{
			Alert: "KVScopeTestPage", Expr: "count by ($cluster) (kvscope_build_info)", For: "$stoppedFor",
			// With the labels of a real page, it takes the same route.
			Labels: map[string]string{"severity": string(model.Critical), "pool": "kvscope-test"},
			When:   "Somebody has asked for a test page, and Prometheus scrapes a kvscope. It is not among the default rules.",
			Annotations: annotations("This is a test of kvscope's pages.",
				"Nothing is wrong. Prometheus scrapes kvscope on {{ $value }} node(s), and has its rules.", FleetDashboard),
			Runbook: Runbook{
				Meaning: "Somebody is testing the way from kvscope to the pager",
				Harm:    "None.",
				Confirm: "The chart has `prometheusRule.testPage` set, or the rules were generated with `--test-page`.",
				Fix:     "Turn that off again.",
			},
		})
	}
	return rules
}
