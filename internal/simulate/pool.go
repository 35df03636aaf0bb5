package simulate

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// Pool is a router with its prefill and decode engines. The same seed and calls
// give the same metrics. It is not safe for concurrent use.
type Pool struct {
	// Prefills and Decodes are for reading; the methods change them.
	Prefills, Decodes []*Engine
	Workload          Workload
	// RDMABytes and TCPBytes are the KV that each has carried.
	RDMABytes, TCPBytes float64
	// Harmed counts the requests that a fault left decode to compute, at their
	// first token and at their end. Siblings count as one.
	Harmed struct{ Started, Finished int }

	deployment Deployment
	fault      faultScope
	random     *rand.Rand
	start      time.Time
	timeline
	chats        chats
	requests     int32
	lastTransfer int
	// untilNext is the time to the next request, in mean gaps.
	untilNext float64
}

// NewPool returns a pool that has no engines yet.
func NewPool(seed uint64, start time.Time, deployment Deployment, workload Workload) *Pool {
	p := &Pool{Workload: workload, deployment: deployment, random: rand.New(rand.NewPCG(seed, 0)), start: start}
	p.untilNext = p.random.ExpFloat64()
	return p
}

// Now is the simulated time.
func (p *Pool) Now() time.Time { return p.timeAt(p.tick) }

// LastTransfer is when KV last arrived, or the pool's start.
func (p *Pool) LastTransfer() time.Time { return p.timeAt(p.lastTransfer) }

func (p *Pool) timeAt(tick int) time.Time { return p.start.Add(time.Duration(tick) * Tick) }

// AddPrefill starts an engine, which the router uses at once.
func (p *Pool) AddPrefill() *Engine {
	deployment := p.deployment
	deployment.Ranks = cmp.Or(deployment.PrefillRanks, deployment.Ranks)
	return p.add(&p.Prefills, "prefill", deployment)
}

// AddDecode starts an engine, which the router uses at once.
func (p *Pool) AddDecode() *Engine { return p.add(&p.Decodes, "decode", p.deployment) }

func (p *Pool) add(side *[]*Engine, role string, deployment Deployment) *Engine {
	engine := newEngine(fmt.Sprintf("%s-%d", role, len(*side)), deployment, float64(p.Now().Unix()))
	*side = append(*side, engine)
	return engine
}

// Drain keeps the router's new requests from the engine, until Resume or Restart.
func (e *Engine) Drain() { e.drained = true }

// Resume lets the router use a drained engine again.
func (e *Engine) Resume() { e.drained = false }

// Restart replaces an engine with one of the same name, and loses its requests.
func (p *Pool) Restart(old *Engine) *Engine {
	engine := newEngine(old.Name, old.Deployment, float64(p.Now().Unix()))
	for _, side := range [][]*Engine{p.Prefills, p.Decodes} {
		if i := slices.Index(side, old); i >= 0 {
			side[i] = engine
		}
	}
	return engine
}

// faultScope names its engines, so that a restart mends nothing. An empty name is any engine.
type faultScope struct {
	kind            Fault
	share           float64
	prefill, decode string
}

func (f *faultScope) covers(prefill, decode *Engine) bool {
	return (f.prefill == "" || f.prefill == prefill.Name) && (f.decode == "" || f.decode == decode.Name)
}

// SetFault breaks a share of the requests that should pass through prefill.
func (p *Pool) SetFault(fault Fault, share float64) { p.SetFaultOn(fault, share, "", "") }

// SetFaultOn is SetFault for the engines of these names only. An empty name is the whole side.
func (p *Pool) SetFaultOn(fault Fault, share float64, prefill, decode string) {
	p.fault = faultScope{fault, share, prefill, decode}
}

// Advance lets time pass.
func (p *Pool) Advance(duration time.Duration) {
	for range duration / Tick {
		p.tick++
		for p.untilNext -= p.Workload.Rate * Tick.Seconds(); p.untilNext < 0; p.untilNext += p.random.ExpFloat64() {
			p.route()
		}
		p.checkHealth()
		due := p.due()
		for i := range due {
			p.handle(&due[i])
		}
		p.clearDue()
		p.eachEngine((*Engine).endTick)
	}
}

func (p *Pool) eachEngine(visit func(*Engine)) {
	for _, engine := range p.Prefills {
		visit(engine)
	}
	for _, engine := range p.Decodes {
		visit(engine)
	}
}

func (p *Pool) checkHealth() {
	load := &p.Workload
	if every := int(load.HealthEvery / Tick); every > 0 && p.tick%every == 0 {
		check := work{tokens: int32(cmp.Or(load.HealthTokens, 6)), maxTokens: int32(cmp.Or(load.HealthMaxTokens, 1))}
		p.eachEngine(func(e *Engine) { e.serveAtOnce(check) })
	}
}

// chance draws nothing for a share of zero, so an unused feature leaves the random sequence alone.
func (p *Pool) chance(share float64) bool { return share > 0 && p.random.Float64() < share }

func (p *Pool) around(mean time.Duration) time.Duration {
	return time.Duration(p.random.ExpFloat64() * float64(mean))
}
