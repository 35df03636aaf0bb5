package simulate

import (
	"math"
	"math/rand/v2"
	"time"
)

// Tick is the step in which simulated time moves.
const Tick = 100 * time.Millisecond

const (
	// wheelTicks is more than the longest wait: the old lease.
	wheelTicks       = 1 << 13
	generationTokens = 256
	healthTokens     = 6
)

// Pair is a router, a prefill and a decode engine. The same seed and calls give
// the same metrics. It is not safe for concurrent use.
type Pair struct {
	Prefill, Decode *Engine
	Workload        Workload
	// RDMABytes and TCPBytes are the KV that each has carried.
	RDMABytes, TCPBytes float64
	// Harmed counts the requests that a fault left decode to compute, at their
	// first token and at their end.
	Harmed struct{ Started, Finished int }

	fault      Fault
	faultShare float64
	random     *rand.Rand
	start      time.Time
	tick       int
	requests   int32
	// untilNext is the time to the next request, in mean gaps.
	untilNext float64
	// queueEnd is the tick at which the last request in decode's queue starts.
	queueEnd int
	wheel    [wheelTicks][]event
	// spare is emptied slots, to be used again.
	spare [][]event
}

type stage uint8

const (
	prefilled stage = iota
	transferred
	expired
	admitted
	firstToken
	finished
)

// event is a request's next stage. It names engines, so that a restart orphans it.
type event struct {
	engine, peer *Engine
	work         work
	stage        stage
	fault        Fault
	harmed       bool
}

// NewPair starts both engines at the given time.
func NewPair(seed uint64, start time.Time, deployment Deployment, workload Workload) *Pair {
	deployment.Ranks = max(1, deployment.Ranks)
	p := &Pair{Workload: workload, random: rand.New(rand.NewPCG(seed, 0)), start: start}
	p.Prefill, p.Decode = newEngine(deployment, float64(start.Unix())), newEngine(deployment, float64(start.Unix()))
	p.untilNext = p.random.ExpFloat64()
	return p
}

// Now is the simulated time.
func (p *Pair) Now() time.Time { return p.start.Add(time.Duration(p.tick) * Tick) }

// SetFault breaks a share of the requests that should pass through prefill.
func (p *Pair) SetFault(fault Fault, share float64) { p.fault, p.faultShare = fault, share }

// RestartDecode resets decode's metrics, and loses its requests.
func (p *Pair) RestartDecode() { p.Decode = newEngine(p.Decode.Deployment, float64(p.Now().Unix())) }

// RestartPrefill resets prefill's metrics, and loses its requests.
func (p *Pair) RestartPrefill() { p.Prefill = newEngine(p.Prefill.Deployment, float64(p.Now().Unix())) }

// Advance lets time pass.
func (p *Pair) Advance(duration time.Duration) {
	for range duration / Tick {
		p.tick++
		for p.untilNext -= p.Workload.Rate * Tick.Seconds(); p.untilNext < 0; p.untilNext += p.random.ExpFloat64() {
			p.route()
		}
		if every := int(p.Workload.HealthEvery / Tick); every > 0 && p.tick%every == 0 {
			p.serveAtOnce(p.Prefill, work{tokens: healthTokens, maxTokens: 1})
			p.serveAtOnce(p.Decode, work{tokens: healthTokens, maxTokens: 1})
		}
		slot := &p.wheel[p.tick%wheelTicks]
		for _, due := range *slot {
			p.handle(due)
		}
		if *slot != nil {
			p.spare, *slot = append(p.spare, (*slot)[:0]), nil
		}
	}
}

func (p *Pair) after(wait time.Duration, next event) {
	slot := &p.wheel[(p.tick+min(max(1, int(wait/Tick)), wheelTicks-1))%wheelTicks]
	if last := len(p.spare) - 1; *slot == nil && last >= 0 {
		*slot, p.spare = p.spare[last], p.spare[:last]
	}
	*slot = append(*slot, next)
}

func (p *Pair) chance(share float64) bool { return share > 0 && p.random.Float64() < share }

func (p *Pair) around(mean time.Duration) time.Duration {
	return time.Duration(p.random.ExpFloat64() * float64(mean))
}

func (p *Pair) newRequest() work {
	load := &p.Workload
	p.requests++
	w := work{number: p.requests, maxTokens: generationTokens}
	if p.chance(load.ShortShare) {
		w.tokens = 8 + p.random.Int32N(int32(max(1, load.SkipBelow-8)))
	} else {
		w.tokens = int32(math.Round(float64(load.MinTokens) * math.Pow(float64(load.MaxTokens)/float64(load.MinTokens), p.random.Float64())))
	}
	if p.chance(load.CacheShare) {
		blocks := (w.tokens - 1) / BlockTokens
		if !load.Repeated {
			blocks = p.random.Int32N(blocks + 1)
		}
		w.cached = blocks * BlockTokens
	}
	return w
}

