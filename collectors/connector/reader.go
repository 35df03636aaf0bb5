// Package connector reads the live state of a server's connectors from the memory of its
// processes. The engine's adapter knows the way through each; this package knows which to read.
package connector

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// Reader reads the connectors of one server. It is not safe for concurrent use.
type Reader struct {
	// Calm is set while nothing hints at trouble. The held requests are still read each time, and the rest seldom.
	Calm bool

	procPath  string
	processes map[int]*process
	// settled counts the readings in a row that found ranks.
	settled int
}

// A server's front end and helpers hold no connector. Once it has had ranks for this
// many readings in a row, they are read only once in as many, to save their cost, and less often still in a calm.
const bystandersEvery, calmBystandersEvery = 12, 60

// NewReader returns a Reader for processes of the procfs at procPath.
func NewReader(procPath string) *Reader {
	return &Reader{procPath: procPath, processes: map[int]*process{}}
}

// Read returns the state of each of the processes that holds a connector,
// sorted by data-parallel rank and rank. If one of them cannot be read, it
// returns none: a missing rank must not pass for an empty one.
func (r *Reader) Read(ctx context.Context, adapter *engine.Adapter, processes []model.Worker) ([]model.RankState, *model.Failure) {
	r.keepOnly(processes)
	var ranks []rank
	// doubt is the failure of a process that may not matter. It is reported only if no rank is found.
	var doubt *model.Failure
	running, settled := 0, r.settled
	r.settled = 0
	bystandersDue := settled <= bystandersEvery || settled%calmBystandersEvery == 0 || !r.Calm && settled%bystandersEvery == 0
	for _, candidate := range processes {
		kind := adapter.Titled(candidate.Title).Kind
		likelyRank := kind == engine.Core || kind == engine.Worker
		p := r.processes[candidate.PID]
		if p == nil {
			p = &process{procPath: r.procPath, pid: candidate.PID, newChain: adapter.Memory.NewChain}
			r.processes[candidate.PID] = p
		} else if !bystandersDue && !p.holds && !likelyRank {
			running++
			continue
		}
		found, err := p.read(ctx, candidate.Title, r.Calm)
		if errors.Is(err, errReplaced) {
			delete(r.processes, candidate.PID)
		}
		switch {
		case err == nil:
			running++
			if found != nil {
				ranks = append(ranks, *found)
			}
		case p.holds || ctx.Err() != nil:
			return nil, r.failure(candidate, err)
		case errors.Is(err, cpython.ErrGone):
		case likelyRank:
			return nil, r.failure(candidate, err)
		default:
			doubt = cmp.Or(doubt, r.failure(candidate, err))
		}
	}

	switch {
	case len(ranks) > 0:
		r.settled = settled + 1
		return arrange(ranks), nil
	case doubt != nil:
		return nil, doubt
	case running == 0:
		return nil, model.Failf(model.ReasonNoProcess, "none of its processes is running")
	}
	return nil, model.Failf(model.ReasonNoConnector, "no process holds %s: it is still loading, or has none configured", adapter.Memory.Sought)
}

// Close releases the files that are kept open between readings.
func (r *Reader) Close() { r.keepOnly(nil) }

func (r *Reader) keepOnly(processes []model.Worker) {
	for pid, p := range r.processes {
		if !slices.ContainsFunc(processes, func(w model.Worker) bool { return w.PID == pid }) {
			p.close()
			delete(r.processes, pid)
		}
	}
}
