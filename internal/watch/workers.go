package watch

import (
	"context"
	"slices"
	"time"

	"github.com/kvscope/kvscope/collectors/connector"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch/join"
)

// This file runs the collectors that keep hold of a server's processes: of their memory, and of their probes.

// WorkerReader reads something of one server's processes.
type WorkerReader[T any] interface {
	Read(ctx context.Context, processes []model.Worker) ([]T, *model.Failure)
	Close()
}

// StateReader reads the connectors of one server's workers.
type StateReader = WorkerReader[model.RankState]

var (
	errNotRead = model.Failf(model.ReasonStarting, "its workers have not been read yet")
	errNotSeen = model.Failf(model.ReasonNoProcess, "its process is not seen on this node: if it runs here, share the host's PID namespace, or give pid= with --engine")
)

// workerSource is a target's reader of one kind.
type workerSource[T any] struct {
	guard
	reader WorkerReader[T]
}

func (s *workerSource[T]) release() {
	if s.reader != nil {
		s.abandon(s.reader.Close)
	}
	*s = workerSource[T]{}
}

// workerCollector is what differs between the two.
type workerCollector[T any] struct {
	name string
	off  bool
	// open returns nil if the server's processes are not in sight.
	open func() WorkerReader[T]
	// up and down are logged as the source changes.
	up, down string
}

func (t *target) beginState(now time.Time, options *Options) errand {
	return t.state.begin(t, &t.State, now, options, workerCollector[model.RankState]{
		name: model.SourceConnector, off: options.NoConnector,
		up: "Reading an engine's workers", down: "Cannot read an engine's workers, so its metrics alone are judged",
		open: func() StateReader {
			switch {
			case options.StateReader != nil:
				return options.StateReader(t.Name)
			case t.process.PID == 0:
				return nil
			default:
				return connector.NewReader(options.ProcPath)
			}
		},
	})
}

func (w *Watcher) beginTrace(t *target, now time.Time) errand {
	return t.trace.begin(t, &t.Trace, now, &w.Options, workerCollector[model.Trace]{
		name: model.SourceTrace, off: w.tracer == nil,
		up: "Tracing an engine's transfers", down: "Cannot trace an engine's transfers, so they are not told apart by peer",
		open: func() WorkerReader[model.Trace] {
			if t.process.PID == 0 {
				return nil
			}
			return &rankedTraces{w.tracer.NewReader()}
		},
	})
}

// rankedTraces adds to each trace the data-parallel rank in its process's title.
type rankedTraces struct{ WorkerReader[model.Trace] }

func (r *rankedTraces) Read(ctx context.Context, processes []model.Worker) ([]model.Trace, *model.Failure) {
	traces, failure := r.WorkerReader.Read(ctx, processes)
	for i := range traces {
		if at := slices.IndexFunc(processes, func(p model.Worker) bool { return p.PID == traces[i].PID }); at >= 0 {
			traces[i].DataParallelRank = join.RankInTitle(processes[at].Title)
		}
	}
	return traces, failure
}

// begin returns nil if no reading is due.
func (s *workerSource[T]) begin(t *target, reading *model.Reading[[]T], now time.Time, options *Options, collector workerCollector[T]) errand {
	fail := func(failure *model.Failure) {
		t.logFailure(options.Logger, collector.down, reading.Failure, failure)
		reading.Failure = failure
	}
	switch {
	case collector.off:
		reading.Failure = errTurnedOff(collector.name)
		return nil
	case s.stuck(now, options.Timeout):
		fail(model.Failf(model.ReasonTimeout, "reading its workers does not end: one may be stuck in the kernel"))
		return nil
	case s.busy():
		return nil
	case s.reader == nil:
		if s.reader = collector.open(); s.reader == nil {
			reading.Failure = errNotSeen
			return nil
		}
	}

	reader, processes := s.reader, t.process.Processes
	return s.send(now, func(ctx context.Context) func() {
		values, failure := reader.Read(ctx, processes)
		return func() {
			if failure != nil {
				fail(failure)
				return
			}
			if !reading.Up() {
				options.Logger.Info(collector.up, "engine", t.Name, "processes", len(values))
			}
			*reading = model.Reading[[]T]{Value: values, Time: now}
		}
	})
}

func errTurnedOff(collector string) *model.Failure {
	return model.Failf(model.ReasonDisabled, "the %s collector is turned off", collector)
}
