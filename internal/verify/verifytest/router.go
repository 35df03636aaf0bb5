package verifytest

import "net/http"

func (d *Deployment) serveRouter(w http.ResponseWriter, r *http.Request) {
	if d.Strict && r.Method == http.MethodGet {
		http.NotFound(w, r)
		return
	}
	d.handle(w, r, func(q request) reply {
		switch {
		case d.Strict && q.Salt != "":
			return reply{status: http.StatusBadRequest}
		case d.Fault == RouterDown:
			return reply{status: http.StatusBadGateway}
		}
		d.routed++
		return d.route(q, d.routed)
	})
}

func pick(servers []*server, turn int) *engine {
	s := servers[turn%len(servers)]
	return s.engines[turn/len(servers)%len(s.engines)]
}

func (d *Deployment) route(q request, turn int) reply {
	if d.Sticky {
		turn = 0
	}
	prefill, decode := pick(d.prefills, turn), pick(d.decodes, turn)
	if decode.fault(q) != RouterBypasses && q.tokens >= 256 {
		q = prefillFor(q, prefill, decode)
	}
	return decode.generate(q)
}

// prefillFor has prefill compute the prompt, and returns the request that the router then sends to decode.
func prefillFor(q request, prefill, decode *engine) request {
	first, fault := q, decode.fault(q)
	first.MaxTokens, first.Params = 1, &params{Hold: fault != RouterNoFlag}
	q.Params = prefill.generate(first).params
	switch {
	case fault == RouterDrops, fault == RouterDropsChat && q.chat:
		q.Params = nil
	case fault == RouterMangles:
		q.Params.Blocks = []int{0}
	}
	return q
}
