package detect

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// journal follows the faults in one engine's log, from their first line to their end.
type journal struct {
	readAt time.Time
	// start and pid are the latest that were known.
	start, pid int
	episodes   map[faultKey]*episode
	// ended has the kinds of which a raised episode has just ended.
	ended []model.Kind
	// expired counts the logged expiries that no step has taken yet.
	expired float64
	totals  logTotals
	clock   wallClock
}

type faultKey struct {
	kind  model.Kind
	cause model.Cause
}

// episode is one cause, over all peers, for as long as it lasts.
type episode struct {
	model.LogEvent
	peers []peerCount
	// batches counts the readings that had it, from began to heard.
	batches      int
	began, heard time.Time
	// among and since count the requests that went well between its failures, and after the last.
	among, since float64
	// outlived is when the start that last logged it was seen to be over.
	outlived time.Time
	raised   bool
	// contradicted is set while the engine is seen not to have it.
	contradicted bool
}

type peerCount struct {
	peer  model.LogPeer
	count int
}

const (
	maxEpisodePeers = 32
	// lastingSpan is longer than the errors of one peer's restart go on.
	lastingSpan = 10 * time.Second
	// unansweredFor is how long a failure waits for a success to show that it was a passing one.
	unansweredFor = 5 * time.Second
	// maxLoad is how long a start without metrics may take to repeat a fault.
	maxLoad = 30 * time.Minute
)

func (ep *episode) isCondition() bool {
	return catalogue.NatureOf(ep.Kind, ep.Cause) == catalogue.Condition || ep.isFatal()
}

func (ep *episode) isFatal() bool { return catalogue.NatureOf(ep.Kind, ep.Cause) == catalogue.Fatal }

// read takes in the batches of a reading, once.
func (j *journal) read(log model.Reading[[]model.LogBatch], pid int, now time.Time) {
	j.ended = j.ended[:0]
	j.clock.read(now)
	j.totals.forgetPeers(now)
	// A process that comes into sight has not restarted.
	if pid != j.pid && pid != 0 && j.pid != 0 {
		j.restarted(now, now)
	}
	j.pid = cmp.Or(pid, j.pid)
	if log.Time.Equal(j.readAt) {
		return
	}
	j.readAt = log.Time
	for _, batch := range log.Value {
		if batch.Start != j.start {
			j.start = batch.Start
			j.restarted(now, now)
		}
		j.totals.add(batch, now)
		for _, event := range batch.Events {
			j.note(event, now)
		}
	}
}

func (j *journal) note(event model.LogEvent, now time.Time) {
	if event.Old && catalogue.NatureOf(event.Kind, event.Cause) != catalogue.Condition && catalogue.NatureOf(event.Kind, event.Cause) != catalogue.Fatal {
		return
	}
	if event.Cause == catalogue.LeaseExpired {
		j.expired += float64(event.Count)
	}
	key := faultKey{event.Kind, event.Cause}
	ep := j.episodes[key]
	if ep == nil {
		ep = &episode{LogEvent: event, began: now}
		ep.Requests, ep.FailureTypes = slices.Clone(ep.Requests), slices.Clone(ep.FailureTypes)
		if j.episodes == nil {
			j.episodes = map[faultKey]*episode{}
		}
		j.episodes[key] = ep
	} else {
		ep.Add(event)
		ep.Old = ep.Old && event.Old
	}
	if !ep.heard.Equal(now) {
		ep.batches++
	}
	ep.heard, ep.among, ep.since = now, ep.among+max(0, ep.since), 0
	ep.outlived = time.Time{}
	ep.notePeer(event)
}

func (ep *episode) notePeer(event model.LogEvent) {
	at := slices.IndexFunc(ep.peers, func(known peerCount) bool { return known.peer == event.Peer })
	switch {
	case event.Peer == model.LogPeer{}:
	case at >= 0:
		ep.peers[at].count += event.Count
	case len(ep.peers) < maxEpisodePeers:
		ep.peers = append(ep.peers, peerCount{event.Peer, event.Count})
	default:
		ep.peers[maxEpisodePeers-1] = peerCount{event.Peer, event.Count}
	}
	slices.SortStableFunc(ep.peers, func(a, b peerCount) int { return cmp.Compare(b.count, a.count) })
}

// restarted notes that the engine began anew at or after a time. What it logged up
// to then stays until the new start serves, so that a crash loop is one finding.
func (j *journal) restarted(at, now time.Time) {
	for _, ep := range j.episodes {
		if !ep.heard.After(at) {
			ep.outlived = now
		}
	}
}

// observe counts a step's requests against each episode.
func (j *journal) observe(step traffic, page model.Metrics) {
	if step.restarted || step.inherited {
		j.beganToServe(step, page)
	}
	if step.inherited {
		return
	}
	moved := max(step.moved, step.arrived)
	for _, ep := range j.episodes {
		switch {
		case !ep.heard.After(step.from) && ep.needsTransfers():
			ep.since += moved
		case !ep.heard.After(step.from):
			ep.since += step.finished
		case ep.needsTransfers():
			ep.among += moved
		default:
			// Requests that still run may be among those that failed.
			ep.since = -step.running
		}
	}
}

