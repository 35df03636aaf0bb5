package watch

import (
	"context"
	"time"

	"github.com/kvscope/kvscope/collectors/network"
	"github.com/kvscope/kvscope/internal/model"
)

// hostEvery is how often devices and limits are read, which seldom change under a running engine.
const hostEvery = 30 * time.Second

// beginSockets returns nil if no reading is due.
func (t *target) beginSockets(now time.Time, options *Options) errand {
	if !due(t, &t.Sockets, &t.socketsGuard, now, options, options.NoSockets, model.SourceSockets) {
		return nil
	}
	if t.sockets == nil {
		t.sockets = network.NewListenerReader(options.ProcPath)
	}
	var wanted []int
	if s := t.Settings; s != nil {
		for rank := range max(1, s.DataParallel) {
			wanted = append(wanted, s.Setup.FirstSideChannelPort()+rank)
		}
	}
	// vLLM opens its side channels before it serves, but a headless node never does serve.
	started := t.Metrics.Up() || t.Metrics.Failure != nil && t.Metrics.Failure.Reason == model.ReasonNoHTTP
	reader, inner, process := t.sockets, t.innerPID(), t.process
	return lookAround(t, &t.Sockets, &t.socketsGuard, now, options, "Cannot read an engine's socket table, so its side channel is not watched",
		func(context.Context) (model.Sockets, *model.Failure) {
			read, failure := reader.Read(inner, process.Processes, wanted, started)
			read.PID, read.Start = process.PID, process.Start
			return read, failure
		})
}

// beginHost returns nil if no reading is due.
func (t *target) beginHost(now time.Time, options *Options) errand {
	if !due(t, &t.Host, &t.hostGuard, now, options, options.NoHost, model.SourceHost) || t.Host.Up() && now.Sub(t.Host.Time) < hostEvery {
		return nil
	}
	inner := t.innerPID()
	return lookAround(t, &t.Host, &t.hostGuard, now, options, "Cannot read an engine's devices and limits, so fewer of its settings are checked",
		func(context.Context) (model.Host, *model.Failure) {
			return network.ReadHost(options.ProcPath, options.SysPath, inner)
		})
}

// innerPID is a process inside the engine's container, which a wrapper given by pid= may not be.
func (t *target) innerPID() int {
	if len(t.Workers) > 0 {
		return t.Workers[0].PID
	}
	return t.PID
}

// due reports whether a source can be read now. If it cannot be read at all, the reading says why.
func due[T any](t *target, reading *model.Reading[T], g *guard, now time.Time, options *Options, off bool, source string) bool {
	switch s := t.Settings; {
	case off:
		reading.Failure = errTurnedOff(source)
	case t.process.PID == 0:
		reading.Failure = errNotSeen
	case s.ServesAlone():
		reading.Failure = model.Failf(model.ReasonNoConnector, "it has no NIXL connector")
	case !g.busy():
		return true
	case g.stuck(now, options.Timeout):
		reading.Failure = model.Failf(model.ReasonTimeout, "reading %s does not end: a process or driver may be stuck in the kernel", options.ProcPath)
	}
	return false
}

func lookAround[T any](t *target, reading *model.Reading[T], g *guard, now time.Time, options *Options, complaint string, read func(context.Context) (T, *model.Failure)) errand {
	return g.send(now, func(ctx context.Context) func() {
		value, failure := read(ctx)
		return func() {
			if failure != nil {
				t.logFailure(options.Logger, complaint, reading.Failure, failure)
				reading.Failure = failure
				return
			}
			*reading = model.Reading[T]{Value: value, Time: now}
		}
	})
}
