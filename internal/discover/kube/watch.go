// Package kube follows the pods of one node through the Kubernetes API, and
// keeps of each only what finding its engines needs.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/version"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	tokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token"
	// listTimeout is far above the time that listing one node's pods takes.
	listTimeout = 30 * time.Second
)

// InCluster reports whether kvscope runs in a pod that has a service account.
func InCluster() bool {
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return false
	}
	_, err := os.Stat(tokenFile)
	return err == nil
}

// Options say whose pods to follow.
type Options struct {
	Node string
	// Namespaces is empty for all.
	Namespaces []string
	// Kubeconfig is empty to use the pod's service account.
	Kubeconfig string
}

// View is the node's pods as last heard. It is never changed once made.
type View struct {
	Pods []*Pod
	// Failure is set while any of them may be missing or out of date.
	Failure *model.Failure
	// current are the chosen namespaces whose pods are up to date all the same.
	current []string
}

// Stale reports whether the pods of a namespace may be out of date.
func (v View) Stale(namespace string) bool {
	return v.Failure != nil && !slices.Contains(v.current, namespace)
}

// Reserves reports whether port must never be dialled at a pod's address. Pods on the host's network share theirs.
func (v View) Reserves(at *Pod, port int) bool {
	return slices.ContainsFunc(v.Pods, func(pod *Pod) bool {
		return (pod.IP == at.IP || pod.HostNetwork && at.HostNetwork) && !pod.Ended && pod.Reserves(port)
	})
}

// Watcher follows the pods. It is safe for concurrent use.
type Watcher struct {
	feeds []*feed
}

// klog would write to stderr in a format of its own; View.Failure says the same.
var silenceLibrary = sync.OnceFunc(func() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) })

// New checks the credentials, and does not connect yet.
func New(options Options) (*Watcher, error) {
	silenceLibrary()
	client, err := newClient(options.Kubeconfig)
	if err != nil {
		return nil, err
	}
	namespaces := slices.Compact(slices.Sorted(slices.Values(options.Namespaces)))
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	w := &Watcher{}
	for _, namespace := range namespaces {
		w.feeds = append(w.feeds, &feed{
			client: client, node: options.Node, namespace: namespace, pods: map[string]*Pod{}, answered: make(chan struct{}),
			failure: model.Failf(model.ReasonStarting, "the API server has not listed the pods yet"),
		})
	}
	return w, nil
}

func newClient(kubeconfig string) (*rest.RESTClient, error) {
	config, err := loadConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	// Only pods are registered: all of core/v1 would cost memory.
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{}, &corev1.PodList{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	config.APIPath, config.GroupVersion, config.UserAgent = "/api", &corev1.SchemeGroupVersion, "kvscope/"+version.Version
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return rest.RESTClientFor(config)
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("--kubernetes needs a pod's service account, or --kubernetes.kubeconfig: %w", err)
		}
		return config, nil
	}
	// The library's usual, deferred loader would fall back on the service account if the file were empty.
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	var config *rest.Config
	if err == nil {
		config, err = clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	}
	if err == nil && config.ExecProvider != nil {
		err = errors.New("kvscope runs no program, so give a token or a client certificate in place of exec")
	}
	if err != nil {
		return nil, fmt.Errorf("--kubernetes.kubeconfig: %w", err)
	}
	return config, nil
}

// Run follows the pods until ctx ends, and retries whatever fails.
func (w *Watcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, f := range w.feeds {
		running.Go(func() { f.reflector().RunWithContext(ctx) })
	}
	running.Wait()
}

// Await returns once the pods are followed, that has failed, or ctx ends.
func (w *Watcher) Await(ctx context.Context) {
	for _, f := range w.feeds {
		select {
		case <-f.answered:
		case <-ctx.Done():
		}
	}
}

// View returns the pods. While the API server is away, they are the last that it gave.
func (w *Watcher) View() View {
	var view View
	for _, f := range w.feeds {
		f.mu.Lock()
		for _, key := range slices.Sorted(maps.Keys(f.pods)) {
			view.Pods = append(view.Pods, f.pods[key])
		}
		view.Failure = cmp.Or(view.Failure, f.failure)
		if f.failure == nil && f.namespace != metav1.NamespaceAll {
			view.current = append(view.current, f.namespace)
		}
		f.mu.Unlock()
	}
	return view
}
