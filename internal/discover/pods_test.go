package discover

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/discover/kube/kubetest"
	"github.com/kvscope/kvscope/internal/model"
)

const podUID = "0a1b2c3d-1111-2222-3333-444455556666"

var (
	containerID = strings.Repeat("c0ffee12", 8)
	fillCgroup  = strings.NewReplacer("UID", podUID, "U_ID", strings.ReplaceAll(podUID, "-", "_"), "ID", containerID).Replace
	inPod       = fillCgroup("0::/kubepods/burstable/podUID/ID\n")
	apiAway     = kube.View{Failure: model.Failf(model.ReasonUnreachable, "away")}
)

// thePod is the one that inPod leads to.
func thePod(command ...string) *corev1.Pod {
	pod := kubetest.Pod("llm", "decode-0", command...)
	pod.UID, pod.Status.ContainerStatuses[0].ContainerID = podUID, "containerd://"+containerID
	pod.Labels = map[string]string{"llm-d.ai/role": "prefill"}
	return pod
}

func (r *rig) list(pods ...*corev1.Pod) {
	if r.cluster == nil {
		r.cluster = &Cluster{}
	}
	r.cluster.View = kubetest.View(r.t, pods...)
}

func (r *rig) serveIn(cgroups, root string) *discovertest.Process {
	socket := discovertest.Bind(r.t, anyPort).Serve(says("up"))
	return r.Start("vllm serve qwen --port %d", socket.Port).Hold(socket).Contain(cgroups, root)
}

// tree makes a folder with files of these names and contents.
func tree(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
	}
	return root
}

func podLogs(t *testing.T) string {
	return tree(t, map[string]string{"pods/llm_decode-0_" + podUID + "/vllm/0.log": "", "containers/decode-0_llm_vllm-" + containerID + ".log": ""})
}

func TestCgroupLayouts(t *testing.T) {
	const slice = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_ID.slice"
	view := kubetest.View(t, thePod())
	for name, path := range map[string]string{
		"cgroupfs containerd":      "/kubepods/burstable/podUID/ID",
		"cgroupfs CRI-O":           "/kubepods/podUID/crio-ID",
		"systemd containerd":       slice + "/cri-containerd-ID.scope",
		"systemd CRI-O":            slice + "/crio-ID.scope/container",
		"mixed drivers":            "/system.slice/containerd.service/kubepods-besteffort-podU_ID.slice:cri-containerd:ID",
		"from a cgroup namespace":  "/../../kubepods-burstable-podU_ID.slice/cri-containerd-ID.scope",
		"on a node that is a pod":  "/kubepods/pod" + strings.Repeat("1", 32) + "/" + strings.Repeat("2", 64) + "/kubepods/podUID/ID",
		"a static pod, by its own": "/kubepods/pod" + strings.Repeat("3", 32) + "/ID",
	} {
		for version, lines := range map[string]string{"v1": "13:rdma:/\n12:memory:%[1]s\n1:name=systemd:%[1]s\n0::/\n", "v2": "0::%s\n"} {
			t.Run(version+" "+name, func(t *testing.T) {
				r := newRig(t)
				r.cluster = &Cluster{View: view}
				r.serveIn(fmt.Sprintf(lines, fillCgroup(path)), t.TempDir())
				pod := r.expect("llm/decode-0 up")[0].Pod
				equal(t, "container and role", pod.Container+" "+string(pod.Role), "vllm prefill")
			})
		}
	}
}

func TestNameHoldsWhateverTheAPIServerDoes(t *testing.T) {
	ownFiles := func(host string) string {
		return tree(t, map[string]string{"etc/hostname": host + "\n", "var/run/secrets/kubernetes.io/serviceaccount/namespace": "llm"})
	}
	for name, test := range map[string]struct{ varLog, root, want string }{
		"from the kubelet's folders": {podLogs(t), ownFiles("another"), "llm/decode-0"},
		"from its own files":         {"", ownFiles("decode-0"), "llm/decode-0"},
		"on the host's network":      {"", ownFiles("node"), "node:pod-0a1b2c3d"},
		"with a name that is none":   {"", ownFiles("a/b"), "node:pod-0a1b2c3d"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.cluster = &Cluster{View: apiAway, VarLog: test.varLog}
			launcher := r.serveIn(inPod, test.root)
			equal(t, "container is known", r.expect("%s up", test.want)[0].Pod.Container == "vllm", test.varLog != "")

			r.list(thePod("vllm", "serve", "--port", "0"))
			equal(t, "role", r.expect("%s up", test.want)[0].Pod.Role, model.RolePrefill)

			r.list() // deleted by force, and still running
			launcher.Exit()
			r.serveIn(strings.Replace(inPod, "c0", "d1", 1), t.TempDir())
			equal(t, "role", r.expect("%s up", test.want)[0].Pod.Role, model.RolePrefill)
		})
	}
}

