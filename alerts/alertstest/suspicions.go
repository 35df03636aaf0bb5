package alertstest

import "slices"

// bypassed is a pool whose router has sent every prompt straight to decode for so many minutes.
func bypassed(minutes float64) (p, d []Engine) {
	p, d = pool(2, 2)
	if minutes >= 0 {
		each(p, idles)
		each(d, goesWithout(minutes))
	}
	return p, d
}

// suspicionScenarios have decodes that go without KV, where the ledger proves no loss.
var suspicionScenarios = []scenario{
	{
		name: "a bypass pages after five minutes, until KV arrives", minutes: 14,
		fleet: func(m float64) []Engine {
			if m >= 11 {
				return slices.Concat(pool(2, 2))
			}
			return slices.Concat(bypassed(m - 2))
		},
		fires: []Firing{{Alert: "KVTransferStopped", After: 7, By: 7.5, Until: 10.5, Over: 11.5, Says: []string{"(prefill_bypassed)"}}},
	},
	{
		name: "a bypass of four minutes is not heard of", minutes: 20,
		fleet: func(m float64) []Engine {
			if m >= 6 {
				return slices.Concat(pool(2, 2))
			}
			return slices.Concat(bypassed(m - 2))
		},
	},
	{
		name: "a suspicion's page ends when it lapses, though no KV has arrived", minutes: 18,
		fleet: func(m float64) []Engine {
			p, d := bypassed(m - 2)
			if m >= 10 {
				each(d, idles, func(e *Engine) { e.Findings = nil })
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 7.5, Over: 15.5}},
	},
	{
		name: "a suspicion's page holds while a restarted kvscope counts its five minutes again", minutes: 20,
		fleet: func(m float64) []Engine {
			switch p, d := bypassed(m - 2); {
			case m < 9:
				return slices.Concat(p, d)
			case m < 10:
				return p
			}
			p, d := bypassed(m - 10)
			return slices.Concat(p, each(d, moves))
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 7.5, Until: 20}},
	},
	{
		name: "a decode that the router spares prefill is a ticket after a quarter of an hour", minutes: 20,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 2)
			if m >= 2 {
				p[0].Requests /= 2
				each(d[:1], goesWithout(m-2))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferMissing", After: 17, By: 18.5, Says: []string{"Seen on d0 (node-d0).", "(prefill_bypassed)"}}},
	},
	{
		name: "KV that arrives in another pool excuses no bypass", minutes: 8,
		fleet: func(m float64) []Engine {
			other := each(slices.Concat(pool(1, 1)), func(e *Engine) { e.Name, e.Pool = "llama-"+e.Name, "llama" })
			return append(slices.Concat(bypassed(m-1)), other...)
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 6.5}},
	},
	{
		name: "a prefill out of sight is not taken for a bypass", minutes: 9,
		fleet: func(m float64) []Engine {
			p, d := bypassed(m - 2)
			p[1].Unscraped = m >= 1
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", After: 7, By: 7.5, Says: []string{"Cause: not known"}}, {Alert: "KVScopeDown"}},
		holds: []string{"absent(pool:kvscope_ledger_cause:info)", `absent(pool:kvscope_handovers:rate2m{state="lost"})`},
	},
}
