package kube

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	labelLeaderWorkerSet = "leaderworkerset.sigs.k8s.io/name"
	labelWorkerIndex     = "leaderworkerset.sigs.k8s.io/worker-index"
)

// stack is what a serving stack's labels say of a pod.
type stack struct {
	role model.Role
	pool string
	// port is where the stack serves metrics. It counts only for a container that declares it.
	port int
	// ray is set for a Ray node, whose engines are actors and have no command of their own.
	ray bool
}

// roles leaves out those that both prefill and decode, such as llm-d's "both": they may still be sent KV.
var roles = map[string]model.Role{"prefill": model.RolePrefill, "encode-prefill": model.RolePrefill, "decode": model.RoleDecode}

// roleInName finds the role in production-stack's free model labels, such as llama-prefill.
var roleInName = regexp.MustCompile(`(?:^|[-_.])(prefill|decode)r?(?:$|[-_.\d])`)

func stackOf(labels map[string]string) stack {
	const vllmPort, llmdDecodePort, kserveDecodePort, dynamoPort, rayPort = 8000, 8200, 8001, 9090, 8080
	// A routing sidecar takes vLLM's usual port in a decode pod.
	sidecarred := func(role model.Role, pool string, decodePort int) stack {
		if role == model.RoleDecode {
			return stack{role: role, pool: pool, port: decodePort}
		}
		return stack{role: role, pool: pool, port: vllmPort}
	}
	llmdRole, component := labels["llm-d.ai/role"], labels["app.kubernetes.io/component"]
	switch {
	case strings.HasPrefix(component, "llminferenceservice-workload"):
		role := roles[llmdRole]
		if strings.HasSuffix(component, "-prefill") {
			role = model.RolePrefill
		}
		return sidecarred(role, labels["app.kubernetes.io/name"], kserveDecodePort)
	case llmdRole != "":
		return sidecarred(roles[llmdRole], labels["llm-d.ai/model"], llmdDecodePort)
	case labels["nvidia.com/dynamo-component-type"] != "":
		return stack{
			role: cmp.Or(roles[labels["nvidia.com/dynamo-component-type"]], roles[labels["nvidia.com/dynamo-sub-component-type"]]),
			pool: labels["nvidia.com/dynamo-graph-deployment-name"], port: dynamoPort,
		}
	case labels["model.aibrix.ai/name"] != "", labels["roleset-name"] != "":
		// Not roleset-name, which changes with each rollout.
		return stack{role: roles[labels["role-name"]], pool: labels["model.aibrix.ai/name"], port: cmp.Or(parsePort(labels["model.aibrix.ai/port"]), vllmPort)}
	case labels["ray.io/node-type"] != "":
		return stack{port: rayPort, ray: true}
	}
	if found := roleInName.FindStringSubmatch(labels["model"]); found != nil {
		return stack{role: roles[found[1]], port: vllmPort}
	}
	return stack{}
}

// groupOf names the pods of a LeaderWorkerSet's group after its leader.
func groupOf(labels map[string]string) string {
	if name, index := labels[labelLeaderWorkerSet], labels["leaderworkerset.sigs.k8s.io/group-index"]; name != "" && index != "" {
		return name + "-" + index
	}
	return ""
}
