package alertstest

import "slices"

func ledgerNames(cause string) []string {
	return []string{`pool:kvscope_ledger_cause:info{cause="` + cause + `"}`, `pool:kvscope_leading_cause:info{cause="` + cause + `"}`}
}

// ledgerScenarios have prefill and decode on different nodes, so that no finding knows its cause.
var ledgerScenarios = []scenario{
	{
		name: "kv_both engines that never transferred", minutes: 5,
		fleet: func(m float64) []Engine {
			d := each(Side("d", "unknown", 1, 20), neverReceived)
			if m >= 0.5 {
				each(d, finds(maybeStopped))
			}
			return slices.Concat(Side("p", "prefill", 1, 20), d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 1.5, Says: []string{"100% of the KV that decode needs is computed twice.", "(params_not_issued)"}}},
		holds: append(ledgerNames("params_not_issued"), "abs(pool:kvscope_computed_twice_tokens:rate2m - 20000) < 1"),
	},
	{
		name: "a third of the decodes are new and have never transferred", minutes: 6,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 6)
			if m >= 1 {
				each(d[:2], neverReceived, finds(maybeStopped), func(e *Engine) { e.Role = "unknown" })
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 6}, {Alert: "KVTransferMissing"}},
	},
	{
		name: "a busy prefill issues nothing, behind cache and offload hits", minutes: 14,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 2)
			each(p, func(e *Engine) { e.CacheUsage, e.Expiring = 0.1, 0.5 })
			each(d, func(e *Engine) { e.Cached = 0.9 })
			if m >= 2 {
				each(d, func(e *Engine) { e.Masked, e.Computed = 0.5, 0.5 }, finds("transfer_stopped/prefill_bypassed/critical"))
			}
			return slices.Concat(p, d)
		},
		// Until the longest lease is over it may still be either of the other two.
		fires: []Firing{{Alert: "KVTransferStopped", By: 3, Says: []string{"Cause: not known"}}},
		holds: append(ledgerNames("params_not_issued"), "pool:kvscope_received_tokens:rate2m == 0",
			"abs(pool:kvscope_cached_tokens:rate2m - 19000) < 1", "abs(pool:kvscope_computed_twice_tokens:rate2m - 1000) < 1"),
	},
	{
		name: "the router forwards nothing", minutes: 14,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 2)
			if m >= 2 {
				each(d, computes, finds(stopped))
				each(p, strands, finds(stranded))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 2.5, Says: []string{"(params_not_forwarded)"}}, {Alert: "KVBlocksStranded"}},
		holds: ledgerNames("params_not_forwarded"),
	},
	{
		name: "the router bypasses prefill", minutes: 5,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 2)
			if m >= 2 {
				each(d, computes, finds(stopped))
				each(p, idles)
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 3, Says: []string{"(prefill_bypassed)"}}},
		holds: append(ledgerNames("prefill_bypassed"), "pool:kvscope_computed_twice_tokens:rate2m == 0"),
	},
	{
		name: "a prefill out of sight is not taken for a bypass", minutes: 7,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 2)
			p[0].Requests, p[1].Requests, p[1].Unscraped = 0, 20, m >= 1
			if m >= 2 {
				each(d, computes, finds(stopped))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 6, Says: []string{"Cause: not known"}}, {Alert: "KVScopeDown"}},
		holds: []string{"absent(pool:kvscope_ledger_cause:info)"},
	},
	{
		name: "a share is lost, and the decodes notice", minutes: 20,
		fleet: func(float64) []Engine {
			p, d := pool(1, 2)
			return slices.Concat(p, each(d, func(e *Engine) { e.Computed = 0.4 }, finds("transfer_partial/undetermined/warning")))
		},
		fires: []Firing{{Alert: "KVTransferPartial", By: 3, Says: []string{"(params_not_issued)"}}},
	},
	{
		name: "a share has always been lost", minutes: 18,
		fleet: func(float64) []Engine {
			p, d := pool(1, 2)
			return slices.Concat(p, each(d, func(e *Engine) { e.Computed = 0.4 }))
		},
		fires: []Firing{{Alert: "KVComputedTwice", After: 14, By: 17, Says: []string{"(params_not_issued)"}}},
		holds: []string{"abs(pool:kvscope_computed_twice:ratio_rate2m - 0.4) < 0.001", "abs(pool:kvscope_transferred:ratio_rate2m - 0.6) < 0.001"},
	},
}
