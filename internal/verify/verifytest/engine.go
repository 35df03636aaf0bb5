package verifytest

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	cacheTokens   = 1 << 22
	bytesPerToken = 1024
)

type server struct {
	d       *Deployment
	engines []*engine
	pages   []string
	dead    bool
}

type engine struct {
	*server
	id      string
	decodes bool
	// held is the tokens of each request whose blocks are pinned.
	held map[int]int
	// running is the tokens of the prompts that it is computing.
	running int
	// notices and lateFailures wait for the engine's next step.
	notices      []int
	lateFailures float64
	waiting      float64
	counts       map[string]float64
	histograms   map[string][]float64
}

func (d *Deployment) maxLen() int { return cmp.Or(d.MaxLen, 8192) }

func (d *Deployment) newServer(decodes bool) *server {
	s := &server{d: d}
	for range max(1, d.DP) {
		d.serial++
		e := &engine{server: s, id: fmt.Sprint("e", d.serial), decodes: decodes, held: map[int]int{}, counts: map[string]float64{}, histograms: map[string][]float64{}}
		if !d.Fresh && decodes != d.Push {
			e.observe("nixl_bytes_transferred", bytesPerToken)
		}
		s.engines = append(s.engines, e)
	}
	return s
}

func (s *server) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/metrics" {
		s.scrape(w)
		return
	}
	rank, _ := strconv.Atoi(r.Header.Get("X-Data-Parallel-Rank"))
	s.d.handle(w, r, func(q request) reply {
		if s.d.Mooncake {
			q.Params = nil // they lack a transfer id
		}
		return s.engines[rank].generate(q)
	})
}

func (e *engine) fault(q request) Fault {
	last := e.d.decodes[len(e.d.decodes)-1]
	if q.spared || e.d.OnlyLast && e != last.engines[len(last.engines)-1] {
		return ""
	}
	return e.d.Fault
}

func (e *engine) observe(name string, value int) {
	e.histograms[name] = append(e.histograms[name], float64(value))
}

func (e *engine) step() {
	for _, id := range e.notices {
		delete(e.held, id)
	}
	e.counts["unsent"] += e.lateFailures
	e.notices, e.lateFailures = nil, 0
}

func (e *engine) release(id int) {
	// An old engine does not step while it is idle.
	e.notices = append(e.notices, id)
	if e.d.Version == 0 {
		e.step()
	}
}

func (e *engine) generate(q request) reply {
	e.step()
	a, external, seed := reply{status: http.StatusOK}, 0, q.Prompt
	switch {
	case q.tokens+q.MaxTokens > e.d.maxLen():
		return reply{status: http.StatusBadRequest}
	case q.offloaded:
		external = q.tokens
		e.counts["promised"] += float64(external)
		e.counts["offload"] += float64(external * bytesPerToken)
	case q.Params == nil:
	case q.Params.Hold && e.fault(q) != NoParams:
		e.d.serial++
		e.held[e.d.serial] = q.tokens
		a.params = &params{Fetch: true, Engine: e.id, Request: e.d.serial, Blocks: []int{e.d.serial}, TP: max(1, e.d.TP)}
		if e.d.OnHold != nil {
			e.d.OnHold()
		}
	case q.Params.Fetch && e.fault(q) != NoConnector:
		external, a.status = e.fetch(q)
		if a.status != http.StatusOK {
			return a
		}
		if e.fault(q) == Corrupt || q.Params.Blocks[0] != q.Params.Request {
			seed += "corrupt"
		}
	}

	computed := q.tokens - external
	if e.d.Version == 17 {
		computed = max(1, computed)
	}
	e.counts["prompt"] += float64(q.tokens)
	e.counts["external"] += float64(external)
	e.counts["computed"] += float64(computed)
	e.finish(q, computed)
	a.text = e.d.answer(seed, q.MaxTokens)
	return a
}

func (e *engine) finish(q request, computed int) {
	e.observe("request_prompt_tokens", q.tokens)
	e.observe("request_params_max_tokens", q.MaxTokens)
	e.observe("request_prefill_kv_computed_tokens", computed)
}

// fetch returns how many tokens count as external, and the request's status.
func (e *engine) fetch(q request) (external, status int) {
	var peer *engine
	for _, s := range e.d.prefills {
		for _, candidate := range s.engines {
			if candidate.id == q.Params.Engine {
				peer = candidate
			}
		}
	}
	mover, ranks, fault := e, max(1, e.d.TP), e.fault(q)
	e.d.fetches++
	if e.d.OnlyFetches != nil && !slices.Contains(e.d.OnlyFetches, e.d.fetches) {
		fault = ""
	}
	if e.d.Push {
		mover = peer
	}
	e.counts["promised"] += float64(q.tokens)
	switch fault {
	case TransferHangs:
		e.waiting++
		return 0, 0
	case HandshakeKills:
		e.dead = true
		return 0, http.StatusInternalServerError
	case SharedStore:
		peer.release(q.Params.Request)
		return q.tokens, http.StatusOK
	case TransferMasked:
		mover.counts["failed"] += float64(ranks)
		return q.tokens, http.StatusOK
	case TransferFails, LinkDown:
		mover.counts["failed"] += float64(ranks)
	case Handshake:
		if e.d.Version == 0 {
			e.counts["failed"] += float64(ranks)
		}
	default:
		for range ranks {
			mover.observe("nixl_bytes_transferred", q.tokens*bytesPerToken/ranks)
		}
		if fault != NotReleased {
			peer.release(q.Params.Request)
		}
		return q.tokens, http.StatusOK
	}

	if e.d.Recompute {
		return 0, http.StatusOK
	}
	e.counts["errors"]++
	e.finish(q, 0)
	// The API server then has decode tell prefill to release the blocks.
	switch {
	case e.d.Version != 0, fault == Handshake: // as on real vLLM, nothing counts that notice
	case fault == LinkDown:
		e.lateFailures++
	default:
		peer.release(q.Params.Request)
	}
	return 0, http.StatusInternalServerError
}

func (d *Deployment) answer(seed string, tokens int) string {
	if seed == "" {
		return ""
	}
	hash := fnv.New64()
	hash.Write([]byte(seed))
	source := rand.New(rand.NewPCG(hash.Sum64(), 0))
	d.answers++
	var text strings.Builder
	for i := range tokens {
		if d.Random || d.Noise > 0 && d.answers%d.Noise == 0 && i == 10+d.answers%7 {
			source = rand.New(rand.NewPCG(hash.Sum64(), uint64(d.answers)))
		}
		fmt.Fprintf(&text, " %x", source.Uint32())
	}
	return text.String()
}