func (p *Pair) route() {
	w := p.newRequest()
	measured := w.tokens
	if p.Workload.SkipByUncached {
		measured -= w.cached
	}
	if int(measured) < p.Workload.SkipBelow || p.chance(p.Workload.DirectShare) {
		p.decodeAlone(w, false)
		return
	}
	fault := None
	if p.chance(p.faultShare) {
		fault = p.fault
	}
	if fault == PrefillBypassed {
		p.decodeAlone(w, true)
		return
	}
	p.Prefill.schedule(w)
	p.after(Tick, event{stage: prefilled, engine: p.Prefill, work: w, fault: fault})
}

func (p *Pair) serveAtOnce(engine *Engine, w work) {
	engine.step()
	engine.schedule(w)
	engine.firstToken(w)
	engine.finish(w)
}

// offloaded returns how many of the uncached tokens are in decode's CPU tier.
func (p *Pair) offloaded(w work) int32 {
	if !p.Decode.Offload || !p.chance(p.Workload.OffloadShare) {
		return 0
	}
	return (w.tokens-1)/BlockTokens*BlockTokens - w.cached
}

// decodeAlone serves a request that comes without parameters.
func (p *Pair) decodeAlone(w work, harmed bool) {
	w.external = p.offloaded(w)
	p.admit(w, harmed)
}

func (p *Pair) admit(w work, harmed bool) {
	p.Decode.Waiting++
	p.enqueue(event{stage: admitted, engine: p.Decode, work: w, harmed: harmed})
}

// enqueue makes a request wait for its first token, first come first served.
func (p *Pair) enqueue(e event) {
	p.queueEnd = max(p.queueEnd, p.tick+int(p.random.Float64()*float64(p.Workload.Queue/Tick)))
	p.after(time.Duration(p.queueEnd-p.tick)*Tick, e)
}

func (p *Pair) handle(e event) {
	switch e.stage {
	case prefilled:
		p.handOver(e)
	case transferred:
		p.endTransfer(e)
	case expired:
		e.engine.release(e.work)
		e.engine.Expired += float64(e.engine.Ranks)
	case admitted:
		e.engine.Waiting--
		e.engine.schedule(e.work)
		e.engine.OffloadLoadBytes += float64(e.work.external) * bytesPerToken
		fallthrough
	case firstToken:
		e.engine.firstToken(e.work)
		if e.harmed {
			p.Harmed.Started++
		}
		e.stage = finished
		p.after(p.around(p.Workload.Generation), e)
	case finished:
		e.engine.finish(e.work)
		if e.harmed {
			p.Harmed.Finished++
		}
	}
}

func (p *Pair) handOver(e event) {
	prefill, w := e.engine, e.work
	oneToken := work{tokens: w.tokens, cached: w.cached, maxTokens: 1}
	prefill.firstToken(oneToken)
	prefill.finish(oneToken)
	if prefill.step(); e.fault == ParamsNotIssued {
		prefill.orphans++
		p.decodeAlone(w, true)
		return
	}

	prefill.hold(w, p.tick, true)
	switch {
	case e.fault == RequestDropped, p.chance(p.Workload.CancelShare):
		p.strand(prefill, w)
	case e.fault == ParamsNotForwarded:
		p.strand(prefill, w)
		p.decodeAlone(w, true)
	default:
		if p.Decode.OffloadFirst {
			if w.external = p.offloaded(w); w.external > 0 {
				prefill.release(w)
				p.admit(w, false)
				return
			}
		}
		w.external = w.tokens - w.cached
		p.Decode.schedule(w)
		p.after(Tick+p.Workload.ReadDelay, event{stage: transferred, engine: p.Decode, peer: prefill, work: w, fault: e.fault})
	}
}

func (p *Pair) strand(prefill *Engine, w work) {
	if h, known := prefill.held[w.number]; known {
		h.queued = false
		prefill.held[w.number] = h
	}
	p.after(prefill.EffectiveLease(), event{stage: expired, engine: prefill, work: w})
}

// In bytes a second.
const rdmaSpeed, tcpSpeed = 20e9, 1e9

func (p *Pair) endTransfer(e event) {
	decode, prefill, w := e.engine, e.peer, e.work
	if e.fault == TransferFails {
		decode.FailedTransfers += float64(decode.Ranks)
		p.strand(prefill, w)
		if !decode.Recompute {
			decode.fail(w)
			return
		}
		// After a local hit, current vLLM goes on counting the tokens as external.
		if w.cached == 0 || decode.Release != Current {
			w.external = 0
		}
	} else {
		mover := decode
		if decode.Push {
			mover = prefill
		}
		if e.fault == OverTCP {
			p.TCPBytes += mover.transfer(w.external, tcpSpeed)
		} else {
			p.RDMABytes += mover.transfer(w.external, rdmaSpeed)
		}
		prefill.release(w)
	}
	p.enqueue(event{stage: firstToken, engine: decode, work: w})
}
