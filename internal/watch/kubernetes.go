package watch

import (
	"context"
	"time"

	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch/join"
)

// firstListWait is how long the first round waits for the pods, so that engines start out with their labels.
const firstListWait = 5 * time.Second

// followPods returns once the first round can begin. stop waits for the end that ctx brings.
func (w *Watcher) followPods(ctx context.Context) (stop func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.pods.Run(ctx)
	}()
	limited, cancel := context.WithTimeout(ctx, firstListWait)
	defer cancel()
	w.pods.Await(limited)
	return func() { <-done }
}

// query says what the next scan looks for.
func (w *Watcher) query() discover.Query {
	query := discover.Query{Trusted: w.trustedPIDs(), OnlyTrusted: !w.Discover}
	if w.Config != nil {
		cfg := w.Config()
		query.Access = func(server model.Identity, annotated model.Access) model.Access {
			return join.Access(server, annotated, cfg)
		}
	}
	if w.pods == nil {
		return query
	}
	view := w.pods.View()
	query.Cluster = &discover.Cluster{View: view, Namespaces: w.Kubernetes.Namespaces, VarLog: w.Logs.VarLogPath}
	switch last := w.cluster; {
	case view.Failure != nil && (last == nil || last.Reason != view.Failure.Reason):
		w.Logger.Warn("Cannot follow the node's pods, so the last that were seen stay", "reason", view.Failure.Reason, "err", view.Failure)
	case view.Failure == nil && last != nil:
		w.Logger.Info("Following the node's pods again")
	}
	w.cluster = view.Failure
	return query
}

// sources returns how the node's own sources stand.
func (w *Watcher) sources() map[string]*model.Failure {
	sources := map[string]*model.Failure{model.SourceDiscovery: w.discovery}
	if w.pods != nil {
		sources[model.SourceKubernetes] = w.cluster
		if !w.Discover && w.discovery == nil {
			sources[model.SourceDiscovery] = w.cluster // nothing else finds engines
		}
	}
	return sources
}
