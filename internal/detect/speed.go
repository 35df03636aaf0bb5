package detect

import (
	"fmt"
	"math"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// speedDetector sets an engine's transfers against its own past.
type speedDetector struct {
	usual bySize
	heat  heat
	streak
	evidence string
	// reported is vLLM's own count at the last step.
	reported timing
	// step is what this round has added, from either source, and ranks how many transfers make a request.
	step  timing
	ranks float64
	// counted is false in a round in which neither gave a reading. byMetrics is set if vLLM gave the last.
	counted, byMetrics bool
	tracedTo           time.Time
}

// race sets one peer's transfers against those that the others made meanwhile.
type race struct {
	heat heat
	// others is where the totals of the other peers stood as the heat began.
	others bySize
	streak
	evidence string
	// allAt is the engine's count of transfers at the peer's last one.
	allAt uint64
}

// Less than this for each transfer is not felt beside a prefill. The past is less alike than a sibling.
const (
	leastPeerExcess = 20 * time.Millisecond
	leastFall       = 50 * time.Millisecond
)

func (e *engine) detectSlowness() {
	d, f := &e.speed, &e.flows
	reported := d.takeReported(e)
	d.step, d.counted = timing{}, false
	traced := e.Trace.Up() && f.ranks > 0
	// The first step of a source that is back has the transfers that the other gave meanwhile.
	switch {
	case traced && !d.byMetrics && f.step != nil:
		e.judgeSpeed(sizesOfFlow(*f.step), f.ranks, f.span)
		d.tracedTo = f.readAt
	case e.step != nil && e.step.from.Before(d.tracedTo):
	case (!traced || d.byMetrics) && e.step != nil:
		e.judgeSpeed(reported, max(1, e.meter.ranks.perTransfer), e.step.to.Sub(e.step.from))
		d.byMetrics = true
	}
	if traced && f.step != nil {
		d.byMetrics = false
		for _, p := range f.peers {
			e.judgePeer(p)
		}
	}
}

// takeReported returns what vLLM's histograms have added. They do not pair sizes with times, so all go by the mean size.
func (d *speedDetector) takeReported(e *engine) (added bySize) {
	if e.step == nil {
		return added
	}
	times, sizes := e.Metrics.Value.Histograms[model.TransferSeconds], e.Metrics.Value.Histograms[model.TransferBytes]
	now := timing{times.Count, sizes.Sum, times.Sum}
	step := now
	step.addScaled(d.reported, -1)
	if d.reported = now; !e.step.restarted && step.transfers > 0 && step.bytes > 0 && step.seconds >= 0 {
		added[model.SizeClassOf(uint64(step.meanBytes()))] = step
	}
	if e.step.inherited {
		d.usual = added
		return bySize{}
	}
	return added
}

func (e *engine) judgeSpeed(step bySize, ranks float64, span time.Duration) {
	d, enough := &e.speed, e.Policy.Thresholds.MinRequests*ranks
	if d.step, d.ranks, d.counted = step.total(), ranks, true; d.heat.from.IsZero() {
		d.heat = heat{from: e.seen.Add(-span), steps: stepClockOf(e.Metrics.Value)}
	}
	d.heat.addScaled(step, 1)
	all := d.heat.total()
	if all.transfers < enough {
		return
	}

	allowed, known := d.usual.allowed(d.heat.bySize, enough)
	// Without the length of a step, a busy engine would pass for a slow link.
	slow := known && e.Metrics.Up() && d.usual.total().transfers >= streakLength*enough && d.heat.isSlow(e, allowed, ranks, leastFall)
	if d.note(slow, d.heat.from); slow {
		d.evidence = fmt.Sprintf("Since %s, transfers of %s take %s (%s/s). Before, they took at most %s.",
			wording.Clock(d.from), size(all.meanBytes()), moment(all.meanSeconds()), size(all.bytes/all.seconds), moment(allowed/all.transfers))
	} else if !d.raised {
		d.usual.addScaled(d.usual, math.Exp2(-min(1, e.seen.Sub(d.heat.from).Seconds()/historyHalfLifeSeconds))-1)
		d.usual.addScaled(d.heat.bySize, 1)
	}
	d.heat = heat{from: e.seen, steps: stepClockOf(e.Metrics.Value)}
}

func (e *engine) judgePeer(p *peer) {
	f, r, enough := &e.flows, &p.race, e.Policy.Thresholds.MinRequests*e.flows.ranks
	others := sizesOfFlow(f.all)
	others.addScaled(sizesOfFlow(p.total), -1)
	begin := func() { r.heat, r.others = heat{from: e.seen, steps: stepClockOf(e.Metrics.Value)}, others }
	if p.step.Transfers > 0 {
		r.allAt = f.all.Transfers
	}
	// A peer that the router no longer uses does no harm.
	if unused := float64(f.all.Transfers-r.allAt) >= streakLength*enough && e.seen.Sub(p.activeAt) > departedFor; unused || r.heat.from.IsZero() {
		r.streak = streak{}
		begin()
		return
	}

	r.heat.addScaled(sizesOfFlow(p.step), 1)
	meanwhile := others
	meanwhile.addScaled(r.others, -1)
	all := r.heat.total()
	allowed, known := meanwhile.allowed(r.heat.bySize, enough/2)
	switch {
	case all.transfers < enough, p.name == model.OtherPeers:
	case known:
		slow := r.heat.isSlow(e, allowed, f.ranks, leastPeerExcess)
		if r.note(slow, r.heat.from); slow {
			r.evidence = fmt.Sprintf("Since %s, transfers of %s with %s take %s (%s/s). With its other peers, they take at most %s.",
				wording.Clock(r.from), size(all.meanBytes()), p.name, moment(all.meanSeconds()), size(all.bytes/all.seconds), moment(allowed/all.transfers))
		}
		begin()
	case all.transfers >= 10*enough:
		// It has no sibling now. If it is still slow, the engine's own past shows that.
		r.note(false, r.heat.from)
		begin()
	}
}

func (e *engine) degradedVerdict() model.Verdict {
	verdicts := e.routeFaults()
	if evidence := e.layout.evidence(); len(evidence) > 0 {
		verdicts = append(verdicts, fault(catalogue.DescriptorsInflated, model.Warning, evidence...))
	}
	for _, p := range e.flows.sorted() {
		if p.race.raised && len(verdicts) < mostPeersNamed {
			verdicts = append(verdicts, fault(catalogue.SlowPeer, model.Warning, p.race.evidence))
		}
	}
	if e.speed.raised {
		verdicts = append(verdicts, fault(catalogue.SpeedFell, model.Warning, e.speed.evidence))
	}
	measured := model.Verdict{Kind: model.TransportDegraded, Judgement: model.Healthy}
	if _, timed := e.Metrics.Value.Histograms[model.TransferSeconds]; len(verdicts) == 0 && !e.Trace.Up() && (!timed || !e.Metrics.Up()) {
		return e.loggedVerdict(model.TransportDegraded)
	}
	return e.withLog(firstFaulty(append(verdicts, measured)...))
}

func (e *engine) forgetSlowness() {
	e.speed.streak = streak{}
	for _, p := range e.flows.peers {
		p.race.streak = streak{}
	}
}
