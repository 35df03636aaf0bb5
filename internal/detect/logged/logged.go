// Package logged asks which of the faults in an engine's log are real and still going on.
//
// The log's reader has named each line's kind and cause. This follows each cause from its first line to its end.
package logged

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
)

// Detector follows one engine's log.
type Detector struct {
	readAt, now time.Time
	// start numbers the engine's starts as the log shows them, and pid is its last known process.
	start, pid int
	episodes   map[faultKey]*Episode
	totals     totals
	// clockSetAt is when the wall clock was last set, or the machine woke up.
	clockSetAt time.Time
}

type faultKey struct {
	kind  model.Kind
	cause model.Cause
}

// Episode is one cause, over all peers, for as long as it lasts.
type Episode struct {
	model.LogEvent
	// peers are those that its lines name, the most named first.
	peers []peerCount
	// rounds counts the readings that had it, from began to heard.
	rounds       int
	began, heard time.Time
	// among and since count the requests that went well between its failures, and after the last.
	among, since float64
	// failedOffers is how many of its failures have been taken off the engine's offers.
	failedOffers float64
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

// maxPeers bounds an episode's memory.
const maxPeers = 32

// Of returns the engine's Detector.
func Of(e *detector.Engine) *Detector { return detector.Of[*Detector](e) }

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	// Spans between rounds are monotonic. If the wall clock has moved by another span, it was set.
	if !d.now.IsZero() && (e.Now.Round(0).Sub(d.now.Round(0))-e.Now.Sub(d.now)).Abs() > time.Second {
		d.clockSetAt = e.Now
	}
	d.now = e.Now
	d.read(e)
	if step := e.Account.Step; step != nil {
		d.count(step, &e.Account)
	}
	// As a Slurm job ends, its engines lose each other and log failures that mean nothing. The rest of their last lines is all the proof that will come.
	leftJob := e.Job != "" && d.hasEnded(e)
	maps.DeleteFunc(d.episodes, func(_ faultKey, ep *Episode) bool {
		return ep.isOver(e) || leftJob && !ep.raised && ep.mayBeLostPeer()
	})
	for _, ep := range d.episodes {
		ep.contradicted = ep.isContradicted(e)
		ep.raised = !ep.contradicted && (ep.raised || leftJob || ep.isProved(e))
	}
	e.Report.Log = d.totals.LogTotals
}

// hasEnded reports whether the engine's process has gone. A recording has no PIDs, but keeps why a scrape failed.
func (d *Detector) hasEnded(e *detector.Engine) bool {
	down := e.Metrics.Down()
	return down != nil && (down.Reason == model.ReasonNoProcess || e.PID == 0 && d.pid != 0)
}

// read takes in the batches of a reading, once.
func (d *Detector) read(e *detector.Engine) {
	d.totals.forgetPeers(d.now)
	// A process that comes into sight has not restarted.
	if e.PID != d.pid && e.PID != 0 && d.pid != 0 {
		d.restarted(d.now, d.now)
	}
	d.pid = cmp.Or(e.PID, d.pid)
	if e.Log.Time.Equal(d.readAt) {
		return
	}
	d.readAt = e.Log.Time
	for _, batch := range e.Log.Value {
		if batch.Start != d.start {
			d.start = batch.Start
			d.restarted(d.now, d.now)
		}
		if e.Account.Part.Paired {
			batch.Events = asWaits(batch.Events)
		}
		d.totals.add(batch, d.now)
		for _, event := range batch.Events {
			d.note(event)
		}
	}
}

// asWaits takes timeouts for no more than they show. Where each side waits for the other, a lost leg, a dead
// listener and a peer that is stuck all end in the same line. Only the other side's counts tell them apart.
func asWaits(events []model.LogEvent) []model.LogEvent {
	events = slices.Clone(events)
	for i := range events {
		if catalogue.IsLostLeg(events[i].Cause) {
			events[i].Cause = catalogue.TransferHung
		}
	}
	return events
}

func (d *Detector) note(event model.LogEvent) {
	if event.Old && !isCondition(event) {
		return // a failure from before kvscope came may long be over
	}
	key := faultKey{event.Kind, event.Cause}
	ep := d.episodes[key]
	if ep == nil {
		ep = &Episode{LogEvent: event, began: d.now}
		ep.Requests, ep.FailureTypes = slices.Clone(ep.Requests), slices.Clone(ep.FailureTypes)
		if d.episodes == nil {
			d.episodes = map[faultKey]*Episode{}
		}
		d.episodes[key] = ep
	} else {
		ep.Add(event)
		ep.Old = ep.Old && event.Old
	}
	if !ep.heard.Equal(d.now) {
		ep.rounds++
	}
	ep.heard, ep.among, ep.since, ep.outlived = d.now, ep.among+max(0, ep.since), 0, time.Time{}

	at := slices.IndexFunc(ep.peers, func(known peerCount) bool { return known.peer == event.Peer })
	switch {
	case event.Peer == model.LogPeer{}:
	case at >= 0:
		ep.peers[at].count += event.Count
	default:
		ep.peers = append(ep.peers[:min(len(ep.peers), maxPeers-1)], peerCount{event.Peer, event.Count})
	}
	slices.SortStableFunc(ep.peers, func(a, b peerCount) int { return cmp.Compare(b.count, a.count) })
}

