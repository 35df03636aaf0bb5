package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/discover/kube/kubetest"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

func levelOne(api *kubetest.Server) string {
	return fmt.Sprintf("--interval 100ms --no-discover --kubernetes.node-name %s --kubernetes.kubeconfig %s", kubetest.Node, api.Kubeconfig)
}

func decodePod(namespace string, socket *discovertest.Socket) *corev1.Pod {
	pod := kubetest.Pod(namespace, "decode-0", "vllm", "serve", "qwen", "--port", fmt.Sprint(socket.Port), "--api-key", "hunter2",
		"--kv-transfer-config", `{"kv_connector":"NixlConnector","kv_role":"kv_both"}`)
	pod.Labels = map[string]string{"llm-d.ai/role": "decode", "llm-d.ai/model": "qwen", "owner": "hunter2"}
	return pod
}

func (s *server) drops(text string) {
	s.t.Helper()
	testenv.Eventually(s.t, text+" to go", func() bool { return !strings.Contains(s.ask(http.MethodGet, "/metrics"), text) })
}

func TestPodSpecsAlonePageThroughAnOutage(t *testing.T) {
	t.Parallel()
	api, live := kubetest.Start(t), simulate.NewLive(1, simulate.Deployment{}, workload)
	pod := decodePod("llm", discovertest.Bind(t, anyPort).Serve(live.Decode()))
	api.Put(pod)
	api.Put(decodePod("other", discovertest.Bind(t, anyPort).Trap()))
	s := serve(t, discovertest.NewNode(t), "%s --kubernetes.namespace llm", levelOne(api))
	defer s.stop()
	page := s.exports(`kvscope_kv_receiving{engine="llm/decode-0",pool="llm/qwen"} 1`)
	contains(t, page, `role="decode"`,
		`kvscope_engine_pod_info{engine="llm/decode-0",engine_container="vllm",engine_namespace="llm",engine_pod="decode-0",group="",pool="llm/qwen",workload=""} 1`,
		`kvscope_source_up{engine="",pool="",reason="",source="kubernetes"} 1`)
	lacks(t, page, "other/")
	lacks(t, s.ask(http.MethodGet, "/api/v1/engines"), "hunter2")

	api.Refuse(kubetest.Away)
	lacks(t, s.exports(`reason="unreachable",source="kubernetes"} 0`), "kvscope_finding{")
	setFault(live, simulate.ParamsNotIssued)
	const finding = `engine="llm/decode-0",kind="transfer_stopped",pool="llm/qwen",severity="warning"} 1`
	s.exports(finding)

	api.Refuse(0)
	contains(t, s.exports(`reason="",source="kubernetes"} 1`), finding)
	api.Delete(pod)
	s.drops("kvscope_engine_pod_info{")
	lacks(t, s.stderr.String(), "change=cleared")
}

func TestDoctorGivesNoAllClearWhileThePodsCannotBeListed(t *testing.T) {
	t.Parallel()
	api := kubetest.Start(t)
	api.Refuse(http.StatusForbidden)
	flags := strings.Replace(levelOne(api), "--no-discover", "--path.procfs "+t.TempDir(), 1)
	contains(t, start(t, "doctor %s", flags).exits(2).stderr.String(), "cannot look for engines")
	api.Refuse(0)
	start(t, "doctor %s", flags).exits(0)
}

func TestFindingFromBeforeTheAPIServerAnswersIsKept(t *testing.T) {
	t.Parallel()
	const uid = "0a1b2c3d-1111-2222-3333-444455556666"
	api, node, varLog := kubetest.Start(t), discovertest.NewNode(t), t.TempDir()
	live := simulate.NewLive(1, simulate.Deployment{}, workload)
	socket := discovertest.Bind(t, anyPort).Serve(live.Decode())
	pod := decodePod("llm", socket)
	pod.UID, pod.Labels["llm-d.ai/model"] = uid, "blue"
	api.Put(pod)
	api.Refuse(kubetest.Away)
	write(t, varLog+"/pods/llm_decode-0_"+uid+"/vllm/0.log", "")
	node.Start("%s", strings.Join(pod.Spec.Containers[0].Command, " ")).Hold(socket).Contain("0::/kubepods/pod"+uid+"/"+strings.Repeat("a", 64), t.TempDir())

	s := serve(t, node, "%s --path.varlog %s --no-collector.ebpf --no-collector.sockets", strings.Replace(levelOne(api), "--no-discover", "", 1), varLog)
	defer s.stop()
	lacks(t, s.exports(`kvscope_kv_ever_received{engine="llm/decode-0"`), `kind="transfer_stopped"`)
	setFault(live, simulate.ParamsNotIssued)
	s.logs("change=raised engine=llm/decode-0 .*kind=transfer_stopped")
	api.Refuse(0)
	s.exports(`engine="llm/decode-0",kind="transfer_stopped",pool="llm/blue"`)
	lacks(t, s.stderr.String(), "change=cleared")
}

