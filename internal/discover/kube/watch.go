// Package kube follows the pods of one node through the Kubernetes API, and
// keeps of each only what finding its engines needs.
package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/kvscope/kvscope/internal/model"
)

const allNamespaces = ""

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

// New checks the credentials, and does not connect yet.
func New(options Options) (*Watcher, error) {
	client, err := newClient(options.Kubeconfig)
	if err != nil {
		return nil, err
	}
	namespaces := slices.Compact(slices.Sorted(slices.Values(options.Namespaces)))
	if len(namespaces) == 0 {
		namespaces = []string{allNamespaces}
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

// Run follows the pods until ctx ends, and retries whatever fails.
func (w *Watcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, f := range w.feeds {
		running.Go(func() { f.run(ctx) })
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
		if f.failure == nil && f.namespace != allNamespaces {
			view.current = append(view.current, f.namespace)
		}
		f.mu.Unlock()
	}
	return view
}
