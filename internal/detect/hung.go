package detect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// hangDetector raises transfer_hung. The trace sees one old transfer among many;
// the gauges see only that all have stopped, but also those posted before kvscope looked.
type hangDetector struct {
	// from is since when requests have waited with no transfer ending.
	from   time.Time
	waited stopwatch
	// arrived is how many of the deferred requests may have their KV, and wait only for a turn.
	arrived float64
	// asked is set once the connector has promised tokens that may not have come.
	asked           bool
	stalled, traced model.Verdict
	verdict         model.Verdict
	// doubted is set while only the first trace after a gap shows a hang.
	doubted bool
	// ended is set in the round in which a hang ends.
	ended bool
}

// pushPatience stretches the limit where decode's wait includes the whole prefill.
const pushPatience = 4

func (e *engine) detectHang() {
	d := &e.hang
	if e.step != nil {
		d.stalled = e.stallVerdict()
		if e.step.restarted {
			d.traced = model.Verdict{}
		}
	}
	// A trace that can no longer be read must not hold the finding while transfers end.
	if e.flows.step != nil || !e.Trace.Up() && e.step != nil && e.step.moved > 0 {
		// If the machine was paused, the engine has yet to see its transfers end.
		traced := e.openTransferVerdict()
		begins := traced.Judgement == model.Faulty && d.traced.Judgement != model.Faulty
		if d.doubted = begins && !d.doubted && e.flows.span > e.hungAfter()/2; !d.doubted {
			d.traced = traced
		}
	}
	was := d.verdict.Judgement
	d.verdict = firstFaulty(d.traced, d.stalled)
	d.ended = was == model.Faulty && d.verdict.Judgement != model.Faulty
}

// rests reports whether the engine may have stopped asking how its transfers stand, as older ones do when idle.
func (e *engine) rests() bool {
	life := &e.meter.totals
	return e.Metrics.Up() && e.Metrics.Value.NIXL && life.started > 0 && life.running+life.waiting == 0 && !e.terms().neverRests
}

func (e *engine) stallVerdict() model.Verdict {
	d, step := &e.hang, e.step
	deferred := e.Metrics.Value.Gauges[model.DeferredRequests]
	if step.restarted || step.moved+step.failed+step.arrived+step.offloadBytes > 0 || step.otherConnector && step.started > 0 {
		d.from, d.arrived, d.asked = time.Time{}, deferred, false
	}
	// With nothing running, the scheduler would have taken a request whose KV had come.
	if d.arrived = min(d.arrived, deferred); step.running == 0 {
		d.arrived = 0
	}
	d.asked = d.asked || step.askedTokens > 0

	waiting, limit := e.inFlight(), e.hungAfter()
	if owed, _ := e.owedKV(); owed && d.asked && deferred-d.arrived > waiting {
		if waiting = deferred - d.arrived; !e.meter.pulls(e.Engine) {
			limit *= pushPatience
		}
	}
	if waiting == 0 || e.rests() {
		d.from, d.asked = time.Time{}, d.asked && deferred > 0
		return model.Verdict{}
	}
	if d.from.IsZero() {
		d.from, d.waited = step.to, stopwatch{}
	}
	// Older vLLM leaves requests waiting after a failed handshake, which has its own finding.
	handshakesFail := slices.ContainsFunc(e.journal.where(model.HandshakeFailed, true), func(ep *episode) bool { return !ep.isCondition() })
	if !d.waited.reaches(limit, true, step.to) || handshakesFail {
		return model.Verdict{}
	}
	verdict := fault(catalogue.TransferHung, model.Warning,
		fmt.Sprintf("It has %s waiting for a transfer, and no transfer has ended or failed since %s.", requests(waiting), wording.Clock(d.from)))
	if waiting >= e.Policy.Thresholds.MinRequests {
		verdict.Severity = model.Critical
	}
	return verdict
}

func (e *engine) hungAfter() time.Duration {
	return time.Duration(e.Policy.Thresholds.HungSeconds * float64(time.Second))
}

// inFlight is the most requests that any rank is known to be moving.
func (e *engine) inFlight() (most float64) {
	for _, rank := range e.State.Value {
		if d := rank.Details; d != nil && e.State.Up() && e.meter.totals.has(model.TransferBytes) {
			for _, count := range []*int{d.Receiving, d.Sending} {
				if count != nil {
					most = max(most, float64(*count))
				}
			}
		}
	}
	return most
}

func (e *engine) openTransferVerdict() model.Verdict {
	if !e.Trace.Up() || e.rests() {
		return model.Verdict{}
	}
	var verdict model.Verdict
	for _, p := range e.flows.sorted() {
		if p.total.OldestOpen < e.hungAfter() {
			continue
		}
		verdict = fault(catalogue.TransferHung, cmp.Or(verdict.Severity, model.Warning), verdict.Evidence...)
		if len(verdict.Evidence) < mostPeersNamed {
			verdict.Evidence = append(verdict.Evidence,
				fmt.Sprintf("It has %s open with %s, the oldest for %s.", transfers(float64(p.total.Open)), p.name, wording.Duration(p.total.OldestOpen)))
		}
		// Beside transfers that end, the open ones may be young but for one.
		if p.step.Transfers == 0 && float64(p.total.Open) >= e.Policy.Thresholds.MinRequests*e.flows.ranks {
			verdict.Severity = model.Critical
		}
	}
	return verdict
}
