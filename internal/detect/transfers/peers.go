package transfers

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
)

// Traced turns the traces of an engine's processes into running totals and steps, by peer.
type Traced struct {
	ReadAt time.Time
	// Ranks counts the processes that have made transfers.
	Ranks float64
	// All is the total over the peers, forgotten ones too.
	All model.Flow
	// Step is what the latest reading added, in Span. It is nil if there is no new reading.
	Step *model.Flow
	Span time.Duration
	// Restarted is set on a step in which no process is one that had made transfers before.
	Restarted bool
	// Lost is set once the trace has long been unreadable while the metrics are read.
	// What the trace showed can then no longer be seen to end, and the metrics take over.
	Lost bool

	// ordered has the peers in the order of their names.
	peers   map[peerKey]*Peer
	ordered []*Peer
	last    map[rankFlow]*model.Flow
	// peerOf outlasts the connector's own table, which drops a peer that has died.
	peerOf   map[string]string
	workers  map[worker]bool
	unread   detector.Stopwatch
	exported []model.PeerFlow
	// traces is the last reading, and departed has the final one of each process that has left the others.
	traces, departed []model.Trace
}

// Peer is the transfers of all ranks with one other engine, in one direction.
type Peer struct {
	Name               string
	Total, Step        model.Flow
	ActiveAt, FailedAt time.Time
	key                peerKey
}

type peerKey struct {
	name      string
	operation model.Operation
}

type worker struct {
	pid   int
	since int64
}

type rankFlow struct {
	worker
	agent     string
	operation model.Operation
}

const (
	// maxPeers bounds an engine's series. Further peers count as one.
	maxPeers = 256
	// A peer that has been quiet for peerPatience loses its series.
	peerPatience = time.Hour
	// MostNamed is how many peers a finding names.
	MostNamed = 3
)

// Tracing reports whether the probes see the engine's transfers.
func (t *Traced) Tracing(e *detector.Engine) bool { return e.Trace.Up() && t.Ranks > 0 }

// Peers are in the order of their names. The caller must not change the slice.
func (t *Traced) Peers() []*Peer { return t.ordered }

// Writes reports whether the engine's transfers send KV, as in push mode.
func (t *Traced) Writes() bool {
	for key := range t.peers {
		if key.operation == model.Write {
			return true
		}
	}
	return false
}

// PerPeer is a detector's state for each peer.
type PerPeer[T any] map[*Peer]*T

// Follow returns the state of the peers that there are now: kept for the known ones, and new for the others.
func (before PerPeer[T]) Follow(t *Traced) PerPeer[T] {
	now := make(PerPeer[T], len(t.peers))
	for _, p := range t.peers {
		now[p] = before[p]
		if now[p] == nil {
			now[p] = new(T)
		}
	}
	return now
}

func (t *Traced) read(e *detector.Engine) {
	t.unread.Note(!e.Trace.Up(), e.Now, detector.GoneAfter)
	t.Step, t.Lost = nil, t.unread.Reached(detector.GoneAfter) && e.Metrics.Up()
	if !e.Trace.Up() || e.Trace.Time.Equal(t.ReadAt) {
		return
	}
	if t.peers == nil {
		t.peers, t.ReadAt = map[peerKey]*Peer{}, e.Trace.Time
	}
	t.Step, t.Span, t.ReadAt = &model.Flow{}, e.Trace.Time.Sub(t.ReadAt), e.Trace.Time
	for _, p := range t.peers {
		p.Step = model.Flow{}
	}

	last, named, workers := t.last, t.peerOf, map[worker]bool{}
	t.last, t.peerOf = make(map[rankFlow]*model.Flow, len(last)), make(map[string]string, len(named))
	for _, trace := range e.Trace.Value {
		for i, flow := range trace.Flows {
			key := rankFlow{worker{trace.PID, trace.Since.UnixMilli()}, flow.Agent, flow.Operation}
			var before model.Flow
			if was := last[key]; was != nil && flow.Follows(*was) {
				before = *was
			}
			name := model.CleanLabel(cmp.Or(e.PeerOf[flow.Agent], named[flow.Agent], flow.Agent))
			t.last[key], workers[key.worker], t.peerOf[flow.Agent] = &trace.Flows[i], true, name
			if named[flow.Agent] != name {
				t.rename(peerKey{flow.Agent, flow.Operation}, name)
			}
			var step model.Flow
			step.Add(flow, before)
			if step.Transfers+step.Failures > 0 || step.Open > 0 {
				t.peer(peerKey{name, flow.Operation}).Step.Add(step, model.Flow{})
			}
		}
	}
	t.noteWorkers(workers)
	t.noteDepartures(e.Trace.Value)
	t.total(e.Now)
}

// rename moves what was counted under an agent's name to its engine, once that is known.
func (t *Traced) rename(old peerKey, name string) {
	if p := t.peers[old]; p != nil && old.name != name {
		delete(t.peers, old)
		engine := t.peer(peerKey{name, old.operation})
		engine.Total.Add(p.Total, model.Flow{})
		engine.ActiveAt = p.ActiveAt
	}
}

func (t *Traced) peer(key peerKey) *Peer {
	if t.peers[key] == nil && len(t.peers) >= maxPeers {
		key.name = model.OtherPeers
	}
	if t.peers[key] == nil {
		t.peers[key] = &Peer{Name: key.name, key: key}
	}
	return t.peers[key]
}

func (t *Traced) noteWorkers(workers map[worker]bool) {
	t.Restarted = false
	if len(workers) == 0 {
		return
	}
	t.Restarted = len(t.workers) > 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(workers)), func(w worker) bool { return t.workers[w] })
	t.workers, t.Ranks = workers, float64(len(workers))
}

// noteDepartures keeps the last trace of a process that has ended. The exported series are sums over
// the processes, and Prometheus would take a sum that falls in part for a reset, and count it all again.
func (t *Traced) noteDepartures(traces []model.Trace) {
	const mostDeparted = 64
	isThere := func(old model.Trace) bool {
		return slices.ContainsFunc(traces, func(now model.Trace) bool { return now.PID == old.PID && now.Since.Equal(old.Since) })
	}
	t.departed = slices.DeleteFunc(slices.Concat(t.departed, t.traces), isThere)
	if len(t.departed) > mostDeparted || !slices.ContainsFunc(t.traces, isThere) {
		t.departed = nil
	}
	t.traces = traces
}

func (t *Traced) total(now time.Time) {
	maps.DeleteFunc(t.peers, func(_ peerKey, p *Peer) bool { return p.Step == (model.Flow{}) && now.Sub(p.ActiveAt) > peerPatience })
	t.ordered = slices.SortedFunc(maps.Values(t.peers), func(a, b *Peer) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.key.operation, b.key.operation))
	})
	t.exported = make([]model.PeerFlow, 0, len(t.peers)) // a Status keeps the one that it was given
	for _, p := range t.ordered {
		if p.Step != (model.Flow{}) {
			p.ActiveAt = now
		}
		if p.Step.Failures > 0 {
			p.FailedAt = now
		}
		p.Total.Operation, p.Total.Open, p.Total.OldestOpen = p.key.operation, 0, 0
		p.Total.Add(p.Step, model.Flow{})
		t.Step.Add(p.Step, model.Flow{})
		t.exported = append(t.exported, model.PeerFlow{Peer: p.Name, Flow: p.Total})
	}
	t.All.Add(*t.Step, model.Flow{})
}
