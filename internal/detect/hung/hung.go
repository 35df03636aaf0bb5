// Package hung asks whether an engine has transfers that neither end nor fail.
//
// The probes see one old transfer among many. The engine's gauges show only that
// all have stopped, but they also cover those that were posted before kvscope came.
package hung

import (
	"cmp"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/logged"
	"github.com/kvscope/kvscope/internal/detect/transfers"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows one engine.
type Detector struct {
	// stalled is the verdict of the gauges, and traced that of the probes.
	stalled, traced model.Verdict

	// from is since when requests have waited with no transfer ending.
	from   time.Time
	waited detector.Stopwatch
	// arrived is how many of the deferred requests may have their KV, and wait only for a turn.
	arrived float64
	// backlog is how many of the requests that waited in a stall have yet to have their turn.
	backlog float64
	// promised is set once the connector has promised tokens that may not have come.
	promised bool
	// doubted is set while only the first trace after a gap shows a hang.
	doubted bool
}

// pushPatience stretches the limit where decode's wait includes the whole prefill.
const pushPatience = 4

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	step, counter := e.Account.Step, transfers.Of(e)
	if step != nil {
		d.backlog = min(d.backlog-step.Delivered()-step.Failed, max(e.Account.Transfers.InFlight, e.Account.Load.Deferred))
		if now := d.watchGauges(e, step); now.Judgement == model.Faulty {
			d.stalled = now
		} else {
			d.stalled = d.aftermath(e)
		}
	}
	if e.Restarted() {
		d.traced = model.Verdict{}
	}
	// A trace that can no longer be read must not hold the finding while transfers end.
	if counter.Step == nil && (e.Trace.Up() || step == nil || step.Transferred == 0) {
		return
	}
	// A long gap between readings may be a pause of the machine, after which the engine has yet to see its transfers end.
	traced := openTransfers(e, counter)
	begins := traced.Judgement == model.Faulty && d.traced.Judgement != model.Faulty
	d.doubted = begins && !d.doubted && counter.Span > limitOf(e)/2
	if !d.doubted {
		d.traced = traced
	}
}

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	verdicts.Add(model.TransferFailed, d.traced)
	verdicts.Add(model.TransferFailed, d.stalled)
	if e.Metrics.Up() && e.Account.Part.Receives && e.Account.Can.SeeFailuresWait.Has {
		verdicts.Add(model.TransferFailed, detector.Healthy())
	}
}

func limitOf(e *detector.Engine) time.Duration {
	return detector.Seconds(e.Policy.Thresholds.HungSeconds)
}

func (d *Detector) watchGauges(e *detector.Engine, step *model.Work) model.Verdict {
	a := &e.Account
	deferred := a.Load.Deferred
	if step.Restarted || step.Transferred+step.Failed+step.Arrived+step.OffloadBytes > 0 || step.BesideCache && step.Started > 0 {
		d.from, d.arrived, d.promised = time.Time{}, deferred, false
	}
	d.arrived = min(d.arrived, deferred)
	if step.Running == 0 {
		d.arrived = 0 // the scheduler would have taken a request whose KV had come
	}
	d.promised = d.promised || step.PromisedTokens > 0

	waiting, limit := a.Transfers.InFlight, limitOf(e)
	if a.Part.Receives && d.promised && deferred-d.arrived > waiting {
		waiting = deferred - d.arrived
		if a.Transport.AwaitsPrefill {
			limit *= pushPatience
		}
	}
	if waiting == 0 || a.Load.Resting {
		d.from, d.promised = time.Time{}, d.promised && deferred > 0
		return model.Verdict{}
	}
	if d.from.IsZero() {
		d.from, d.waited = step.To, detector.Stopwatch{}
	}
	d.waited.Note(true, step.To, limit)
	// Some engines leave requests waiting after a failed handshake, which has its own finding.
	if !d.waited.Reached(limit) || logged.Of(e).HandshakesFail() {
		return model.Verdict{}
	}
	d.backlog = waiting
	verdict := detector.Fault(catalogue.TransferHung, model.Warning)
	detector.Say(&verdict, "It has %s waiting for a transfer, and no transfer has ended or failed since %s.", wording.Requests(waiting), wording.Clock(d.from))
	if waiting >= e.MinRequests() {
		verdict.Severity = model.Critical
	}
	return verdict
}

// aftermath keeps a stall's verdict until its backlog has gone: a peer that is choked still lets a few transfers through.
func (d *Detector) aftermath(e *detector.Engine) model.Verdict {
	if d.backlog < e.MinRequests() || e.Account.Load.Resting || logged.Of(e).HandshakesFail() {
		d.backlog = 0
		return model.Verdict{}
	}
	verdict := detector.Fault(catalogue.TransferHung, d.stalled.Severity)
	detector.Say(&verdict, "Its transfers stood still. Some end again, but %s from that time still wait.", wording.Requests(d.backlog))
	return verdict
}

func openTransfers(e *detector.Engine, counter *transfers.Counter) (verdict model.Verdict) {
	if !e.Trace.Up() || e.Account.Load.Resting {
		return verdict
	}
	for _, peer := range counter.Peers() {
		open := peer.Total
		if open.OldestOpen < limitOf(e) {
			continue
		}
		verdict = detector.Fault(catalogue.TransferHung, cmp.Or(verdict.Severity, model.Warning), verdict.Evidence...)
		if len(verdict.Evidence) < transfers.MostNamed {
			detector.Say(&verdict, "It has %s open with %s, the oldest for %s.", wording.Count(float64(open.Open), "transfer"), peer.Name, wording.Duration(open.OldestOpen))
		}
		// While other transfers end, all but one of the open ones may be young.
		if peer.Step.Transfers == 0 && float64(open.Open) >= e.MinRequests()*counter.Ranks {
			verdict.Severity = model.Critical
		}
	}
	return verdict
}
