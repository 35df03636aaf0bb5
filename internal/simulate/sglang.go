package simulate

import (
	"math/rand/v2"
	"slices"
	"time"
)

// SGLangPair imitates an SGLang prefill and decode behind a router that sends each request to both at once.
// Its settings may be changed while it runs.
type SGLangPair struct {
	// Rate is in requests a second. Compute is prefill's time for one, and Generation decode's.
	Rate                float64
	Compute, Generation time.Duration
	// Slots is how many requests fit in decode's cache.
	Slots int
	// CancelShare of the clients leave at once. The others leave after Patience without a first token, if it is set.
	CancelShare float64
	Patience    time.Duration
	// The router loses these shares of each side's legs. A Banned decode fails every write.
	PrefillLegLost, DecodeLegLost float64
	Banned                        bool

	Prefill, Decode *SGLangEngine

	now, computeEnds time.Time
	random           *rand.Rand
	requests         []*pairedRequest
	computing        *pairedRequest
	sent             int
}

// SGLangTimeout is how long a request waits for its peer.
const SGLangTimeout = 300 * time.Second

const (
	pairedPromptTokens = 1000
	sglangHealthEvery  = 10 * time.Second
)

// pairedRequest is on each side until that has answered. allocated is when decode gave it memory, and moved when its KV came.
type pairedRequest struct {
	number              int
	came, leaves        time.Time
	allocated, moved    time.Time
	onPrefill, onDecode bool
}

// NewSGLangPair returns a pair that has served nothing.
func NewSGLangPair(seed uint64, start time.Time) *SGLangPair {
	return &SGLangPair{
		Rate: 2, Compute: 100 * time.Millisecond, Generation: 2 * time.Second, Slots: 10_000,
		Prefill: newSGLangEngine("prefill"), Decode: newSGLangEngine("decode"), now: start, random: rand.New(rand.NewPCG(seed, 2)),
	}
}

// Now is the pair's time.
func (p *SGLangPair) Now() time.Time { return p.now }

// Advance lets time pass.
func (p *SGLangPair) Advance(duration time.Duration) {
	for range duration / Tick {
		p.now = p.now.Add(Tick)
		if p.now.Truncate(sglangHealthEvery).Add(Tick).After(p.now) {
			p.Prefill.checkHealth()
			p.Decode.checkHealth()
		}
		for gap := p.random.ExpFloat64(); gap < p.Rate*Tick.Seconds(); gap += p.random.ExpFloat64() {
			p.Send(1)
		}
		p.allocate()
		p.compute()
		p.end()
	}
	p.countQueues()
}

// Send has so many requests come at once.
func (p *SGLangPair) Send(count int) {
	for range count {
		p.sent++
		r := &pairedRequest{number: p.sent, came: p.now, onPrefill: p.random.Float64() >= p.PrefillLegLost, onDecode: p.random.Float64() >= p.DecodeLegLost}
		if p.random.Float64() < p.CancelShare {
			r.leaves = p.now.Add(time.Duration(p.random.Float64() * float64(time.Second)))
		} else if p.Patience > 0 {
			r.leaves = p.now.Add(p.Patience)
		}
		if r.onDecode {
			p.Decode.taken.observe(0, 1)
		}
		p.requests = append(p.requests, r)
	}
}

// allocate relies on the order of the requests: those that have memory came first.
func (p *SGLangPair) allocate() {
	free := p.Slots
	for _, r := range p.requests {
		if !r.onDecode {
			continue
		}
		if r.allocated.IsZero() && free > 0 {
			r.allocated = p.now
			p.Decode.allocated.observe(0, 1)
		}
		free--
	}
}

func (r *pairedRequest) isAskedFor() bool { return r.onPrefill && r.onDecode && !r.allocated.IsZero() }

func (p *SGLangPair) compute() {
	for {
		if p.computing == nil {
			next := slices.IndexFunc(p.requests, (*pairedRequest).isAskedFor)
			if next < 0 {
				p.computeEnds = p.now
				return
			}
			p.computing, p.computeEnds = p.requests[next], p.computeEnds.Add(p.Compute)
		}
		p.Prefill.workedTokens += pairedPromptTokens
		if p.computeEnds.After(p.now) {
			return
		}
		r := p.computing
		p.computing = nil
		switch {
		case !r.isAskedFor():
		case p.Banned:
			r.onPrefill, r.onDecode = false, false
			p.Prefill.fail(true, p.now.Sub(r.came))
			p.Decode.fail(true, p.now.Sub(r.came))
		default:
			r.onPrefill, r.moved = false, p.now
			p.Prefill.moved.observe(0, 1)
			p.Prefill.answer(p.now.Sub(r.came))
			p.Decode.moved.observe(p.now.Sub(r.allocated).Seconds(), 1)
			p.Decode.firstTokens.observe(0, 1)
		}
	}
}

func (p *SGLangPair) end() {
	p.requests = slices.DeleteFunc(p.requests, func(r *pairedRequest) bool {
		switch age := p.now.Sub(r.came); {
		case !r.moved.IsZero():
			p.Decode.workedTokens += 5
			if p.now.Sub(r.moved) >= p.Generation {
				r.onDecode = false
				p.Decode.answer(age)
			}
		case !r.leaves.IsZero() && p.now.After(r.leaves):
			if r.onPrefill {
				p.Prefill.abort(false)
			}
			if r.onDecode {
				p.Decode.abort(!r.allocated.IsZero())
			}
			r.onPrefill, r.onDecode = false, false
		case r.onPrefill && !r.isAskedFor() && age >= SGLangTimeout:
			r.onPrefill = false
			p.Prefill.fail(false, age)
		case r.onDecode && !r.allocated.IsZero() && p.now.Sub(r.allocated) >= SGLangTimeout:
			r.onPrefill, r.onDecode = false, false
			p.Decode.fail(true, age)
		}
		return !r.onPrefill && !r.onDecode
	})
}

func (p *SGLangPair) countQueues() {
	prefill, decode := p.Prefill, p.Decode
	prefill.open, prefill.Queues, decode.open, decode.Queues = 0, map[string][]Waiter{}, 0, map[string][]Waiter{}
	var running float64
	for _, r := range p.requests {
		enter := func(e *SGLangEngine, queue string, since time.Time) {
			e.Queues[queue] = append(e.Queues[queue], Waiter{r.number, p.now.Sub(since)})
		}
		if r.onPrefill {
			prefill.open++
			switch {
			case !r.isAskedFor():
				enter(prefill, "peer", r.came)
			case r == p.computing:
				enter(prefill, "transfer", p.now)
			default:
				enter(prefill, "compute", r.allocated)
			}
		}
		if r.onDecode {
			decode.open++
			switch {
			case r.allocated.IsZero():
				enter(decode, "memory", r.came)
			case r.moved.IsZero():
				enter(decode, "transfer", r.allocated)
			default:
				running++
			}
		}
	}
	// The gauges are written only after a batch, or when all is empty.
	if p.computing != nil || prefill.open == 0 {
		prefill.queued = float64(len(prefill.Queues["compute"]))
	}
	if running > 0 || decode.open == 0 {
		decode.running = running
	}
}
