package simulate

import "time"

// route sends a new request to a random pair. Without a prefill, decode serves it alone.
func (p *Pool) route() {
	prefill, decode := p.choose(p.Prefills), p.choose(p.Decodes)
	if decode == nil {
		return
	}
	e, chat := p.newRequest(prefill, decode)
	viaPrefill := prefill != nil && p.wantsPrefill(&e)
	if viaPrefill && p.fault.covers(prefill, decode) && p.chance(p.fault.share) {
		e.fault = p.fault.kind
	}
	if chat != nil {
		chat.sentToDecode(decode)
	}
	if !viaPrefill || e.fault == PrefillBypassed {
		p.decodeAlone(&e, viaPrefill)
		return
	}
	if chat != nil {
		chat.sentToPrefill(prefill)
	}
	p.sendToPrefill(&e)
}

// choose returns one of the engines that are not drained, or nil. A hung one is chosen like any other.
func (p *Pool) choose(side []*Engine) *Engine {
	serving := make([]*Engine, 0, 8)
	for _, engine := range side {
		if !engine.drained {
			serving = append(serving, engine)
		}
	}
	switch len(serving) {
	case 0:
		return nil
	case 1:
		return serving[0]
	default:
		return serving[p.random.IntN(len(serving))]
	}
}

func (p *Pool) wantsPrefill(e *event) bool {
	load, measured := &p.Workload, e.work.tokens
	if load.SkipByUncached {
		measured -= e.work.cached
	}
	return int(measured) >= load.SkipBelow && e.decode.inFlight() >= load.PrefillFromLoad && !p.chance(load.DirectShare)
}

// CallDirectly sends a burst of uncached prompts past the router, evenly over a time of up to 13 minutes.
func (p *Pool) CallDirectly(decode *Engine, count, tokens int, over time.Duration) {
	for i := range count {
		e := event{decode: decode, work: p.newWork(1)}
		e.work.tokens = int32(tokens)
		p.after(over*time.Duration(i)/time.Duration(count), called, &e)
	}
}