// beganToServe is all that shows a restart where the process is not visible.
func (j *journal) beganToServe(step traffic, page model.Metrics) {
	if step.restarted {
		j.restarted(step.from, step.to)
	}
	if started := time.Unix(int64(page.Gauges[model.StartTime]), 0); started.Before(step.to) && j.clock.steadyIn(step) {
		j.restarted(started, step.to)
	}
	for _, ep := range j.episodes {
		if ep.isFatal() && ep.heard.Before(step.to) {
			ep.outlived = step.to
		}
	}
}

// needsTransfers reports whether only KV that moves speaks against the fault, and not any request that ends.
func (ep *episode) needsTransfers() bool {
	if ep.Cause == catalogue.ConnectorCrashed {
		return false // a prefill that is read from counts none
	}
	return ep.Kind == model.HandshakeFailed || ep.Kind == model.TransferFailed || ep.Kind == model.TransportDegraded
}

func (ep *episode) share() float64 {
	return tally{float64(ep.Count), float64(ep.Count) + ep.among}.share()
}

// judgeJournal raises the episodes that have proved themselves, and ends those that are over.
func (e *engine) judgeJournal() {
	j := &e.journal
	maps.DeleteFunc(j.episodes, func(key faultKey, ep *episode) bool {
		over, wasRaised := e.isOver(ep), ep.raised
		ep.contradicted = e.contradicts(ep)
		ep.raised = !over && !ep.contradicted && (ep.raised || e.isProven(ep))
		if wasRaised && !ep.raised {
			j.ended = append(j.ended, key.kind)
		}
		return over
	})
}

func (e *engine) isOver(ep *episode) bool {
	quiet := e.seen.Sub(ep.heard)
	if ep.isCondition() {
		// An engine that serves has got over whatever was fatal before kvscope looked.
		survived := ep.Old && ep.isFatal() && e.Metrics.Up()
		return survived || !ep.outlived.IsZero() && (e.step != nil || e.Metrics.Time.IsZero() && e.seen.Sub(ep.outlived) > maxLoad)
	}
	// A fault that failed one request in a hundred is not over after ten good ones.
	const usualGaps = 5
	needed := max(e.Policy.Thresholds.MinRequests, usualGaps*ep.among/float64(ep.Count)*min(1, float64(ep.batches-1)))
	patience := lastingSpan + unansweredFor
	switch ep.Kind {
	case model.BlocksStranded:
		patience = max(patience, 2*e.terms().lease) // its lines come a lease after their requests
	case model.TransportDegraded:
		patience = time.Minute // vLLM logs its speed every ten seconds
	default:
	}
	// Without metrics, nothing would ever show its end.
	return ep.since >= needed && quiet >= patience || (!ep.raised || e.Metrics.Time.IsZero()) && quiet > maxLoad
}

func (e *engine) isProven(ep *episode) bool {
	enough := e.Policy.Thresholds.MinRequests
	if ep.Kind == model.TransportDegraded {
		enough = 3 // each line stands for many requests
	}
	lasting := float64(ep.Count) >= enough && ep.batches >= 3 && ep.heard.Sub(ep.began) >= lastingSpan
	unanswered := e.seen.Sub(ep.began) >= unansweredFor && ep.among == 0 && ep.since <= 0
	switch {
	case catalogue.NatureOf(ep.Kind, ep.Cause) != catalogue.Passing:
		return true
	case ep.Cause == catalogue.LeaseExpired:
		return false // cancellations log it too; the expiries are judged by their share
	case ep.Kind == model.TransferFailed:
		// The transfers in flight fail with every peer that restarts.
		silenced := !e.Metrics.Up() && e.Metrics.Time.Sub(ep.heard) < lastingSpan
		return lasting && ep.share() >= e.Policy.Thresholds.FailedShare || unanswered && silenced
	case ep.Cause == catalogue.UnknownRequestNotified:
		return lasting
	default:
		return lasting || unanswered
	}
}

func (j *journal) hasRaised(kind model.Kind, cause model.Cause) bool {
	ep := j.episodes[faultKey{kind, cause}]
	return ep != nil && ep.raised
}

// where returns the episodes of a kind, causes before their symptoms.
func (j *journal) where(kind model.Kind, onlyRaised bool) []*episode {
	var found []*episode
	for key, ep := range j.episodes {
		if key.kind == kind && !ep.contradicted && (ep.raised || !onlyRaised) {
			found = append(found, ep)
		}
	}
	slices.SortFunc(found, func(a, b *episode) int {
		return cmp.Or(catalogue.CompareCauses(a.LogEvent, b.LogEvent), cmp.Compare(a.Cause, b.Cause))
	})
	return found
}
