// Package kubetest is an API server for tests. It lists and watches pods over real HTTP, and can go away.
package kubetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvscope/kvscope/internal/discover/kube"
)

// Node is the name of the node that Pod puts pods on.
const Node = "gpu-1"

// Server is an API server. It ends with the test.
type Server struct {
	// Kubeconfig is the path of a file that leads to it.
	Kubeconfig string

	t  testing.TB
	mu sync.Mutex
	// An event's resource version is its place in events, from 1. Those up to forgotten cannot be watched from.
	events    []event
	forgotten int
	// changed is closed and replaced at each change.
	changed  chan struct{}
	refusal  int
	requests []string
}

type event struct {
	Type   string      `json:"type"`
	Object *corev1.Pod `json:"object"`
}

// Away is a refusal that hangs up on every request.
const Away = -1

// Start starts a server without pods.
func Start(t testing.TB) *Server {
	s := &Server{t: t, Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), changed: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/pods", s.servePods)
	mux.HandleFunc("GET /api/v1/namespaces/{namespace}/pods", s.servePods)
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("%s %s needs more than list and watch on pods", r.Method, r.URL)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		s.Refuse(Away) // or Close would wait for the watches
		server.Close()
	})
	config := `{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "%s"}}]}`
	if err := os.WriteFile(s.Kubeconfig, fmt.Appendf(nil, config, server.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	return s
}

// Pod returns a running pod at 127.0.0.1, with a container called vllm.
func Pod(namespace, name string, command ...string) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(namespace + "-" + name)},
		Spec:       corev1.PodSpec{NodeName: Node, Containers: []corev1.Container{{Name: "vllm", Command: command}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "127.0.0.1", ContainerStatuses: []corev1.ContainerStatus{{
			Name: "vllm", ContainerID: "containerd://" + name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		}}},
	}
}

// View returns the pods as kvscope keeps them.
func View(t testing.TB, pods ...*corev1.Pod) kube.View {
	s := Start(t)
	for _, pod := range pods {
		s.Put(pod)
	}
	return s.Follow().View()
}

// Follow returns a running watcher of the node that has had its first answer.
func (s *Server) Follow(namespaces ...string) *kube.Watcher {
	w, err := kube.New(kube.Options{Node: Node, Namespaces: namespaces, Kubeconfig: s.Kubeconfig})
	if err != nil {
		s.t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { w.Run(s.t.Context()) })
	s.t.Cleanup(running.Wait)
	w.Await(s.t.Context())
	return w
}

// Put adds or changes a pod.
func (s *Server) Put(pod *corev1.Pod) { s.record("MODIFIED", pod) }

// Delete removes a pod.
func (s *Server) Delete(pod *corev1.Pod) { s.record("DELETED", pod) }

func (s *Server) record(kind string, pod *corev1.Pod) {
	s.change(func() {
		pod = pod.DeepCopy()
		pod.ResourceVersion = strconv.Itoa(len(s.events) + 1)
		s.events = append(s.events, event{kind, pod})
	})
}

// Refuse drops the watches, and answers with an HTTP status until it is given 0.
func (s *Server) Refuse(status int) { s.change(func() { s.refusal = status }) }

// Compact forgets the changes so far, so that a client that has missed any must list again.
func (s *Server) Compact() { s.change(func() { s.forgotten = len(s.events) }) }

func (s *Server) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Paths returns the paths that have been asked for, sorted.
func (s *Server) Paths() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(s.requests)))
}

func (s *Server) servePods(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Get("fieldSelector") != "spec.nodeName="+Node {
		s.t.Errorf("%s asks for other nodes' pods", r.URL)
	}
	wanted := func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == Node && slices.Contains([]string{"", pod.Namespace}, r.PathValue("namespace"))
	}
	s.mu.Lock()
	s.requests = append(s.requests, r.URL.Path)
	events, refusal, forgotten := s.events, s.refusal, s.forgotten
	s.mu.Unlock()

	w.Header().Set("Content-Type", "application/json")
	switch from, _ := strconv.Atoi(query.Get("resourceVersion")); {
	case refusal == Away:
		panic(http.ErrAbortHandler)
	case refusal != 0:
		w.WriteHeader(refusal)
	case query.Get("watch") != "true":
		s.list(w, events, wanted)
	case from < forgotten:
		w.WriteHeader(http.StatusGone)
	default:
		s.watch(w, r, from, wanted)
	}
}

func (*Server) list(w http.ResponseWriter, events []event, wanted func(*corev1.Pod) bool) {
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(events))}}
	for _, e := range events {
		list.Items = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.UID == e.Object.UID })
		if e.Type != "DELETED" && wanted(e.Object) {
			list.Items = append(list.Items, *e.Object)
		}
	}
	_ = json.NewEncoder(w).Encode(list) // the client may have gone
}

func (s *Server) watch(w http.ResponseWriter, r *http.Request, next int, wanted func(*corev1.Pod) bool) {
	for {
		s.mu.Lock()
		events, refusal, changed := s.events, s.refusal, s.changed
		s.mu.Unlock()
		if refusal != 0 {
			panic(http.ErrAbortHandler)
		}
		for ; next < len(events); next++ {
			if wanted(events[next].Object) {
				_ = json.NewEncoder(w).Encode(events[next]) // the client may have gone
			}
		}
		w.(http.Flusher).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}
