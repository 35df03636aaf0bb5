package deploy

import (
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/simulate"
)

// It is placed as the GPU Operator places its own, and serves the page that is put into standInFolder.
const exporterDaemonSet = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nvidia-dcgm-exporter, namespace: gpu-operator}
spec:
  selector: {matchLabels: {app: nvidia-dcgm-exporter}}
  template:
    metadata: {labels: {app: nvidia-dcgm-exporter}}
    spec:
      terminationGracePeriodSeconds: 1
      nodeSelector: {nvidia.com/gpu.deploy.dcgm-exporter: "true"}
      containers:
        - name: nvidia-dcgm-exporter
          image: localhost/stand-in:test
          imagePullPolicy: Never
          command: [python3, -m, http.server, --directory, /stand-in/dcgm, "9400"]
          ports: [{name: metrics, containerPort: 9400}]
          volumeMounts: [{name: stand-in, mountPath: /stand-in, readOnly: true}]
      volumes: [{name: stand-in, hostPath: {path: ` + standInFolder + `}}]
`

const exporterPage = `# TYPE DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL counter
DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL{gpu="0",UUID="GPU-a",modelName="NVIDIA H100",container="vllm",namespace="llm",pod="decode-0"} 2000
DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL{gpu="1",UUID="GPU-b",modelName="NVIDIA H100"} 0
`

func labelNode(t *testing.T, labels ...string) {
	run(t, "kubectl", append([]string{"label", "--overwrite", "node/node-1"}, labels...)...)
}

// readmeInstall returns the arguments of the README's command, with this node's image.
func readmeInstall(t *testing.T) []string {
	for line := range strings.Lines(read(t, "../README.md")) {
		if arguments, found := strings.CutPrefix(line, "helm install "); found {
			return strings.Fields("install " + strings.NewReplacer("deploy/", "", "$REGISTRY", "localhost").Replace(arguments))
		}
	}
	t.Fatal("the README has no helm install")
	return nil
}

// testGPUOperator is a part of TestNode.
func testGPUOperator(t *testing.T) {
	namespace(t, "kvscope", "privileged")
	namespace(t, "gpu-operator", "privileged")
	write(t, standInFolder+"/dcgm/metrics", exporterPage)
	must(t, apply(t, exporterDaemonSet))
	t.Cleanup(func() { run(t, "kubectl", "delete", "--namespace=gpu-operator", "daemonset/nvidia-dcgm-exporter") })
	run(t, "kubectl", "create", "--filename="+operatorCRDs(t))
	run(t, "kubectl", "wait", "--for=condition=Established", "--timeout=3m", "--filename="+operatorCRDs(t))
	run(t, "ctr", "--namespace=k8s.io", "images", "tag", "localhost/kvscope:test", "localhost/kvscope:devel")
	startStandIn(t, "decode", simulate.NewLive(1, simulate.Deployment{}, simulate.Workload{Rate: 10, MinTokens: 300, MaxTokens: 3000, Generation: time.Second}).Decode())

	labelNode(t, "nvidia.com/gpu.present-")
	uninstallAtEnd(t)
	if notes := run(t, "helm", readmeInstall(t)...); !strings.Contains(notes, "NO NODE MATCHES") {
		t.Errorf("the notes do not say that no node has GPUs:\n%s", notes)
	}
	run(t, "kubectl", "get", "--namespace=kvscope", "podmonitor/kvscope", "prometheusrule/kvscope", "configmap/kvscope-dashboard-fleet")
	awaitPods := func(count string) {
		run(t, "kubectl", "wait", "--namespace=kvscope", "--timeout=3m", "--for=jsonpath={.status.numberReady}="+count, "daemonset/kvscope")
	}
	labelNode(t, "nvidia.com/gpu.present=true", "nvidia.com/gpu.deploy.client=true", "nvidia.com/gpu.deploy.dcgm-exporter=true")
	awaitPods("1")
	r := awaitRollout(t)
	r.startPrometheus()
	r.shows(`kvscope_nvlink_combined_bytes_per_second == 2000 * 1024000 and on (gpu) kvscope_engine_gpu_info{engine="llm/decode-0", gpu="GPU-a"}`)
	r.shows(`count(kvscope_engine_gpu_info) == 1 and absent({__name__=~"kvscope_nvlink_(transmit|receive).*"})`)

	for _, label := range []string{"nvidia.com/gpu.deploy.client", "nvidia.com/gpu.deploy.dcgm-exporter"} {
		pod := strings.TrimSpace(run(t, "kubectl", "get", "pods", "--namespace=kvscope", "--selector=app.kubernetes.io/component=exporter", "--output=name"))
		labelNode(t, label+"=paused-for-driver-upgrade")
		run(t, "kubectl", "wait", "--namespace=kvscope", "--timeout=3m", "--for=delete", pod)
		awaitPods("0")
		t.Log("kvscope left when", label, "was paused")
		labelNode(t, label+"=true")
		awaitPods("1")
	}
}
