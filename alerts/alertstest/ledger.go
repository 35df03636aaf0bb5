package alertstest

import (
	"fmt"
	"slices"
	"time"
)

func ledgerNames(cause string) []string {
	return []string{`pool:kvscope_ledger_cause:info{cause="` + cause + `"}`, `pool:kvscope_leading_cause:info{cause="` + cause + `"}`}
}

// near is a query that holds if another's value is within a thousandth of want.
func near(query string, want float64) string {
	return fmt.Sprintf("abs(%s - %v) <= %v", query, want, want/1000+1e-6)
}

// losing has two decodes compute a share of the hand-overs again, from the second minute until another.
func losing(share, until float64) Fleet {
	return func(m float64) []Engine {
		p, d := pool(1, 2)
		if m >= 2 && m < until {
			each(d, recomputes(share))
		}
		return slices.Concat(p, d)
	}
}

// ledgerScenarios have prefill and decode on different nodes, so that only the sums can prove a loss and name its cause.
var ledgerScenarios = []scenario{
	{
		name: "kv_both engines that never transferred", minutes: 5,
		fleet: func(m float64) []Engine {
			return slices.Concat(Side("p", "prefill", 1, 20), each(Side("d", "unknown", 1, 20), neverReceived, goesWithout(m)))
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 1.5, Says: []string{"100% of the hand-overs of the last 2 minutes were lost.", "(params_not_issued)"}}},
		holds: append(ledgerNames("params_not_issued"),
			near("pool:kvscope_computed_twice_tokens:rate2m", 20000), near("pool:kvscope_wasted_prefill_seconds:rate2m", 20*prefillSeconds)),
	},
	{
		name: "the router forwards nothing", minutes: 14,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 2)
			if m >= 2 {
				each(d, goesWithout(m-2))
				each(p, strands, finds(stranded))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{
			{Alert: "KVTransferStopped", By: 3, Until: 14, Says: []string{"(params_not_forwarded)"}},
			{Alert: "KVBlocksStranded", By: 6, Says: []string{"Cause: params_not_forwarded (transfer_stopped)."}, Omits: []string{"never_claimed"}},
		},
		holds: ledgerNames("params_not_forwarded"),
	},
	{
		name: "a loss of half pages, and leaves no ticket behind", minutes: 24, fleet: losing(0.5, 8),
		fires: []Firing{{Alert: "KVTransferStopped", By: 4.5, Until: 8, Over: 11, Says: []string{"50% of the hand-overs", "(params_not_issued)"}}},
	},
	{
		name: "a loss fills prefill's cache, and the other requests then wait on decode", minutes: 10, step: 15 * time.Second,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 1)
			if m >= 6 {
				p[0].Requests, d[0].Requests, d[0].Computed, d[0].Queued = 0, 12, 1, 8*60*(m-6)
			} else if m >= 2 {
				d[0].Computed = 0.6
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 4.5, Until: 10}},
	},
	{
		name: "a loss of a fifth is a ticket until it is mended", minutes: 20, fleet: losing(0.2, 10),
		fires: []Firing{{Alert: "KVTransferPartial", After: 4, By: 6.5, Until: 10, Over: 18, Says: []string{"20% of the hand-overs", "(params_not_issued)"}}},
	},
	{
		name: "one decode of three has never received, and the ticket names it alone", minutes: 10,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 3)
			each(d[:1], neverReceived, goesWithout(m))
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferPartial", By: 5, Until: 10, Says: []string{"Seen on d0 (node-d0)."}}},
	},
	{
		name: "half of the hand-overs are stranded, and nobody computes them", minutes: 18,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 2)
			if m >= 2 && m < 8 {
				p[0].Expiring, p[0].Held = 10, 300
				each(d, func(e *Engine) { e.Requests /= 2 })
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVCacheStranded", By: 4.5, Until: 8, Over: 17, Says: []string{"Seen on p0 (node-p0).", "(never_claimed)"}}},
	},
	{
		name: "the cache hits of follow-ups hide none of the wasted tokens", minutes: 8,
		fleet: func(float64) []Engine {
			p, d := pool(1, 2)
			return slices.Concat(p, each(d, recomputes(0.25), func(e *Engine) { e.Cached, e.FollowUps = 0.6, 30 }))
		},
		fires: []Firing{{Alert: "KVTransferPartial", By: 5}},
		holds: []string{
			near("pool:kvscope_prefilled_tokens:rate2m", 20000), near("pool:kvscope_wasted_tokens:rate2m", 5000),
			near("pool:kvscope_received_tokens:rate2m", 6000), near("pool:kvscope_cached_tokens:rate2m", 9000),
			near(`pool:kvscope_handovers:rate2m{state="offered"}`, 20), near(`pool:kvscope_handovers:rate2m{state="lost"}`, 5),
		},
	},
	{
		name: "half of the decodes are unwatched", minutes: 20,
		fleet: func(float64) []Engine {
			p, d := pool(1, 2)
			return slices.Concat(p, d[:1])
		},
		fires: []Firing{{Alert: "KVScopeLedgerOpen", After: 14.5, By: 17, Until: 20, Says: []string{"partly blind"}}},
	},
	{
		name: "a decode that cannot be counted is no loss beside long prompts", minutes: 10,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 2)
			d[1].Requests, d[1].Computed = 2*d[1].Requests, 0.5 // as many direct calls as hand-overs
			d[0].Uncounted = m >= 2
			return slices.Concat(p, d)
		},
		holds: []string{`absent(pool:kvscope_handovers:rate2m{state="lost"})`},
	},
	{
		name: "half of the prefills are unwatched", minutes: 20,
		fleet: func(float64) []Engine {
			p, d := pool(2, 1)
			return slices.Concat(p[:1], d)
		},
		fires: []Firing{{Alert: "KVScopeLedgerOpen", After: 14.5, By: 17, Until: 20}},
	},
	{
		name: "all decodes are unwatched, so no loss is told", minutes: 20,
		fleet: func(float64) []Engine { return Side("p", "prefill", 2, 20) },
		fires: []Firing{{Alert: "KVScopeLedgerOpen", After: 14.5, By: 17}},
		holds: []string{`absent(pool:kvscope_handovers:rate2m{state="lost"})`, "absent(pool:kvscope_wasted_tokens:rate2m)"},
	},
	{
		name: "a watched decode computes long prompts, where too much is lost anyway for a proof", minutes: 20,
		fleet: func(float64) []Engine {
			p, d := pool(1, 2)
			return slices.Concat(p, each(d[:1], recomputes(0.3)))
		},
		fires: []Firing{{Alert: "KVComputedTwice", After: 14.5, By: 17, Says: []string{"proves nothing"}}, {Alert: "KVScopeLedgerOpen"}},
	},
}
