package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/dump"
	"sigs.k8s.io/yaml"

	"github.com/kvscope/kvscope/internal/model"
)

func parsed(t *testing.T, format string, args ...any) *Pod {
	t.Helper()
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), &pod); err != nil {
		t.Fatal(err)
	}
	pod.Namespace, pod.Name = "llm", "pod"
	// Kubernetes' own types check the text, and send it on as the API server would.
	sent, err := json.Marshal(pod)
	var received apiPod
	if err := errors.Join(err, json.Unmarshal(sent, &received)); err != nil {
		t.Fatal(err)
	}
	return strip(&received)
}

func TestConventions(t *testing.T) {
	const kserve, dynamo = "app.kubernetes.io/name: q, app.kubernetes.io/component: llminferenceservice-workload", "nvidia.com/dynamo-"
	for labels, want := range map[string]string{
		"llm-d.ai/role: prefill, llm-d.ai/model: q": "prefill llm/q 8000",
		"llm-d.ai/role: encode-prefill":             "prefill  8000",
		"llm-d.ai/role: decode":                     "decode  8200",
		"llm-d.ai/role: both":                       "  8000",
		kserve + "-prefill":                         "prefill llm/q 8000",
		kserve + ", llm-d.ai/role: decode":          "decode llm/q 8001",
		kserve + ", llm-d.ai/role: both":            " llm/q 8000",
		dynamo + "component-type: prefill, " + dynamo + "graph-deployment-name: q":                    "prefill llm/q 9090",
		dynamo + "component-type: worker, " + dynamo + "sub-component-type: decode":                   "decode  9090",
		"role-name: decode, roleset-name: q-x, model.aibrix.ai/name: q, model.aibrix.ai/port: '8080'": "decode llm/q 8080",
		"model: llama-prefill":     "prefill  8000",
		"model: llama-decode-2":    "decode  8000",
		"model: videodecoder":      "  0",
		"role-name: decode":        "  0",
		"ray.io/node-type: worker": "  8080",
	} {
		pod := parsed(t, `{metadata: {labels: {%s}}, spec: {containers: [{name: c, ports: [
			{containerPort: 8000}, {containerPort: 8001}, {containerPort: 8080}, {containerPort: 8200}, {containerPort: 9090}]}]}}`, labels)
		if described := pod.Describe("c"); fmt.Sprint(described.Role, " ", described.Pool, " ", pod.Containers[0].StackPort) != want {
			t.Errorf("%s: got %+v at %d, want %q", labels, described, pod.Containers[0].StackPort, want)
		}
	}
}

func TestAnAnnotatedRoleIsMoreThanALabel(t *testing.T) {
	for annotations, isLabel := range map[string]bool{"": true, "kvscope.io/role: decode": false} {
		pod := parsed(t, "metadata: {labels: {llm-d.ai/role: decode}, annotations: {%s}}", annotations)
		if pod.Role != model.RoleDecode || pod.RoleIsLabel != isLabel {
			t.Errorf("with %q: got %+v", annotations, pod.Pod)
		}
	}
}

func TestWorkloadAndGroup(t *testing.T) {
	const lws = "leaderworkerset.sigs.k8s.io/"
	for _, test := range []struct{ labels, kind, name, want string }{
		{"pod-template-hash: 5d8f", "ReplicaSet", "decode-5d8f", "Deployment/decode "},
		{"", "ReplicaSet", "decode-5d8f", "ReplicaSet/decode-5d8f "},
		{lws + "name: decode, " + lws + "group-index: '2'", "StatefulSet", "decode-2", "LeaderWorkerSet/decode llm/decode-2"},
	} {
		pod := parsed(t, "metadata: {labels: {%s}, ownerReferences: [{kind: %s, name: %s, controller: true}]}", test.labels, test.kind, test.name)
		if got := pod.Workload + " " + pod.Group; got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestAnnotations(t *testing.T) {
	pod := parsed(t, `metadata: {labels: {llm-d.ai/role: decode, llm-d.ai/model: q}, annotations: {kvscope.io/role: Prefill, kvscope.io/pool: blue,
		kvscope.io/port: "9000", kvscope.io/scheme: HTTPS, kvscope.io/ignore: "true", kvscope.io/thresholds: '{"min_requests": 20, "partial_share": "25%%"}'}}`)
	described := pod.Describe("")
	want := []any{model.RolePrefill, "blue", model.Access{Ignore: true, Port: 9000, Scheme: "https"}, model.ThresholdChanges{"min_requests": 20, "partial_share": 0.25}, nil}
	if diff := cmp.Diff(want, []any{described.Role, described.Pool, pod.Access, described.Thresholds, pod.Problem}); diff != "" {
		t.Error(diff)
	}

	for _, bad := range []string{
		"role: router", "pool: ''", "port: '127.0.0.2:80'", "port: '65616'", "port: '-1'", "scheme: 'http://127.0.0.2/?'", "ignore: maybe",
		"thresholds: 'min_requests: 1'", "thresholds: 'mute: [transfer_stopped]'", "thresholds: " + strings.Repeat("a", 5000), "prot: '80'",
	} {
		pod := parsed(t, "metadata: {labels: {llm-d.ai/role: decode}, annotations: {kvscope.io/%s}}", bad)
		if described := pod.Describe(""); pod.Problem == nil || pod.Access != (model.Access{}) || described.Role != model.RoleDecode || described.Thresholds != nil {
			t.Errorf("%.40s: got %+v", bad, pod)
		}
	}
}

func TestOnlyNamedSettingsAreKept(t *testing.T) {
	pod := parsed(t, `
metadata: {annotations: {note: hunter2}, labels: {rank: "2"}}
spec:
  containers:
    - name: vllm
      command: [vllm, serve, $(MODEL), --api-key, $(KEY), --port=$(PORT), -dp=4, --data-parallel-rank=$(RANK), --ssl-certfile, /hunter2,
        --kv-transfer-config, '{"kv_connector":"NixlConnector","kv_connector_extra_config":{"password":"hunter2"}}']
      env:
        - {name: KEY, value: hunter2}
        - {name: MODEL, value: qwen}
        - {name: BASE, value: "82"}
        - {name: PORT, value: $(BASE)00}
        - {name: RANK, valueFrom: {fieldRef: {fieldPath: "metadata.labels['rank']"}}}
        - {name: VLLM_NIXL_SIDE_CHANNEL_HOST, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: UCX_TLS, valueFrom: {secretKeyRef: {name: hunter2, key: k}}}
    - {name: other, args: [--token, hunter2]}
status: {podIP: 192.0.2.7}`)
	if kept := dump.Pretty(pod); strings.Contains(kept, "hunter2") {
		t.Errorf("a secret is kept:\n%s", kept)
	}
	command := pod.Containers[0].Command
	listeners := command.Listeners
	settings := command.Settings
	got := fmt.Sprintln(listeners, settings.Model, settings.DataParallelRanks, settings.Setup.SideChannelHost, settings.Setup.UCXTransports, settings.Setup.AllVariables)
	if want := "[{8200  true}] qwen [2] 192.0.2.7  false\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReferencesCannotExplode(t *testing.T) {
	env := strings.Repeat("{name: A, value: $(A)$(A)$(A)$(A)}, ", 100)
	if pod := parsed(t, "spec: {containers: [{name: c, command: [vllm, serve, --port, $(A)], env: [{name: A, value: '1'}, %s]}]}", env); pod.Containers[0].PortSure {
		t.Error("the port is taken as known")
	}
}
