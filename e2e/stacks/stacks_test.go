package stacks

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/discover/kube/kubetest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
	"github.com/kvscope/kvscope/internal/testenv"
	"github.com/kvscope/kvscope/internal/watch/join"
)

// traffic is one side of a recording.
type traffic struct {
	recording, side string
	// rust makes its pages those of the Rust front end, which has no start time.
	rust bool
}

var (
	alone      = traffic{recording: "decode-without-connector", side: "decode"}
	aloneRust  = traffic{recording: "stacks/rust-front-end-aggregated", rust: true}
	prefilling = traffic{recording: "healthy", side: "prefill"}
	receiving  = traffic{recording: "healthy", side: "decode"}
	stopping   = traffic{recording: "silent-zero-drop", side: "decode"}
	neverFed   = traffic{recording: "silent-zero-from-start", side: "decode"}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPods(t *testing.T) {
	if testing.Short() {
		t.Skip("unpacks recordings")
	}
	recordings := library{t: t, opened: map[string]*recording.Recording{}}
	for _, test := range []struct {
		file, levels string
		// traffic is that of each server; the last is also that of the rest.
		traffic []traffic
		want    string
	}{
		{"aggregated-script", "1", []traffic{alone}, "solo-script/alpha aggregated 8000"},
		{"aggregated-dynamo-typed-decode", "12", []traffic{alone}, "solo-graph/graph aggregated 9090"},
		{"aggregated-plain-control", "12", []traffic{alone}, "solo-plain/alpha aggregated 8000"},
		{"aggregated-plain-control", "12", []traffic{aloneRust}, "solo-plain/alpha aggregated 8000"},
		{"port-per-rank", "1", []traffic{receiving, stopping}, "wide/alpha decode 8200 dp4; wide/alpha decode 8201 dp5 transfer_stopped; " +
			"wide/alpha decode 8202 dp6 transfer_stopped; wide/alpha decode 8203 dp7 transfer_stopped"},
		{"dynamo-headless-telemetry", "12", []traffic{receiving}, "graph-two/graph decode no_http not covered"},
		{"side-channel-any-address", "12", []traffic{prefilling}, "anyaddr/alpha prefill 8000"},
		{"lmcache-decode", "12", []traffic{alone}, "cachepd/org/alpha decode 8000 not covered"},
		{"lmcache-decode", "1", []traffic{aloneRust}, "cachepd/org/alpha decode 8000 not covered"},

		{"aggregated-unknown-flags", "1", []traffic{alone}, "solo/alpha aggregated 8000"},
		{"aggregated-unknown-flags", "1", []traffic{aloneRust}, "solo/alpha unknown 8000 not covered"},
		{"decode-unknown-flags", "1", []traffic{stopping}, "pair/alpha decode 8200 transfer_stopped"},
		{"decode-unknown-flags", "1", []traffic{neverFed}, "pair/alpha decode 8200 transfer_stopped"},
		{"ranks-counted-at-start", "1", []traffic{receiving, stopping}, "wide/alpha decode 8200; wide/alpha decode 8201 transfer_stopped"},
		{"ranks-out-of-sight", "1", []traffic{receiving}, "wide/alpha decode 8200; wide/alpha decode hidden not covered"},
		{"servers-in-a-loop", "1", []traffic{receiving, stopping}, "wide/alpha decode 8200; wide/alpha decode 8201 transfer_stopped"},
	} {
		for _, level := range test.levels {
			var got []string
			for i, server := range find(t, filepath.Join("testdata", test.file+".yaml"), level == '2') {
				got = append(got, judge(server, &recordings, test.traffic[min(i, len(test.traffic)-1)]))
			}
			if got := strings.Join(got, "; "); got != test.want {
				t.Errorf("%s at level %c, with %v:\n got %s\nwant %s", test.file, level, test.traffic, got, test.want)
			}
		}
	}
}

// find returns the servers of a pod, which no request reaches. With the host's PID namespace, a process has the container's command.
func find(t *testing.T, path string, hostPID bool) []discover.Server {
	const uid = "0a1b2c3d-1111-2222-3333-444455556666"
	text, err := os.ReadFile(path)
	must(t, err)
	var manifest corev1.Pod
	must(t, yaml.UnmarshalStrict(text, &manifest))
	pod, container := kubetest.Pod(manifest.Namespace, manifest.Name), manifest.Spec.Containers[0]
	pod.UID, pod.Labels, pod.Spec.Containers = uid, manifest.Labels, manifest.Spec.Containers
	pod.Status.PodIP, pod.Status.ContainerStatuses[0].Name = "192.0.2.7", container.Name

	node := discovertest.NewNode(t)
	if hostPID {
		node.Env = []string{"KUBERNETES_SERVICE_HOST=192.0.2.1"}
		for _, variable := range container.Env {
			node.Env = append(node.Env, variable.Name+"="+cmp.Or(variable.Value, pod.Status.PodIP))
		}
		node.Start("%s", strings.Join(container.Command, " ")).Contain("0::/kubepods/pod"+uid+"/"+strings.Repeat("a", 64), t.TempDir())
	}
	scanner, err := discover.NewScanner(node.Proc, kubetest.Node)
	must(t, err)
	servers, err := scanner.Scan(discover.Query{OnlyTrusted: !hostPID, Cluster: &discover.Cluster{View: kubetest.View(t, pod)}})
	must(t, err)
	if hostPID && slices.ContainsFunc(servers, func(s discover.Server) bool { return s.PID == 0 }) {
		t.Errorf("%s was not found by its process", path)
	}
	return servers
}

// judge plays traffic as a server's, and gives its pool, role and port, and the kinds that ever warned.
func judge(server discover.Server, recordings *library, played traffic) string {
	port := cmp.Or(server.Port, int(server.Outside.Port()))
	judge, warned := detect.New(), []string{}
	var last model.Assessment
	for at, sides := range recordings.open(played.recording).Play() {
		side := slices.IndexFunc(sides, func(s model.Server) bool { return played.side == "" || s.Name == played.side })
		if side < 0 {
			continue
		}
		seen := model.Server{Identity: server.Identity, Metrics: model.Reading[model.Page]{Failure: server.Failure}}
		if port != 0 {
			seen.Metrics = played.pageOf(server, sides[side].Metrics)
		}
		status, _ := judge.Next(join.Snapshot(at, model.Node{}, []model.Server{seen}, &config.Config{}))
		for _, finding := range status.Findings {
			if finding.Severity != model.Info && !slices.Contains(warned, string(finding.Kind)) {
				warned = append(warned, string(finding.Kind))
			}
		}
		if port == 0 || seen.Metrics.Up() { // some recordings go on after their engines
			last = status.Engines[0]
		}
	}
	words := []string{last.Engine.Pool, string(last.Role), strconv.Itoa(port)}
	if port == 0 {
		words[2] = string(server.Failure.Reason)
	}
	if _, rank, ranked := strings.Cut(last.Engine.Name, "/dp"); ranked {
		words = append(words, "dp"+rank)
	}
	if last.Verdict(model.TransferStopped).Judgement == model.Blind {
		words = append(words, "not covered")
	}
	return strings.Join(append(words, warned...), " ")
}

// pageOf gives a recorded page the server's model and rank.
func (played traffic) pageOf(server discover.Server, reading model.Reading[model.Page]) model.Reading[model.Page] {
	reading.Value = slices.Clone(reading.Value)
	for i := range reading.Value {
		metrics := &reading.Value[i]
		metrics.Model = server.Settings.Model
		if ranks := server.Settings.DataParallelRanks; len(ranks) > 0 {
			metrics.Rank = fmt.Sprint(ranks[0])
		}
		if played.rust {
			delete(metrics.Gauges, model.StartTime)
		}
	}
	return reading
}

type library struct {
	t      *testing.T
	opened map[string]*recording.Recording
}

func (l *library) open(name string) *recording.Recording {
	if l.opened[name] == nil {
		folder := l.t.TempDir()
		must(l.t, exec.CommandContext(l.t.Context(), testenv.Program(l.t, "tar"), "-xf", testenv.Shared(l.t, "recordings/"+name+".tar.xz"), "-C", folder).Run())
		opened, err := recording.Open(filepath.Join(folder, filepath.Base(name)), recording.Options{})
		must(l.t, err)
		l.opened[name] = opened
	}
	return l.opened[name]
}