// restarted notes that the engine began anew at or after a time. What it logged up
// to then stays until the new start serves, so that a crash loop is one finding.
func (d *Detector) restarted(at, now time.Time) {
	for _, ep := range d.episodes {
		if !ep.heard.After(at) {
			ep.outlived = now
		}
	}
}

// count sets a step's requests against each episode.
func (d *Detector) count(step *model.Work, account *model.Account) {
	if step.Restarted || step.Unwatched {
		d.beganToServe(step, account.Started)
	}
	if step.Unwatched {
		return
	}
	for _, ep := range d.episodes {
		moved := step.Delivered()
		if account.Part.OnlyOffers {
			moved = ep.lessFailures(step.Offered)
		}
		switch {
		case !ep.heard.After(step.From) && ep.needsTransfers():
			ep.since += moved
		case !ep.heard.After(step.From):
			ep.since += step.Finished
		case ep.needsTransfers():
			ep.among += moved
		default:
			ep.since = -step.Running // requests that still run may be among those that failed
		}
	}
}

// lessFailures takes the offers that were not logged as failed for delivered, where nothing counts deliveries.
func (ep *Episode) lessFailures(offered float64) float64 {
	failed := min(offered, float64(ep.Count)-ep.failedOffers)
	ep.failedOffers += failed
	return offered - failed
}

// beganToServe is all that shows a restart where the process is not visible.
func (d *Detector) beganToServe(step *model.Work, started time.Time) {
	if step.Restarted {
		d.restarted(step.From, step.To)
	}
	// The engine's start is on the wall clock, and so says nothing if that was set meanwhile.
	clockSteady := d.clockSetAt.IsZero() || !step.Unwatched && !d.clockSetAt.After(step.From)
	if started.Before(step.To) && clockSteady {
		d.restarted(started, step.To)
	}
	for _, ep := range d.episodes {
		if ep.nature() == catalogue.Fatal && ep.heard.Before(step.To) {
			ep.outlived = step.To
		}
	}
}

// Raised returns the episodes of a kind that are findings, causes before their symptoms.
func (d *Detector) Raised(kind model.Kind) []*Episode {
	return slices.DeleteFunc(d.Heard(kind), func(ep *Episode) bool { return !ep.raised })
}

// Heard is like Raised, but with those that have yet to prove themselves.
func (d *Detector) Heard(kind model.Kind) (found []*Episode) {
	for key, ep := range d.episodes {
		if key.kind == kind && !ep.contradicted {
			found = append(found, ep)
		}
	}
	slices.SortFunc(found, func(a, b *Episode) int {
		return cmp.Or(catalogue.CompareCauses(a.LogEvent, b.LogEvent), cmp.Compare(a.Cause, b.Cause))
	})
	return found
}

// HandshakesFail reports whether requests are failing in their handshake.
func (d *Detector) HandshakesFail() bool {
	return slices.ContainsFunc(d.Raised(model.HandshakeFailed), func(ep *Episode) bool { return !isCondition(ep.LogEvent) })
}

// FailedHandshakesSince counts the requests whose handshake failed since about a time.
// They need not be raised yet, since the log may be a round behind the engine's counters.
func (d *Detector) FailedHandshakesSince(from time.Time) (failed float64) {
	for _, ep := range d.Heard(model.HandshakeFailed) {
		if !isCondition(ep.LogEvent) && ep.heard.After(from.Add(-2*detector.PeerRestart)) {
			failed += float64(ep.Count)
		}
	}
	return failed
}

// Bans reports whether the engine has logged a ban of one of a peer's ranks.
func (d *Detector) Bans(peer *Detector) bool {
	ep := d.episodes[faultKey{model.TransferFailed, catalogue.PeerBanned}]
	return ep != nil && slices.ContainsFunc(ep.peers, func(named peerCount) bool { return slices.Contains(peer.totals.Facts.Addresses, named.peer.Address) })
}

// MayHaveDialled reports whether the handshakes that fail may be with a peer. That is
// false only if the peer's engine id is known, and is none of those that the log names.
func (d *Detector) MayHaveDialled(peer *detector.Engine) bool {
	ids := peer.Report.Log.Facts.EngineIDs
	if id := model.DetailsOf(peer.State.Value).EngineID; id != "" {
		ids = []string{id}
	}
	failing := d.Raised(model.HandshakeFailed)
	return len(ids) == 0 || len(failing) == 0 || len(failing[0].peers) == 0 || slices.ContainsFunc(failing[0].peers, func(named peerCount) bool {
		return named.peer.EngineID == "" || slices.Contains(ids, named.peer.EngineID)
	})
}
