package discover

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/discover/kube/kubetest"
)

// spec is a pod as a test builds it up.
type spec struct{ *corev1.Pod }

func runs(format string, args ...any) spec {
	return spec{kubetest.Pod("llm", "pod", "sh", "-c", fmt.Sprintf(format, args...))}
}

func (s spec) with(change func(*corev1.Pod)) spec {
	change(s.Pod)
	return s
}

func (s spec) declares(port int) spec {
	s.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: int32(port)}}
	return s
}

func (s spec) probed(port int, ready bool) spec {
	s.Spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt(port)}}}
	s.Status.ContainerStatuses[0].Ready = ready
	return s
}

func (s spec) annotated(port int) spec {
	s.Annotations = map[string]string{kube.AnnotationPort: fmt.Sprint(port)}
	return s
}

func (s spec) labelled(labels map[string]string) spec {
	s.Labels = labels
	return s
}

func (s spec) onHost() spec {
	s.Spec.HostNetwork = true
	return s
}

func levelOne(t *testing.T, pods ...*corev1.Pod) *rig {
	r := newRig(t)
	r.onlyTrusted = true
	r.list(pods...)
	return r
}

func TestPortsThatASpecShows(t *testing.T) {
	port, secure := discovertest.Bind(t, anyPort).Serve(says("up")).Port, discovertest.Bind(t, anyPort).ServeTLS(says("up")).Port
	aibrix := map[string]string{"role-name": "decode", "model.aibrix.ai/name": "qwen", "model.aibrix.ai/port": fmt.Sprint(port)}
	for name, pod := range map[string]spec{
		"an argument":                   runs("vllm serve qwen --port %d", port),
		"with a certificate":            runs("vllm serve qwen --port %d --ssl-certfile cert", secure),
		"a doubtful one, also declared": runs("vllm serve qwen --port %d $MORE", port).declares(port),
		"Dynamo's variable":             runs("DYN_SYSTEM_PORT=%d python -m dynamo.vllm", port),
		"a probe":                       runs("vllm serve --config vllm.yaml").probed(port, false),
		"a stack's convention":          runs("./start").labelled(aibrix).declares(port),
		"an annotation":                 runs("./start").annotated(port),
		"the host's, with proof":        runs("vllm serve qwen --port %d", port).onHost().declares(port).probed(port, true),
		"a named HTTPS probe": runs("vllm serve --port $P").declares(secure).probed(0, true).with(func(p *corev1.Pod) {
			*p.Spec.Containers[0].ReadinessProbe.HTTPGet = corev1.HTTPGetAction{Port: intstr.FromString("http"), Scheme: corev1.URISchemeHTTPS}
		}),
	} {
		t.Run(name, func(t *testing.T) { levelOne(t, pod.Pod).expect("llm/pod up") })
	}
}