func TestConfigIgnoresAndReachesPods(t *testing.T) {
	t.Parallel()
	api, live := kubetest.Start(t), simulate.NewLive(1, simulate.Deployment{}, workload)
	api.Put(decodePod("llm", discovertest.Bind(t, anyPort).Trap()))
	config := write(t, t.TempDir()+"/kvscope.yml", `engines: [{match: {namespace: llm}, ignore: true}, {match: {namespace: lmm}, role: decode}]`)
	s := serve(t, discovertest.NewNode(t), "%s --config.file %s", levelOne(api), config)
	defer s.stop()
	lacks(t, s.exports(`kvscope_config_match_fitted{entry="1"} 1`), "decode-0")
	s.exports(`kvscope_config_match_fitted{entry="2"} 0`)

	write(t, config, fmt.Sprintf(`engines: [{match: {labels: llm-d.ai/role=decode}, pool: p, port: %d}]`, discovertest.Bind(t, anyPort).Serve(live.Decode()).Port))
	s.exports(`kvscope_source_up{engine="llm/decode-0",pool="p",reason="",source="vllm"} 1`)
}

func TestOnlyPodsThatServeVLLMsMetricsAreEnginesByLabel(t *testing.T) {
	t.Parallel()
	api := kubetest.Start(t)
	for name, handler := range map[string]http.Handler{"vllm": simulate.NewLive(1, simulate.Deployment{}, workload).Decode(), "plain": http.NotFoundHandler()} {
		pod := kubetest.Pod("ray", name, "ray", "start")
		pod.Labels = map[string]string{"ray.io/node-type": "worker"}
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "metrics", ContainerPort: int32(discovertest.Bind(t, anyPort).Serve(handler).Port)}}
		api.Put(pod)
	}
	s := serve(t, discovertest.NewNode(t), "%s", levelOne(api))
	defer s.stop()
	lacks(t, s.exports(`engine_pod="vllm"`)+s.stderr.String(), "ray/plain")
}

func TestRecordingOfAPodReplaysAlike(t *testing.T) {
	t.Parallel()
	api, live := kubetest.Start(t), simulate.NewLive(1, simulate.Deployment{}, workload)
	setFault(live, simulate.ParamsNotIssued)
	api.Put(decodePod("llm", discovertest.Bind(t, anyPort).Serve(live.Decode())))
	folder := t.TempDir() + "/recording"
	recorder := start(t, "record %s --path.procfs %s %s", folder, discovertest.NewNode(t).Proc, levelOne(api))
	recorder.logs("Reading a source.*source=vllm")
	testenv.Eventually(t, "a finding in the recording", func() bool {
		replay := start(t, "replay --json %s", folder)
		_ = replay.cmd.Wait()
		return strings.Contains(strings.Join(strings.Fields(replay.stdout.String()), " "), `"engine": "llm/decode-0", "pool": "llm/qwen", "kind": "transfer_stopped"`)
	})
}

func TestKubernetesFlags(t *testing.T) {
	named := kube.Options{Node: "gpu-1"}
	for name, test := range map[string]struct {
		flags     kubeFlags
		inCluster bool
		want      string
	}{
		"outside a cluster":         {kubeFlags{options: named}, false, "off"},
		"in one":                    {kubeFlags{options: named}, true, "on"},
		"turned off":                {kubeFlags{given: true, options: named}, true, "off"},
		"in one, without a name":    {kubeFlags{}, true, "off"},
		"asked for, without a name": {kubeFlags{on: true, given: true}, true, "NODE_NAME"},
		"a limit that cannot hold":  {kubeFlags{given: true, options: kube.Options{Namespaces: []string{"a"}}}, true, "limits nothing"},
		"an empty namespace":        {kubeFlags{options: kube.Options{Node: "gpu-1", Namespaces: []string{""}}}, true, "no namespace's name"},
	} {
		t.Run(name, func(t *testing.T) {
			options, err := test.flags.choose(test.inCluster, slog.New(slog.DiscardHandler))
			got := map[bool]string{true: "on", false: "off"}[options != nil]
			if err != nil {
				got = err.Error()
			}
			contains(t, got, test.want)
		})
	}
}
