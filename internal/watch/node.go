package watch

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/kvscope/kvscope/collectors/gpu"
	"github.com/kvscope/kvscope/collectors/network"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch/join"
)

// This file runs the collectors of the node's links, and of each server's use of them.

// LinkOptions say which links are read.
type LinkOptions struct {
	NoRDMA bool
	// Devices picks the RDMA devices; nil picks all.
	Devices *regexp.Regexp
	// GPUs is nil to read none.
	GPUs *gpu.Options
	// Ports and Network, if set, stand in for the readers of the node's ports and of a server's network.
	Ports   PortReader
	Network func(server string) NetworkReader
}

// PortReader reads the node's RDMA ports.
type PortReader interface {
	Read(ctx context.Context) ([]model.RDMAPort, *model.Failure)
}

// NetworkReader reads one server's processes, of which inner is inside its container.
type NetworkReader interface {
	Read(ctx context.Context, inner int, processes []model.Worker) (model.Network, *model.Failure)
}

// node is what the Watcher's loop keeps of the node's links.
type node struct {
	model.Node
	gpus *lockedGPUs
	// Each reader returns by its deadline, and is not asked again before.
	readingGPUs, readingPorts bool
}

// lockedGPUs lets the end of a run wait for a reading, which ends with its context.
type lockedGPUs struct {
	sync.Mutex
	reader *gpu.Reader
}

func (l *lockedGPUs) read(ctx context.Context, query gpu.Query) ([]model.GPU, map[string]*model.Failure) {
	l.Lock()
	defer l.Unlock()
	if ctx.Err() != nil {
		return nil, nil // it may be closed
	}
	return l.reader.Read(ctx, query)
}

func (l *lockedGPUs) close() {
	l.Lock()
	defer l.Unlock()
	l.reader.Close()
}

func (w *Watcher) setSource(source string, failure *model.Failure) {
	if last := w.node.Sources[source]; failure != nil && (last == nil || last.Reason != failure.Reason) {
		w.Logger.Log(context.Background(), levelOf(failure), "Cannot read a source of the node's links", "collector", source, "reason", failure.Reason, "err", failure)
	}
	// A Round keeps the map that it was given.
	sources := map[string]*model.Failure{}
	maps.Copy(sources, w.node.Sources)
	sources[source], w.node.Sources = failure, sources
}

// beginPorts returns nil if no reading is due.
func (w *Watcher) beginPorts(now time.Time) errand {
	links := &w.Links
	if links.NoRDMA || w.node.readingPorts {
		return nil
	}
	if links.Ports == nil {
		links.Ports = network.NewPortReader(w.SysPath, links.Devices)
	}
	w.node.readingPorts = true
	return func(ctx context.Context) func() {
		ports, failure := links.Ports.Read(ctx)
		return func() {
			w.node.readingPorts, w.node.Ports = false, model.Reading[[]model.RDMAPort]{Value: ports, Time: now, Failure: failure}
			w.setSource(model.SourceRDMA, failure)
		}
	}
}

// beginGPUs returns nil if no reading is due.
func (w *Watcher) beginGPUs(now time.Time) errand {
	if w.node.gpus == nil || w.node.readingGPUs {
		return nil
	}
	w.node.readingGPUs = true
	query := gpu.Query{Idle: !slices.ContainsFunc(w.targets(), (*target).runsHere)}
	if w.pods != nil {
		view := w.pods.View()
		query.Exporter, query.GPUsGiven = view.DCGMExporter(), view.EnginesHaveGPUs()
	}
	return func(ctx context.Context) func() {
		read, sources := w.node.gpus.read(ctx, query)
		return func() {
			// Other tenants' pods are none of kvscope's business.
			for i := range read {
				read[i].Containers = slices.DeleteFunc(read[i].Containers, func(c model.ContainerName) bool {
					return !slices.ContainsFunc(w.targets(), func(t *target) bool { return c.Is(t.Pod) })
				})
			}
			w.node.readingGPUs, w.node.GPUs = false, model.Reading[[]model.GPU]{Value: read, Time: now}
			if len(read) == 0 {
				w.node.GPUs.Failure = model.Failf(model.ReasonNoDevice, "no GPU can be read")
			}
			for source, failure := range sources {
				w.setSource(source, failure)
			}
		}
	}
}

// beginNetwork returns nil if no reading is due.
func (t *target) beginNetwork(now time.Time, options *Options) errand {
	switch standIn := options.Links.Network; {
	case standIn != nil && !t.networkGuard.busy():
		t.network = standIn(t.Name)
	case standIn != nil, !due(t, &t.Network, &t.networkGuard, now, options, options.NoSockets, model.SourceSockets):
		return nil
	case t.network == nil && options.Links.NoRDMA:
		t.network = network.NewReader(options.ProcPath, options.SysPath, regexp.MustCompile(`^$`))
	case t.network == nil:
		t.network = network.NewReader(options.ProcPath, options.SysPath, options.Links.Devices)
	}
	reader, inner, processes := t.network, t.innerPID(), t.carriers()
	return lookAround(t, &t.Network, &t.networkGuard, now, options, "Cannot read an engine's TCP bytes, so the path of its KV may stay unknown",
		func(ctx context.Context) (model.Network, *model.Failure) { return reader.Read(ctx, inner, processes) })
}

// carriers returns the processes that may carry KV: those with a connector, once
// they are known. The API server can have thousands of sockets, and none of them counts.
func (t *target) carriers() []model.Worker {
	pids := join.WorkerPIDs(t.State, t.Trace)
	known := slices.DeleteFunc(slices.Clone(t.process.Processes), func(p model.Worker) bool { return !slices.Contains(pids, p.PID) })
	if len(known) == 0 {
		return t.process.Processes
	}
	return known
}
