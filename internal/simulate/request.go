package simulate

// work is one request as one engine sees it.
type work struct {
	// parent is nil unless the request has n > 1.
	parent                                      *parent
	number, tokens, cached, external, maxTokens int32
	computeTicks                                int32
}

// parent is what the siblings of a request with n > 1 share on one engine.
type parent struct{ samples, ended int32 }

func (w work) samples() int32 {
	if w.parent == nil {
		return 1
	}
	return w.parent.samples
}

// missing is the tokens that the engine has to compute.
func (w work) missing() int32 { return w.tokens - w.cached - w.external }

// cacheable is the most that a cache can supply of a prompt: whole blocks, and never the last token.
func cacheable(tokens int32) int32 { return (tokens - 1) / BlockTokens * BlockTokens }

type stage uint8

const (
	prefillFree stage = iota
	chunkComputed
	prefilled
	expired
	called
	roomToRead
	transferred
	admitted
	started
	firstToken
	finished
)

// event is a request's next stage. It names engines, so that a restart orphans it.
type event struct {
	prefill, decode *Engine
	// work is decode's view, and prefillCached what prefill has in place of work.cached.
	work          work
	prefillCached int32
	// uncomputed is the part of a very long prompt that has no blocks yet.
	uncomputed int32
	stage      stage
	fault      Fault
	// sibling is set on all but the first of a request's siblings on decode.
	sibling, prefillKeepsN, harmed, hangsUp bool
}

func (p *Pool) handle(e *event) {
	switch e.stage {
	case prefillFree:
		p.startPrefill(e)
	case chunkComputed:
		p.computeChunk(e)
	case prefilled:
		p.handOver(e)
	case expired:
		p.expire(e)
	default:
		p.handleOnDecode(e)
	}
}
