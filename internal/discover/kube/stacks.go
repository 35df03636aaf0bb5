package kube

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/engine/launch"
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

// stackOf knows KServe, llm-d, Dynamo, AIBrix, KubeRay and production-stack, in this order.
// https://github.com/kserve/kserve/blob/aaac4e294dae2c7b1aa1886447793f3aa1c30912/pkg/constants/constants.go#L445
// https://github.com/vllm-project/aibrix/blob/e3e10f9e4aebe9aac5e7d992fb87d2648e01628b/pkg/constants/model.go
func stackOf(labels map[string]string) stack {
	const vllmPort, llmdDecodePort, kserveDecodePort, dynamoPort, rayPort = 8000, 8200, 8001, 9090, 8080
	// A routing sidecar takes vLLM's usual port in a decode pod.
	withSidecar := func(role model.Role, pool string, decodePort int) stack {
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
		return withSidecar(role, labels["app.kubernetes.io/name"], kserveDecodePort)
	case llmdRole != "":
		return withSidecar(roles[llmdRole], labels["llm-d.ai/model"], llmdDecodePort)
	case labels["nvidia.com/dynamo-component-type"] != "":
		return stack{
			role: cmp.Or(roles[labels["nvidia.com/dynamo-component-type"]], roles[labels["nvidia.com/dynamo-sub-component-type"]]),
			pool: labels["nvidia.com/dynamo-graph-deployment-name"], port: dynamoPort,
		}
	case labels["model.aibrix.ai/name"] != "", labels["roleset-name"] != "":
		// roleset-name changes with each rollout, so it cannot name the pool.
		return stack{role: roles[labels["role-name"]], pool: labels["model.aibrix.ai/name"], port: cmp.Or(launch.ParsePort(labels["model.aibrix.ai/port"]), vllmPort)}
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

// applyStack gives each container its stack's port. If no spec shows an engine, as when
// a script in the image starts it, it marks the container that most likely runs one.
func (p *Pod) applyStack(from *apiPod, stack stack) {
	var likeliest *Container
	best := -1
	for i := range from.Spec.Containers {
		spec, c := &from.Spec.Containers[i], &p.Containers[i]
		port := stack.port
		if stack.ray {
			port = cmp.Or(namedPort(spec, "metrics"), port)
			c.Probes = nil // they ask Ray's own services
		}
		if slices.Contains(c.Ports, port) {
			c.StackPort = port
		}
		if score := likelihood(slices.Contains(c.Ports, p.Access.Port), hasGPU(spec), c.StackPort != 0); score > best {
			likeliest, best = c, score
		}
	}
	if likeliest != nil && !slices.ContainsFunc(p.Containers, func(c Container) bool { return c.Command != nil }) {
		likeliest.Annotated = !stack.ray && (p.Access.Port != 0 || from.Annotations[annotationRole] != "")
		likeliest.Suspected = !likeliest.Annotated && (stack.ray || stack.role != "")
	}
}

// likelihood lets each sign outweigh all the later ones.
func likelihood(signs ...bool) (score int) {
	for _, sign := range signs {
		score *= 2
		if sign {
			score++
		}
	}
	return score
}

func hasGPU(spec *apiContainer) bool {
	for resource := range spec.Resources.Limits {
		if strings.HasSuffix(resource, "/gpu") {
			return true
		}
	}
	return false
}
