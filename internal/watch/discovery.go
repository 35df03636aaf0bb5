package watch

import (
	"context"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch/join"
)

// Discovery is no Source: it decides which servers there are, so a round waits for it before it reads them.

// firstListWait is how long the first round waits for the pods, so that engines start out with their labels.
const firstListWait = 5 * time.Second

type scan struct {
	servers []discover.Server
	err     error
	took    time.Duration
}

func (w *Watcher) prepareDiscovery() (err error) {
	if !w.Discover && w.Kubernetes == nil && len(w.trustedPIDs()) == 0 {
		return nil
	}
	w.scanFailure = model.Failf(model.ReasonStarting, "the first scan has not ended yet")
	w.scanner, err = discover.NewScanner(w.ProcPath, w.Node)
	if err != nil {
		return err
	}
	w.scanner.OnlyOwnUser = w.OnlyOwnUser
	if w.Kubernetes != nil {
		w.pods, err = kube.New(*w.Kubernetes)
	}
	return err
}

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

// discover scans on a goroutine of its own: reading /proc blocks while a process is stuck in the kernel.
func (w *Watcher) discover(ctx context.Context) {
	if w.scanner == nil {
		return
	}
	overdue := w.scanning
	if !w.scanning {
		w.scanning = true
		query := w.query()
		go func() {
			began := time.Now()
			servers, err := w.scanner.Scan(query)
			w.scans <- scan{servers, err, time.Since(began)}
		}()
	}
	select {
	case done := <-w.scans:
		w.finishScan(done)
	case <-w.waitLimit():
		if overdue {
			w.scanFailure = model.Failf(model.ReasonTimeout, "reading %s takes longer than an interval: a process may be stuck in the kernel", w.ProcPath)
			delete(w.node.costs, model.SourceDiscovery)
		}
	case <-ctx.Done():
	}

	statuses := w.node.statuses
	statuses[model.SourceDiscovery] = w.scanFailure
	if !w.Discover && w.scanFailure == nil {
		statuses[model.SourceDiscovery] = statuses[model.SourceKubernetes] // nothing else finds engines
	}
}

func (w *Watcher) finishScan(done scan) {
	w.scanning, w.scanFailure = false, nil
	w.node.costs[model.SourceDiscovery] = model.Cost{Duration: done.took, Success: done.err == nil}
	if done.err != nil {
		w.scanFailure = model.AsFailure(done.err, model.ReasonDenied)
		return
	}
	w.reconcile(done.servers)
}

// query says what the next scan looks for.
func (w *Watcher) query() discover.Query {
	query := discover.Query{Trusted: w.trustedPIDs(), OnlyTrusted: !w.Discover, OnlyKnown: w.rests() && len(w.found)+len(w.named) > 0}
	if w.Config != nil {
		cfg := w.Config()
		query.Access = func(server model.Identity, annotated model.Access) model.Access {
			return join.Access(server, annotated, cfg)
		}
	}
	if w.pods != nil {
		view := w.pods.View()
		query.Cluster = &discover.Cluster{View: view, Namespaces: w.Kubernetes.Namespaces, VarLog: w.VarLogPath}
		w.node.statuses[model.SourceKubernetes] = view.Failure
	}
	return query
}

func (w *Watcher) trustedPIDs() []int {
	var pids []int
	for _, spec := range w.Specs {
		if spec.PID != 0 {
			pids = append(pids, spec.PID)
		}
	}
	return pids
}

func (w *Watcher) isNamed(name string) bool {
	return slices.ContainsFunc(w.named, func(t *target) bool { return t.Name == name })
}

// reconcile matches the targets to the servers that run now. A server that an
// --engine flag names is watched once, under that flag.
func (w *Watcher) reconcile(servers []discover.Server) {
	claimed := map[int]bool{}
	for _, named := range w.named {
		if i := named.Spec.pick(servers); i >= 0 {
			named.attach(servers[i])
			claimed[i] = true
		} else {
			named.detach()
		}
	}

	found := map[string]*target{}
	for i, server := range servers {
		if claimed[i] || !w.Discover && server.PID != 0 || w.isNamed(server.Name) {
			continue
		}
		t := w.found[server.Name]
		if t == nil {
			t = newTarget(&w.Env, server.Name, nil)
		}
		t.attach(server)
		found[server.Name] = t
	}
	for name, t := range w.found {
		if found[name] != nil {
			continue
		}
		t.detach()
		kept := t.part()
		// If it still runs, an --engine flag has claimed it.
		if kept && !slices.ContainsFunc(servers, func(s discover.Server) bool { return s.Name == name }) {
			found[name] = t
		} else {
			t.close()
		}
	}
	w.found = found
}
