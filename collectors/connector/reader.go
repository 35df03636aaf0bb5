package connector

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// Reader reads the connectors of one server. It is not safe for concurrent use.
type Reader struct {
	procPath  string
	processes map[int]*process
	// settled counts the readings in a row that found ranks.
	settled int
}

// Once a server has had ranks for this many readings, its API server and helpers are read only once in as many.
const bystandersEvery = 12

// NewReader returns a Reader for processes of the procfs at procPath.
func NewReader(procPath string) *Reader {
	return &Reader{procPath: procPath, processes: map[int]*process{}}
}

// Read returns the state of each of the processes that holds a NIXL worker,
// sorted by data-parallel rank and rank. If one of them cannot be read, it
// returns none: a missing rank must not pass for an empty one.
func (r *Reader) Read(ctx context.Context, processes []model.Worker) ([]model.RankState, *model.Failure) {
	r.keepOnly(processes)
	var ranks []rank
	// doubt is about a process that is not known to matter.
	var doubt *model.Failure
	running, settled := 0, r.settled
	r.settled = 0
	for _, candidate := range processes {
		p := r.processes[candidate.PID]
		if p == nil {
			p = &process{procPath: r.procPath, pid: candidate.PID}
			r.processes[candidate.PID] = p
		} else if settled > bystandersEvery && settled%bystandersEvery != 0 && !p.holds && !titledLikeRank(candidate.Title) {
			running++
			continue
		}
		found, err := p.read(ctx, candidate.Title)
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
		case titledLikeRank(candidate.Title):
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
	return nil, model.Failf(model.ReasonNoConnector, "no process holds a NIXL worker: it is still loading, or has none configured")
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
