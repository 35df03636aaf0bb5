package simulate

import "time"

// chunkTokens is how much of a very long prompt one step computes.
const chunkTokens = 2048

// prefillLeg is a request as prefill sees it: one token, and siblings only if the router left n in.
func (e *event) prefillLeg() work {
	w := work{number: e.work.number, tokens: e.work.tokens, cached: e.prefillCached, maxTokens: 1, computeTicks: e.work.computeTicks}
	if e.prefillKeepsN && e.work.parent != nil {
		w.parent = &parent{samples: e.work.samples()}
	}
	return w
}

// nextSibling finds the prompt in the cache, where the first has put it.
func (w work) nextSibling() work {
	w.number++
	w.cached = cacheable(w.tokens)
	return w
}

func (p *Pool) sendToPrefill(e *event) {
	if e.prefill.hung {
		return
	}
	e.decode.inbound++
	e.prefill.Waiting += float64(e.prefillLeg().samples())
	p.startPrefill(e)
}

func (p *Pool) startPrefill(e *event) {
	if e.prefill.hung {
		e.decode.inbound--
		return
	}
	if e.prefill.queueEnd > p.tick {
		p.after(p.until(e.prefill.queueEnd), prefillFree, e)
		return
	}
	w := e.prefillLeg()
	e.work.computeTicks = p.ticksToCompute(w)
	for range w.samples() {
		e.prefill.schedule(w)
		e.prefill.start()
		w = w.nextSibling()
	}
	p.after(time.Duration(e.work.computeTicks)*Tick, prefilled, e)
}

func (p *Pool) ticksToCompute(w work) int32 {
	if p.Workload.ComputeSpeed == 0 {
		return 0
	}
	return int32(float64(w.missing()) / p.Workload.ComputeSpeed / Tick.Seconds())
}

// SendVeryLong has a prefill compute one prompt for about the given time. It takes
// every step's whole budget, so later requests wait, and only the cache's usage moves.
func (p *Pool) SendVeryLong(prefill, decode *Engine, tokens int, takes time.Duration) {
	if prefill.hung {
		return
	}
	e := event{prefill: prefill, decode: decode, work: p.newWork(1), uncomputed: int32(tokens)}
	e.work.tokens, e.work.computeTicks = int32(tokens), int32(takes/Tick)
	decode.inbound++
	prefill.Running++
	p.computeChunk(&e)
}

func (p *Pool) computeChunk(e *event) {
	if e.prefill.hung {
		e.decode.inbound--
		return
	}
	chunk := min(chunkTokens, e.uncomputed)
	e.uncomputed -= chunk
	e.prefill.activeTokens += float64(chunk)
	ticks := max(1, int(e.work.computeTicks)*int(chunk)/int(e.work.tokens))
	e.prefill.queueEnd = p.tick + ticks + 1
	next := chunkComputed
	if e.uncomputed == 0 {
		next = prefilled
	}
	p.after(time.Duration(ticks)*Tick, next, e)
}

func (p *Pool) handOver(e *event) {
	e.decode.inbound--
	if e.prefill.hung {
		return
	}
	p.finishPrefill(e)
	e.work.computeTicks = 0
	switch {
	case e.fault == ParamsNotIssued:
		p.decodeAlone(e, true)
	case e.fault == RequestDropped, p.chance(p.Workload.CancelShare):
		p.strand(e.prefill, e.work)
	case e.fault == ParamsNotForwarded:
		p.strand(e.prefill, e.work)
		p.decodeAlone(e, true)
	default:
		p.decodeWithParams(e)
	}
}

// finishPrefill holds each sibling under its own id. Decode is told only of the first, so the others expire.
func (p *Pool) finishPrefill(e *event) {
	prefill, w := e.prefill, e.prefillLeg()
	prefill.step()
	for i := range w.samples() {
		prefill.firstToken(w)
		prefill.finish(w)
		if e.fault == ParamsNotIssued {
			prefill.orphans++
		} else {
			prefill.hold(w, p.tick)
			if i > 0 {
				p.strand(prefill, w)
			}
		}
		w = w.nextSibling()
	}
}

func (p *Pool) strand(prefill *Engine, w work) {
	prefill.abandon(w)
	p.after(prefill.EffectiveLease(), expired, &event{prefill: prefill, work: w})
}

func (p *Pool) expire(e *event) {
	if !e.prefill.hung {
		e.prefill.release(e.work)
		e.prefill.Expired += float64(e.prefill.Ranks)
	}
}