func TestSpecCannotAimAtAnotherSocket(t *testing.T) {
	trap := discovertest.Bind(t, anyPort).Trap().Port
	serves := func() spec { return runs("vllm serve qwen --port %d", trap) }
	aibrix := map[string]string{"role-name": "decode", "model.aibrix.ai/name": "qwen", "model.aibrix.ai/port": fmt.Sprint(trap)}
	for name, test := range map[string]struct {
		pod  spec
		want string
	}{
		"a port that is only declared":    {runs("vllm serve --config vllm.yaml").declares(trap), "hidden"},
		"one that more flags may change":  {runs("vllm serve --port %d $MORE", trap), "hidden"},
		"one that only a label names":     {runs("./start").labelled(aibrix), "hidden"},
		"a side channel as its port":      {runs("VLLM_NIXL_SIDE_CHANNEL_PORT=%d vllm serve --port %[1]d", trap), "hidden"},
		"a later rank's, by annotation":   {runs("VLLM_NIXL_SIDE_CHANNEL_PORT=%d vllm serve -dp 2", trap-1).annotated(trap), "hidden"},
		"a Unix socket":                   {runs("vllm serve --uds /run/http.sock --port %d", trap), "hidden"},
		"its loopback":                    {runs("vllm serve --host 127.0.0.1 --port %d", trap), "hidden"},
		"a headless node":                 {runs("vllm serve --headless --port %d", trap).annotated(trap), "no_http"},
		"the host's port":                 {serves().onHost(), "hidden"},
		"the host's, declared":            {serves().onHost().declares(trap), "hidden"},
		"the host's, probed":              {serves().onHost().probed(trap, true), "hidden"},
		"the host's, before any answer":   {serves().onHost().declares(trap).probed(trap, false), "starting"},
		"the host's, by annotation":       {runs("vllm serve --port 1").onHost().declares(1).probed(1, true).annotated(trap), "hidden"},
		"a container that does not run":   {serves().with(func(p *corev1.Pod) { p.Status.ContainerStatuses = nil }), "starting"},
		"an address that leads to itself": {serves().with(func(p *corev1.Pod) { p.Status.PodIP = "0.0.0.0" }), "hidden"},
		"the side channel of a script in the image": {runs("./start").annotated(trap).with(func(p *corev1.Pod) {
			p.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "VLLM_NIXL_SIDE_CHANNEL_PORT", Value: fmt.Sprint(trap)}}
		}), "hidden"},
		"a probe of another host": {runs("vllm serve --port $P").probed(trap, true).with(func(p *corev1.Pod) {
			p.Spec.Containers[0].ReadinessProbe.HTTPGet.Host = "127.0.0.2"
		}), "hidden"},
	} {
		t.Run(name, func(t *testing.T) { levelOne(t, test.pod.Pod).expect("llm/pod %s", test.want) })
	}

	t.Run("a pod that has ended", func(t *testing.T) {
		levelOne(t, serves().with(func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }).Pod).expect("")
	})
	t.Run("another pod's side channel on the host", func(t *testing.T) {
		other := kubetest.Pod("llm", "other", "env", fmt.Sprint("VLLM_NIXL_SIDE_CHANNEL_PORT=", trap), "vllm", "serve", "--headless")
		other.Spec.HostNetwork = true
		levelOne(t, other, serves().onHost().declares(trap).probed(trap, true).Pod).expect("llm/other no_http, llm/pod hidden")
	})
	t.Run("another address", func(t *testing.T) {
		port := discovertest.Bind(t, anyPort).Serve(says("up")).Port
		servers := levelOne(t, runs("vllm serve --host other.invalid --port %d", port).Pod).expect("llm/pod up")
		equal(t, "address", servers[0].Address, fmt.Sprintf("http://127.0.0.1:%d/metrics", port))
	})
}

func TestSilentPodIsStartingHiddenOrDown(t *testing.T) {
	socket := discovertest.Bind(t, anyPort)
	pod := runs("vllm serve --port %d", socket.Port)
	r := levelOne(t, pod.probed(socket.Port, false).Pod)
	r.expect("llm/pod starting")

	r.list(pod.probed(socket.Port, true).Pod)
	_, err := r.expect("llm/pod hidden")[0].Endpoint.Dial(t.Context(), "", "")
	equal(t, "the remedy is named", strings.Contains(err.Error(), "NetworkPolicy"), true)

	socket.Serve(says("up"))
	r.expect("llm/pod up")
	r.cluster.Failure = apiAway.Failure
	r.expect("llm/pod up")

	// While the API server is away, its address may pass to another pod unseen.
	socket.Close()
	r.expect("llm/pod error")
	discovertest.Bind(t, fmt.Sprint("127.0.0.1:", socket.Port)).Trap()
	r.expect("llm/pod unreachable")
}

func TestFirewallsAreRecognised(t *testing.T) {
	for cause, want := range map[error]bool{os.ErrDeadlineExceeded: true, syscall.EHOSTUNREACH: true, syscall.ECONNREFUSED: false, errors.New("other"): false} {
		equal(t, cause.Error(), isBarred(&net.OpError{Op: "dial", Err: cause}), want)
	}
}
