package detect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// flows turns the traces of an engine's processes into running totals and steps, by peer.
type flows struct {
	readAt time.Time
	last   map[rankFlow]model.Flow
	// peerOf outlasts the connector's own table, which drops a peer that has died.
	peerOf map[string]string
	peers  map[peerKey]*peer
	// ranks counts the processes that have made transfers.
	ranks float64
	// all is the total over the peers, forgotten ones too.
	all model.Flow

	// step is what the latest reading added, in span. It is nil if there is no new reading.
	step *model.Flow
	span time.Duration
	// restarted is set on a step in which no process is one that had made transfers before.
	restarted bool
	// lost is set once the trace has long been unreadable.
	lost     bool
	unread   stopwatch
	workers  map[worker]bool
	exported []model.PeerFlow
	// traces is the last reading, and departed has the final one of each process that has left the others.
	traces, departed []model.Trace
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

type peerKey struct {
	name      string
	operation model.Operation
}

type peer struct {
	peerKey
	total, step        model.Flow
	activeAt, failedAt time.Time
	outage             outage
	race               race
}

// maxPeers bounds an engine's series. Further peers count as one.
const maxPeers = 256

func (f *flows) read(e *model.Engine, now time.Time) {
	// What cannot be seen to end must not stay for ever, while the metrics can take over.
	if f.lost = f.unread.reaches(departedFor, !e.Trace.Up(), now) && e.Metrics.Up(); f.lost {
		for _, p := range f.peers {
			p.outage, p.race = outage{}, race{}
		}
	}
	if f.step = nil; !e.Trace.Up() || e.Trace.Time.Equal(f.readAt) {
		return
	}
	if f.peers == nil {
		f.peers, f.readAt = map[peerKey]*peer{}, e.Trace.Time
	}
	f.step, f.span, f.readAt = &model.Flow{}, e.Trace.Time.Sub(f.readAt), e.Trace.Time
	for _, p := range f.peers {
		p.step = model.Flow{}
	}

	last, named, workers := f.last, f.peerOf, map[worker]bool{}
	f.last, f.peerOf = map[rankFlow]model.Flow{}, map[string]string{}
	for _, trace := range e.Trace.Value {
		for _, flow := range trace.Flows {
			key := rankFlow{worker{trace.PID, trace.Since.UnixMilli()}, flow.Agent, flow.Operation}
			before := last[key]
			if !flow.Follows(before) {
				before = model.Flow{}
			}
			f.last[key], workers[key.worker] = flow, true
			name := model.CleanLabel(cmp.Or(e.PeerOf[flow.Agent], named[flow.Agent], flow.Agent))
			if f.peerOf[flow.Agent] = name; named[flow.Agent] != name {
				f.rename(peerKey{flow.Agent, flow.Operation}, name)
			}
			var step model.Flow
			if step.Add(flow, before); step.Transfers+step.Failures > 0 || step.Open > 0 {
				f.peer(peerKey{name, flow.Operation}).step.Add(step, model.Flow{})
			}
		}
	}
	f.noteWorkers(workers)
	f.noteDepartures(e.Trace.Value)
	f.total(now)
}

// rename moves what was counted under an agent's name to its engine, once that is known.
func (f *flows) rename(old peerKey, name string) {
	if p := f.peers[old]; p != nil && old.name != name {
		delete(f.peers, old)
		engine := f.peer(peerKey{name, old.operation})
		engine.total.Add(p.total, model.Flow{})
		engine.activeAt = p.activeAt
	}
}

func (f *flows) peer(key peerKey) *peer {
	if f.peers[key] == nil && len(f.peers) >= maxPeers {
		key.name = model.OtherPeers
	}
	if f.peers[key] == nil {
		f.peers[key] = &peer{peerKey: key}
	}
	return f.peers[key]
}

func (f *flows) noteWorkers(workers map[worker]bool) {
	f.restarted = false
	if len(workers) == 0 {
		return
	}
	f.restarted = len(f.workers) > 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(workers)), func(w worker) bool { return f.workers[w] })
	f.workers, f.ranks = workers, float64(len(workers))
}

// noteDepartures keeps sums over the processes from falling in part, which Prometheus would count all over again.
func (f *flows) noteDepartures(traces []model.Trace) {
	const mostDeparted = 64
	isThere := func(t model.Trace) bool {
		return slices.ContainsFunc(traces, func(now model.Trace) bool { return now.PID == t.PID && now.Since.Equal(t.Since) })
	}
	f.departed = slices.DeleteFunc(slices.Concat(f.departed, f.traces), isThere)
	if len(f.departed) > mostDeparted || !slices.ContainsFunc(f.traces, isThere) {
		f.departed = nil
	}
	f.traces = traces
}

func (f *flows) total(now time.Time) {
	f.exported = make([]model.PeerFlow, 0, len(f.peers)) // a Status keeps the one that it was given
	for _, p := range f.sorted() {
		if p.step != (model.Flow{}) {
			p.activeAt = now
		} else if now.Sub(p.activeAt) > peerPatience {
			delete(f.peers, p.peerKey)
			continue
		}
		if p.step.Failures > 0 {
			p.failedAt = now
		}
		p.total.Operation, p.total.Open, p.total.OldestOpen = p.operation, 0, 0
		p.total.Add(p.step, model.Flow{})
		f.step.Add(p.step, model.Flow{})
		f.exported = append(f.exported, model.PeerFlow{Peer: p.name, Flow: p.total})
	}
	f.all.Add(*f.step, model.Flow{})
	for _, p := range f.peers {
		p.outage.observe(p, f, now)
	}
}

func (f *flows) sorted() []*peer {
	return slices.SortedFunc(maps.Values(f.peers), func(a, b *peer) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.operation, b.operation))
	})
}

// worstPeer says which peers the failures since a time were with.
func (f *flows) worstPeer(since time.Time) []string {
	failing := slices.DeleteFunc(f.sorted(), func(p *peer) bool { return p.failedAt.Before(since) })
	if len(failing) == 0 {
		return nil
	}
	worst := slices.MaxFunc(failing, func(a, b *peer) int { return cmp.Compare(a.total.Failures, b.total.Failures) })
	return []string{fmt.Sprintf("Transfers failed with %d of its %d peers, most with %s.", len(failing), len(f.peers), worst.name)}
}

// writes reports whether the engine's transfers send KV, as in push mode.
func (f *flows) writes() bool {
	for key := range f.peers {
		if key.operation == model.Write {
			return true
		}
	}
	return false
}
