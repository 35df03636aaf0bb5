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
	fault := decode.fault(q)
	if fault == RouterBypasses || q.tokens < 256 {
		return decode.generate(q)
	}
	first := q
	first.MaxTokens, first.Params = 1, &params{Hold: fault != RouterNoFlag}
	q.Params = prefill.generate(first).params
	switch {
	case fault == RouterDrops, fault == RouterDropsChat && q.chat:
		q.Params = nil
	case fault == RouterMangles:
		q.Params.Blocks = []int{0}
	}
	return decode.generate(q)
}

// background serves another client. It runs around each request and before each
// scrape, so no window is free of other traffic, and no test depends on timing.
func (d *Deployment) background() {
	if d.Traffic == "" {
		return
	}
	d.others++
	n := d.others
	q := request{tokens: 100 + n*373%850, MaxTokens: 256}
	switch d.Traffic {
	case Direct:
		q.tokens += 600
		pick(d.decodes, n).generate(q)
	case Offload:
		q.offloaded = true
		pick(d.decodes, n).generate(q)
	case Waiting:
		decode := pick(d.decodes, n)
		decode.counts["promised"] += 1000
		decode.waiting++
	case Mimic:
		q.spared, q.tokens, q.MaxTokens = true, 1200+n%500, []int{2, 5, 10, 20, 50}[n%5]
		d.route(q, n)
	default:
		q.spared = d.Traffic == Spared
		d.route(q, n)
	}
}
