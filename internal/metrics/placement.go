package metrics

import "github.com/kvscope/kvscope/internal/model"

// Where an engine runs. No label is one that Prometheus gives a target, such as pod, namespace or job.
var (
	PodInfo = own.perEngine(Gauge, "engine_pod_info",
		"1 for each engine in Kubernetes. The workload is Kind/name, and the group names the pods of a server that spans nodes.",
		"engine_namespace", "engine_pod", "engine_container", "workload", "group")
	SlurmInfo = own.perEngine(Gauge, "engine_slurm_info", "1 for each engine that runs in a Slurm job.", "slurm_job_id", "group")
	GroupInfo = own.perEngine(Gauge, "engine_group_info",
		"1 for each part of a server that may span nodes. A headless node's engine has the group and global data-parallel rank of the one whose metrics its leader serves.",
		"group", "dp_rank")
)

func (out sink) placement(e model.Engine) {
	group := e.Group()
	if pod := e.Pod; pod != nil {
		out.value(PodInfo, 1, e.Name, e.Pool, pod.Namespace, pod.Name, pod.Container, pod.Workload, group)
	}
	if e.Job != "" {
		out.value(SlurmInfo, 1, e.Name, e.Pool, e.Job, group)
	}
	// Without the engine's metrics or its arguments, a rank is only a placeholder.
	if ranked := !e.Metrics.Time.IsZero() || e.Settings != nil && e.Settings.DataParallel > 0; group != "" && ranked {
		out.value(GroupInfo, 1, e.Name, e.Pool, group, e.Metrics.Value.Rank)
	}
}
