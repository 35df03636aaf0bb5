package watch

import (
	"context"
	"time"

	"github.com/kvscope/kvscope/collectors/connector"
	"github.com/kvscope/kvscope/internal/model"
)

// StateReader reads the connectors of one server's workers.
type StateReader interface {
	Read(ctx context.Context, processes []model.Worker) ([]model.RankState, *model.Failure)
	Close()
}

var (
	errNotRead = model.Failf(model.ReasonStarting, "its workers have not been read yet")
	errNotSeen = model.Failf(model.ReasonNoProcess, "its process is not seen on this node: if it runs here, share the host's PID namespace, or give pid= with --engine")
)

// stateSource is a target's reader of live state.
type stateSource struct {
	reader StateReader
	// busySince is zero unless an errand has the reader.
	busySince time.Time
}

// release lets go of the reader. One that is in use is closed when it returns.
func (s *stateSource) release() {
	if s.reader != nil && s.busySince.IsZero() {
		s.reader.Close()
	}
	*s = stateSource{}
}

// beginState returns nil if no reading is due.
func (t *target) beginState(now time.Time, options *Options) errand {
	fail := func(failure *model.Failure) {
		t.logFailure(options.Logger, "Cannot read an engine's workers, so its metrics alone are judged", t.State.Failure, failure)
		t.State.Failure = failure
	}
	source := &t.state
	switch {
	case options.NoConnector:
		t.State.Failure = model.Failf(model.ReasonDisabled, "the connector collector is turned off")
		return nil
	case !source.busySince.IsZero():
		if now.Sub(source.busySince) > options.Timeout {
			fail(model.Failf(model.ReasonTimeout, "reading its memory does not end: a worker may be stuck in the kernel"))
		}
		return nil
	case source.reader != nil:
	case options.StateReader != nil:
		source.reader = options.StateReader(t.Name)
	case t.process.PID == 0:
		t.State.Failure = errNotSeen
		return nil
	default:
		source.reader = connector.NewReader(options.ProcPath)
	}

	source.busySince = now
	reader, process := source.reader, t.process
	return func(ctx context.Context) func() {
		ranks, failure := reader.Read(ctx, process.Processes)
		return func() {
			if source.reader != reader {
				reader.Close()
				return
			}
			source.busySince = time.Time{}
			switch {
			case process.PID != t.process.PID: // the reading is of the engine before this one
			case failure != nil:
				fail(failure)
			default:
				if !t.State.Up() {
					options.Logger.Info("Reading an engine's workers", "engine", t.Name, "ranks", len(ranks))
				}
				t.State = model.Reading[[]model.RankState]{Value: ranks, Time: now}
			}
		}
	}
}
