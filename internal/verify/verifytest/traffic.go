package verifytest

import "slices"

// Traffic is what other clients send.
type Traffic string

// Kinds of traffic.
const (
	Routed  Traffic = "routed"  // through the router, so with its fault
	Spared  Traffic = "spared"  // healthy, whatever the fault
	Direct  Traffic = "direct"  // long prompts straight to decode
	Offload Traffic = "offload" // hits in decode's offload tier
	Waiting Traffic = "waiting" // long prompts that still wait for their KV
	Mimic   Traffic = "mimic"   // healthy, with verify's sizes and every max_tokens
	Poisson Traffic = "poisson" // as Config.Load says
)

// Load is requests of random sizes that come at random, and take their time on prefill and between the engines.
type Load struct {
	// Rate is how many come in a step, on average.
	Rate          float64
	LongestPrompt int
	// Faulty ones share the router's fault. The others are healthy.
	Faulty bool
	Seed   uint64
}

// flight is a request of the Load that decode has yet to serve.
type flight struct {
	request
	prefilled bool
}

// background serves other clients. It runs around each request and before each
// scrape, so no window is free of other traffic, and no test depends on timing.
func (d *Deployment) background() {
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
	case Poisson:
		d.stepLoad()
	case Routed, Spared:
		q.spared = d.Traffic == Spared
		d.route(q, n)
	}
}

func (d *Deployment) stepLoad() {
	prefill, decode := pick(d.prefills, 0), pick(d.decodes, 0)
	d.flights = slices.DeleteFunc(d.flights, func(f *flight) (ended bool) {
		switch {
		case d.random.IntN(2) == 0:
		case f.prefilled:
			decode.generate(f.request)
			return true
		default:
			prefill.running -= f.tokens
			f.request, f.prefilled = prefillFor(f.request, prefill, decode), true
		}
		return false
	})
	for at := d.random.ExpFloat64(); at < d.Load.Rate; at += d.random.ExpFloat64() {
		const shortest = 40
		q := request{tokens: shortest + d.random.IntN(d.Load.LongestPrompt-shortest), MaxTokens: 8, spared: !d.Load.Faulty}
		bypasses := decode.fault(q) == RouterBypasses
		if !bypasses {
			prefill.running += q.tokens
		}
		d.flights = append(d.flights, &flight{q, bypasses})
	}
}
