package watch

import (
	"context"
	"slices"

	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/model"
)

type scan struct {
	servers []discover.Server
	err     error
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
			servers, err := w.scanner.Scan(query)
			w.scans <- scan{servers, err}
		}()
	}
	select {
	case done := <-w.scans:
		if w.scanning = false; done.err != nil {
			w.setDiscovery(model.AsFailure(done.err, model.ReasonDenied))
			return
		}
		w.setDiscovery(nil)
		w.reconcile(done.servers)
	case <-w.patience():
		if overdue {
			w.setDiscovery(model.Failf(model.ReasonTimeout, "reading %s takes longer than an interval: a process may be stuck in the kernel", w.ProcPath))
		}
	case <-ctx.Done():
	}
}

func (w *Watcher) setDiscovery(failure *model.Failure) {
	if failure != nil && (w.discovery == nil || w.discovery.Reason != failure.Reason) {
		w.Logger.Warn("Cannot look for engines", "reason", failure.Reason, "err", failure)
	}
	w.discovery = failure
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

// reconcile matches the targets to the servers that run now. A server that an
// --engine flag names is watched once, under that flag.
func (w *Watcher) reconcile(servers []discover.Server) {
	claimed := map[int]bool{}
	for _, named := range w.named {
		if i := named.spec.pick(servers); i >= 0 {
			named.attach(servers[i], w.Logger)
			claimed[i] = true
		} else {
			named.detach(w.Logger)
		}
	}

	found := map[string]*target{}
	for i, server := range servers {
		if claimed[i] || !w.Discover && server.PID != 0 || slices.ContainsFunc(w.named, func(t *target) bool { return t.Name == server.Name }) {
			continue
		}
		t := w.found[server.Name]
		if t == nil {
			t = foundTarget(server.Name)
		}
		t.attach(server, w.Logger)
		found[server.Name] = t
	}
	for name, t := range w.found {
		if found[name] != nil {
			continue
		}
		// The reason for a crash is in the last lines, which may be written after it.
		// Those of a Slurm job are left out: as it ends, its engines lose each other.
		const partingRounds = 2
		t.detach(w.Logger)
		if t.parting++; t.parting <= partingRounds && t.log.wasRead && t.Job == "" && !slices.ContainsFunc(servers, func(s discover.Server) bool { return s.Name == name }) {
			t.client, t.process.Failure = nil, model.Failf(model.ReasonNoProcess, "its process has ended")
			found[name] = t
		} else {
			t.log.release()
		}
	}
	w.found = found
}
