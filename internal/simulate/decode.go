package simulate

import "time"

// In bytes a second.
const rdmaSpeed, tcpSpeed = 20e9, 1e9

// offloaded returns how many of the uncached tokens are in decode's CPU tier.
func (p *Pool) offloaded(e *event) int32 {
	if !e.decode.Offload || !p.chance(p.Workload.OffloadShare) {
		return 0
	}
	return cacheable(e.work.tokens) - e.work.cached
}

// decodeAlone serves a request that comes without parameters.
func (p *Pool) decodeAlone(e *event, harmed bool) {
	if !e.decode.hung {
		e.work.external, e.harmed = p.offloaded(e), harmed
		p.admit(e)
	}
}

// admit queues a request that needs no transfer. Its siblings find the prompt in the cache.
func (p *Pool) admit(e *event) {
	for range e.work.samples() {
		e.decode.Waiting++
		p.enqueue(admitted, e)
		e.work, e.harmed = e.work.nextSibling(), false
		e.work.external = 0
	}
}

// decodeWithParams serves a request whose KV prefill holds. Each sibling reads it for itself.
func (p *Pool) decodeWithParams(e *event) {
	if e.decode.hung {
		p.strand(e.prefill, e.work)
		return
	}
	if e.decode.OffloadFirst {
		e.work.external = p.offloaded(e)
	}
	if e.work.external > 0 {
		e.prefill.claim(e.work)
		p.admit(e)
		return
	}
	e.work.external = e.work.tokens - e.work.cached
	for range e.work.samples() {
		e.decode.Waiting++
		if p.Workload.QueueBeforeRead {
			p.enqueue(roomToRead, e)
		} else {
			p.beginTransfer(e)
		}
		e.sibling = true
	}
}

// enqueue makes a request wait for its next stage, first come first served.
func (p *Pool) enqueue(next stage, e *event) {
	decode := e.decode
	decode.queueEnd = max(decode.queueEnd, p.tick+int(p.random.Float64()*float64(p.Workload.Queue/Tick)))
	p.after(p.until(decode.queueEnd), next, e)
}

func (p *Pool) handleOnDecode(e *event) {
	if e.decode.hung {
		if unread := e.stage == roomToRead || e.stage == transferred; unread && !e.sibling {
			p.strand(e.prefill, e.work)
		}
		return
	}
	switch e.stage {
	case called:
		p.decodeAlone(e, false)
	case roomToRead:
		p.beginTransfer(e)
	case transferred:
		p.endTransfer(e)
	case admitted:
		e.decode.schedule(e.work)
		e.decode.OffloadLoadBytes += float64(e.work.external) * bytesPerToken
		p.startDecode(e)
	case started:
		p.startDecode(e)
	case firstToken:
		p.generate(e)
	default:
		p.endDecode(e)
	}
}

func (p *Pool) beginTransfer(e *event) {
	e.decode.schedule(e.work)
	e.decode.Deferred++
	p.after(Tick+p.Workload.ReadDelay, transferred, e)
}

func (p *Pool) endTransfer(e *event) {
	decode, w := e.decode, &e.work
	decode.Deferred--
	ranks := max(e.prefill.Ranks, decode.Ranks)
	// A hung prefill cannot write, though its memory can still be read.
	if e.fault == TransferFails || decode.Push && e.prefill.hung {
		decode.FailedTransfers += float64(ranks)
		if !e.sibling {
			p.strand(e.prefill, *w)
		}
		if !decode.Recompute {
			decode.fail(*w)
			return
		}
		// After a local hit, current vLLM goes on counting the tokens as external.
		if w.cached == 0 || decode.Release != Current {
			w.external = 0
		}
	} else {
		p.land(e, ranks)
	}
	if p.Workload.QueueBeforeRead {
		p.after(Tick, started, e)
	} else {
		p.enqueue(started, e)
	}
}

func (p *Pool) land(e *event, ranks int) {
	mover := e.decode
	if mover.Push {
		mover = e.prefill
	}
	if e.fault == OverTCP {
		p.TCPBytes += mover.transfer(e.work.external, ranks, tcpSpeed)
	} else {
		p.RDMABytes += mover.transfer(e.work.external, ranks, rdmaSpeed)
	}
	p.lastTransfer = p.tick
	if !e.sibling {
		e.decode.Received++
		e.prefill.claim(e.work)
	}
}

func (p *Pool) startDecode(e *event) {
	e.decode.start()
	e.work.computeTicks = p.ticksToCompute(e.work)
	if e.work.computeTicks > 0 {
		p.after(time.Duration(e.work.computeTicks)*Tick, firstToken, e)
		return
	}
	p.generate(e)
}

func (p *Pool) generate(e *event) {
	e.decode.firstToken(e.work)
	if e.harmed {
		p.Harmed.Started++
	}
	p.after(p.around(p.Workload.Generation), finished, e)
}

func (p *Pool) endDecode(e *event) {
	if e.hangsUp {
		e.decode.abort(e.work)
		return
	}
	e.decode.finish(e.work)
	if e.harmed {
		p.Harmed.Finished++
	}
}