func TestSpecGivesWayToTheProcess(t *testing.T) {
	r := newRig(t)
	pod := thePod("vllm", "serve", "--port", "0")
	pod.Status.ContainerStatuses = nil
	r.list(pod)
	r.expect("llm/decode-0 hidden")
	launcher := r.serveIn(inPod, t.TempDir())
	r.expect("llm/decode-0 up")

	r.list(thePod("vllm", "serve", "--port", fmt.Sprint(discovertest.Bind(t, anyPort).Trap().Port)))
	launcher.Exit()
	r.expect("")
}

func TestPortZeroIsNoPort(t *testing.T) {
	r := newRig(t)
	r.expect("node:pid%d starting", r.Start("vllm serve qwen --port 0").PID)
}

func TestSeveralServersInOnePod(t *testing.T) {
	r := newRig(t)
	r.list(thePod())
	first := r.Start("vllm serve qwen --port 9000").Contain(inPod, t.TempDir())
	r.Start("vllm serve qwen --port 10000").Contain(inPod, t.TempDir())
	r.expect("llm/decode-0 starting, llm/decode-0:10000 starting")
	first.Exit()
	r.expect("llm/decode-0:10000 starting")
	r.Start("vllm serve qwen --port 9000").Contain(inPod, t.TempDir())
	r.expect("llm/decode-0:10000 starting, llm/decode-0 starting")
}

func TestRayReplicaHasItsDeploymentsRole(t *testing.T) {
	r := newRig(t)
	r.cluster = &Cluster{VarLog: podLogs(t)}
	core := r.Start("ray::ServeReplica:app:Decode:qwen").Spawn("VLLM::EngineCore").Contain(inPod, t.TempDir())
	equal(t, "role", r.expect("llm/decode-0/pid%d no_http", core.PID)[0].Settings.Role, model.RoleDecode)
}

func TestOtherNamespacesAreNotRead(t *testing.T) {
	for name, cluster := range map[string]*Cluster{
		"not listed":                       {},
		"in the kubelet's folders":         {View: apiAway, VarLog: podLogs(t)},
		"claiming to be in the chosen one": {View: apiAway},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.cluster, cluster.Namespaces = cluster, []string{"chosen"}
			root := tree(t, map[string]string{"etc/hostname": "pod", "var/run/secrets/kubernetes.io/serviceaccount/namespace": "chosen"})
			for _, cgroups := range []string{inPod, "0::/user.slice\n"} {
				trap := discovertest.Bind(t, anyPort).Trap()
				launcher := r.Start("vllm serve qwen --port %d", trap.Port).Hold(trap).Contain(cgroups, root)
				launcher.Spawn("VLLM::EngineCore").Contain(cgroups, root)
				// Reading either would hang.
				for _, file := range []string{"cmdline", "environ"} {
					path := filepath.Join(r.scanner.process(launcher.PID).Path(""), file)
					must(t, os.Remove(path))
					must(t, syscall.Mkfifo(path, 0o600))
				}
			}
			r.expect("")
		})
	}

	r := newRig(t)
	r.cluster = &Cluster{View: apiAway, VarLog: podLogs(t), Namespaces: []string{"llm"}}
	r.serveIn(inPod, t.TempDir())
	r.expect("llm/decode-0 up")
}

func TestAnnotationsOfARunningServer(t *testing.T) {
	r := newRig(t)
	secure, sideChannel, strangers := discovertest.Bind(t, anyPort).ServeTLS(says("secure")), discovertest.Bind(t, anyPort).Trap(), discovertest.Bind(t, anyPort).Trap()
	r.Env = []string{fmt.Sprint("VLLM_NIXL_SIDE_CHANNEL_PORT=", sideChannel.Port)}
	r.Start("vllm serve qwen").Hold(secure).Hold(sideChannel).Contain(inPod, t.TempDir())
	r.Start("nginx").Hold(strangers)
	for _, test := range []struct {
		port         int
		ignore, want string
	}{
		{secure.Port, "false", "llm/decode-0 secure"},
		{secure.Port, "true", ""},
		{sideChannel.Port, "false", "llm/decode-0 hidden"},
		{strangers.Port, "false", "llm/decode-0 starting"},
	} {
		pod := thePod()
		pod.Annotations = map[string]string{kube.AnnotationPort: fmt.Sprint(test.port), "kvscope.io/scheme": "https", "kvscope.io/ignore": test.ignore}
		r.list(pod)
		r.expect("%s", test.want)
	}
}
