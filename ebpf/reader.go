package ebpf

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// Reader traces the processes of one server.
type Reader struct {
	// Calm is set while nothing hints at trouble. Only the caller of Read may change it.
	Calm bool

	tracer *Tracer
	// tracing counts the readings in a row that gave traces.
	tracing int

	mutex sync.Mutex
	// processes is nil once the Reader is closed.
	processes map[int]*process
}

// lookEvery is how seldom, in a calm, a traced server's processes are asked whether they have loaded more of NIXL.
const lookEvery = 12

// Read starts to trace those of the processes that have loaded NIXL and a backend, stops
// for any that is no longer given, and returns the counts, sorted by PID. If one of them
// cannot be traced, it returns none: a missing rank must not pass for an idle one.
func (r *Reader) Read(ctx context.Context, processes []model.Worker) ([]model.Trace, *model.Failure) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.processes == nil {
		return nil, model.Failf(model.ReasonDisabled, "tracing has been stopped")
	}
	r.keepOnly(processes)

	tracing := r.tracing
	r.tracing = 0
	var traces []model.Trace
	// doubt is about a process that is not known to use NIXL.
	var failure, doubt *model.Failure
	for _, worker := range processes {
		if ctx.Err() != nil {
			return nil, model.Failf(model.ReasonTimeout, "attaching probes: %v", ctx.Err())
		}
		p := r.processes[worker.PID]
		if p == nil {
			p = &process{tracer: r.tracer, Process: proc.Process{Mount: r.tracer.options.ProcPath, PID: worker.PID}}
			r.processes[worker.PID] = p
		}
		trace, err := p.read(p.status == nil || !r.Calm || tracing%lookEvery == 0)
		switch {
		case trace != nil:
			traces = append(traces, *trace)
		case err == nil, errors.Is(err, errGone):
		case p.usesNIXL:
			failure = cmp.Or(failure, failureOf(worker, err))
		default:
			doubt = cmp.Or(doubt, failureOf(worker, err))
		}
	}

	switch {
	case failure != nil:
		return nil, failure
	case len(traces) > 0:
		r.tracing = tracing + 1
		slices.SortFunc(traces, func(a, b model.Trace) int { return cmp.Compare(a.PID, b.PID) })
		return traces, nil
	case doubt != nil:
		return nil, doubt
	}
	return nil, model.Failf(model.ReasonNoConnector, "no process has loaded NIXL and a backend: it is still starting, or does not use NIXL")
}

// Close starts to remove the probes. Tracer.Close waits for that.
func (r *Reader) Close() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.keepOnly(nil)
	r.processes = nil
	r.tracer.readers.Delete(r)
}

func (r *Reader) keepOnly(processes []model.Worker) {
	for pid, p := range r.processes {
		if !slices.ContainsFunc(processes, func(w model.Worker) bool { return w.PID == pid }) {
			p.reset()
			delete(r.processes, pid)
		}
	}
}
