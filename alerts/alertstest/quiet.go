package alertstest

import (
	"slices"
	"time"
)

// quietScenarios page nobody.
var quietScenarios = []scenario{
	{
		name: "a healthy pool with cache hits, short prompts and cancellations", minutes: 22,
		fleet: func(float64) []Engine {
			p, d := pool(2, 3)
			each(p, func(e *Engine) { e.Requests, e.Expiring = 1.05*e.Requests, 0.05*e.Requests })
			Mesh(p, each(d, func(e *Engine) { e.Cached, e.FollowUps = 0.6, 2 }))
			return slices.Concat(p, d)
		},
	},
	{
		name: "a rollout with mixed hashes and loads of 20 minutes", minutes: 70, step: time.Minute,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 4)
			next := func(prefix, role string, count int, start float64) []Engine {
				if m < start {
					return nil
				}
				return each(Side(prefix, role, count, 0), func(e *Engine) { e.Hash, e.Version, e.Loading = "bbb", "0.31.0", m < start+20 })
			}
			// The new decodes are up ten minutes before any prefill that they can pair with.
			newD, newP := next("new-d", "decode", 4, 5), next("new-p", "prefill", 2, 15)
			if m < 35 {
				return slices.Concat(p, d, newP, each(newD, func(e *Engine) { e.Cold = true }))
			}
			share := min(1, (m-34)/20)
			for _, side := range [][2][]Engine{{p, newP}, {d, newD}} {
				each(side[1], func(e *Engine) { e.Requests = share * side[0][0].Requests })
				each(side[0], func(e *Engine) { e.Requests *= 1 - share })
			}
			if m >= 55 {
				p, d = nil, nil
			}
			return slices.Concat(p, d, newP, newD)
		},
	},
	{
		name: "a router pairs old with new for half a minute", minutes: 15, step: 15 * time.Second,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 4)
			if m >= 3 && m < 3.5 {
				each(d[:2], fails)
			}
			if m >= 3.25 && m < 8 {
				each(d[:2], finds(mismatched))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVHandshakeErrors", By: 8}},
	},
	{
		name: "a whole pool loads its model for 20 minutes, prefill last", minutes: 30,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 3)
			if m < 20 {
				each(d, loads)
			}
			if m < 24 {
				each(p, loads)
				each(d, idles, func(e *Engine) { e.Cold = true })
			}
			return slices.Concat(p, d)
		},
	},
	{
		name: "a scale-down, with transfers cut off as engines go", minutes: 22,
		fleet: func(m float64) []Engine {
			p, d := pool(4, 8)
			if m >= 4 {
				p, d = pool(1, 2)
			}
			if m == 4 {
				each(d, func(e *Engine) { e.Failing = 0.5 })
			}
			Mesh(p, d)
			return slices.Concat(p, d)
		},
	},
	{
		name: "an aggregated pool serves the same model", minutes: 22,
		fleet: func(float64) []Engine {
			p, d := pool(1, 2)
			return slices.Concat(p, d, each(Side("a", "aggregated", 4, 100), func(e *Engine) { e.Hash = "" }))
		},
		holds: []string{`pool:kvscope_transferred:ratio_rate2m == 1`, `pool:kvscope_computed_twice_tokens:rate2m < 1`},
	},
	{
		name: "an aggregated pool with idle kv_both connectors serves the same model", minutes: 20,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 2)
			if m >= 8 && m < 9.5 {
				d[0].Unscraped = true
			}
			beside := each(Side("a", "unknown", 4, 10), neverReceived)
			if m >= 2 {
				each(beside, goesWithout(m-2))
			}
			return slices.Concat(p, d, beside)
		},
		fires: []Firing{{Alert: "KVTransferMissing", After: 17, By: 18.5, Until: 20}},
	},
	{
		name: "one engine in twenty has each grave finding", minutes: 8,
		fleet: func(float64) []Engine {
			p, d := pool(20, 20)
			each(d[:1], idles, finds(hung))
			each(d[1:2], fails, finds("transfer_failed/peer_disconnected/critical"))
			each(p[:1], strands, finds(stranded))
			each(p[1:2], finds("transfer_stopped/params_not_issued/critical"))
			return slices.Concat(p, d)
		},
		fires: []Firing{
			{Alert: "KVEngineStalled", By: 3, Says: []string{"Affects 5% of the pool's decode engines.", "Seen on d0 (node-d0)."}},
			{Alert: "KVTransferMissing", By: 3}, {Alert: "KVBlocksStranded", By: 3},
			{Alert: "KVTransferErrors", By: 3, Says: []string{"Affects 5% of the pool's decode engines.", "Seen on d1 (node-d1).", "(peer_disconnected)"}},
		},
	},
	{
		name: "a dead listener that no peer has needed, and one late read", minutes: 10,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 1)
			each(p, finds("handshake_failed/side_channel_listener_died/critical"), finds(readLate))
			p[0].LateReads = flag(m == 1) / 30
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVHandshakeErrors", By: 3}, {Alert: "KVBlocksStranded", By: 3, Says: []string{"(read_after_expiry)"}}},
	},
	{
		name: "muted failures", minutes: 10,
		fleet: func(float64) []Engine {
			p, d := pool(1, 1)
			return slices.Concat(p, each(d, fails, finds("handshake_failed/undetermined/info")))
		},
	},
	{
		name: "lesser findings, and kvscope's own troubles", minutes: 8,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 4)
			each(d[:1], finds("misconfigured/ucx_excludes_rdma/warning"), finds("transport_degraded/own_pattern/warning"), finds("link_unhealthy/rdma_errors/warning"))
			d[1].Unscraped, d[2].Unreadable, d[3].Troubled = m >= 1, true, true
			return slices.Concat(p, d)
		},
		fires: []Firing{
			{Alert: "KVMisconfigured", After: 1, By: 3, Says: []string{"Next: Unset UCX_TLS"}},
			{Alert: "KVTransportDegraded", By: 3, Says: []string{"Cause: own_pattern."}}, {Alert: "KVLinkUnhealthy", By: 3},
			{Alert: "KVScopeDown", By: 4}, {Alert: "KVScopeEngineUnseen", By: 6}, {Alert: "KVScopeDiscoveryFailing", By: 6}, {Alert: "KVScopeConfigRejected", By: 6},
		},
	},
}
