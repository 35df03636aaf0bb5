package detect

import (
	"math"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// pool is what this node shows of the engines that hand KV to each other. Its
// prefill engines tell why a decode gets none.
type pool struct {
	seen   time.Time
	totals poolTotals
	now    presence
	// cancelled is the share of requests that expire in good health. It is not
	// learnt before calmFrom, by when those of a fault have expired.
	cancelled tally
	calmFrom  time.Time
}

// poolTotals only ever rise, so any engine can take their difference over a span.
type poolTotals struct {
	handedOff, expired float64
	// served counts the requests of the other engines, and arrived those whose KV came.
	served, arrived float64
	// unwatched counts the snapshots without a full view of prefill.
	unwatched float64
}

func (t poolTotals) plus(other poolTotals) poolTotals {
	return poolTotals{t.handedOff + other.handedOff, t.expired + other.expired, t.served + other.served, t.arrived + other.arrived, t.unwatched + other.unwatched}
}

func (t poolTotals) minus(other poolTotals) poolTotals {
	return t.plus(poolTotals{-other.handedOff, -other.expired, -other.served, -other.arrived, -other.unwatched})
}

// watched is a decode's traffic since its pool's prefill last came into view.
// Only that can be set against what prefill did.
type watched struct{ traffic }

func (w *watched) add(next traffic) {
	if next.pool.unwatched > 0 {
		*w = watched{}
		return
	}
	w.traffic.add(next)
}

// presence is the pool as the current snapshot shows it.
type presence struct {
	// node has every engine of the snapshot, whatever its pool.
	node []*engine

	prefills int
	// prefilled is all that they have served.
	prefilled traffic
	// silentPrefill names one whose metrics cannot be read.
	silentPrefill string
	lease         time.Duration
	// heldTokens are in the caches of prefill engines that have nothing running.
	heldTokens float64
	// justHandedOff is set if one has finished a request since its last reading,
	// and mayHold if any has something in its cache.
	justHandedOff, mayHold bool
	countsExpiries         bool
	// unissued names one whose memory shows that it keeps no blocks.
	unissued string

	receiving, neverReceived int
}

func (p *pool) add(e *engine) {
	if e.role != model.RolePrefill {
		if e.step != nil && !e.step.inherited {
			p.totals.served += e.step.started
			p.totals.arrived += e.step.arrived
		}
		return
	}
	if p.now.prefills++; e.unissued.raised {
		p.now.unissued = e.Name
	}
	if !e.Metrics.Up() || e.meter.lost != "" || !e.meter.totals.has(model.PromptSizes) && !e.meter.lazy {
		p.now.silentPrefill, p.now.mayHold = e.Name, true
		p.totals.unwatched++
		return
	}
	p.now.prefilled.addScaled(&e.meter.totals.traffic, 1)
	p.now.lease = max(p.now.lease, e.terms().lease)
	p.now.countsExpiries = p.now.countsExpiries || e.lacks(model.ExpiredRequests) == ""

	gauges := e.Metrics.Value.Gauges
	usage, known := gauges[model.CacheUsage]
	held := usage * gauges[model.CacheTokens]
	// Some versions count one reserved block as used.
	p.now.mayHold = p.now.mayHold || !known || usage > 0 && (held == 0 || held > 1.5*gauges[model.BlockTokens])
	if e.meter.totals.running == 0 && e.meter.totals.waiting == 0 {
		p.now.heldTokens += held
	}

	if e.step == nil {
		return
	}
	if e.step.inherited || e.step.restarted {
		p.totals.unwatched++
		return
	}
	handedOff := e.step.prompts.above[tinyPrompt]
	p.totals.handedOff += handedOff
	p.totals.expired += e.step.expired
	p.now.justHandedOff = p.now.justHandedOff || handedOff > 0
	if p.seen.After(p.calmFrom) {
		keep := math.Exp2(-e.step.seconds / historyHalfLifeSeconds)
		p.cancelled = tally{keep*p.cancelled.bad + e.step.expired, keep*p.cancelled.total + handedOff}
	}
}

func (p *pool) countIntake(e *engine) {
	if e.intake.stopped.raised || e.intake.partial.raised || e.stranded.expired.raised || e.stranded.raisedByEntries() {
		p.calmFrom = p.seen.Add(2 * p.now.lease)
	}
	switch in := &e.intake; {
	case in.stopped.raised && !in.everArrived:
		p.now.neverReceived++
	case !in.stopped.raised && in.everArrived && e.Metrics.Up():
		p.now.receiving++
	}
}
