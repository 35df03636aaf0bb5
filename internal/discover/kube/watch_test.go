package kube_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/discover/kube/kubetest"
	"github.com/kvscope/kvscope/internal/testenv"
)

// shows waits for the pods' names, and then the reason for which they may be out of date.
func shows(t *testing.T, w *kube.Watcher, want string) {
	t.Helper()
	testenv.Eventually(t, want, func() bool {
		var words []string
		view := w.View()
		for _, pod := range view.Pods {
			words = append(words, pod.Namespace+"/"+pod.Name)
		}
		if view.Failure != nil {
			words = append(words, string(view.Failure.Reason))
		}
		return strings.Join(words, " ") == want
	})
}

func TestPodsOutlastAnOutage(t *testing.T) {
	t.Parallel()
	api := kubetest.Start(t)
	first, elsewhere := kubetest.Pod("a", "first"), kubetest.Pod("a", "elsewhere")
	elsewhere.Spec.NodeName = "gpu-2"
	api.Put(first)
	api.Put(elsewhere)
	w := api.Follow()
	api.Put(kubetest.Pod("b", "second"))
	shows(t, w, "a/first b/second")

	api.Refuse(kubetest.Away)
	api.Delete(first)
	api.Put(kubetest.Pod("b", "third"))
	api.Compact()
	shows(t, w, "a/first b/second unreachable")

	api.Refuse(0)
	shows(t, w, "b/second b/third")
	api.Delete(kubetest.Pod("b", "second"))
	shows(t, w, "b/third")
}

func TestRefusedAtStart(t *testing.T) {
	t.Parallel()
	for refusal, reason := range map[int]string{kubetest.Away: "unreachable", http.StatusForbidden: "denied", http.StatusInternalServerError: "http_status"} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			api := kubetest.Start(t)
			api.Put(kubetest.Pod("a", "first"))
			api.Refuse(refusal)
			w := api.Follow()
			shows(t, w, reason)
			api.Refuse(0)
			shows(t, w, "a/first")
		})
	}
}

func TestOnlyChosenNamespacesAreAskedFor(t *testing.T) {
	api := kubetest.Start(t)
	for _, namespace := range []string{"a", "b", "c"} {
		api.Put(kubetest.Pod(namespace, "pod"))
	}
	shows(t, api.Follow("c", "a", "c"), "a/pod c/pod")
	if got, want := fmt.Sprint(api.Paths()), "[/api/v1/namespaces/a/pods /api/v1/namespaces/c/pods]"; got != want {
		t.Errorf("asked for %s, want %s", got, want)
	}
}

func TestKubeconfigThatCannotBeUsed(t *testing.T) {
	for name, content := range map[string]string{
		"empty": "",
		"exec": `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], clusters: [{name: c, cluster: {server: "https://127.0.0.1:0"}}],
			users: [{name: u, user: {exec: {command: absent, apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never}}}]}`,
	} {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := kube.New(kube.Options{Kubeconfig: path}); err == nil || name == "exec" && !strings.Contains(err.Error(), "runs no program") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
