package alertstest

import (
	"slices"
	"time"
)

// incidentScenarios are one page each.
var incidentScenarios = []scenario{
	{
		name: "a fault in 100 decodes", minutes: 6,
		fleet: func(m float64) []Engine {
			p, d := pool(4, 100)
			if m >= 2 {
				each(d, goesWithout(m-2))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", After: 1.5, By: 3, Says: []string{"Affects 100% of the pool's decode engines.", ", of 100."}}},
	},
	{
		name: "failed handshakes, with all their symptoms", minutes: 24,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 4)
			if m >= 2 && m < 10 {
				each(d, fails, finds(mismatched), finds("transfer_failed/undetermined/critical"))
			}
			// The symptom outlasts the cause, and the page's own hold.
			if m >= 2 && m < 17 {
				each(p, strands, finds(stranded))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{
			{Alert: "KVHandshakeFailing", After: 2.5, By: 3.5, Until: 17, Over: 23, Says: []string{"of the pool's transfers fail.", "(compat_hash_mismatch)"}},
			{Alert: "KVTransferErrors"},
			// The ticket's own cause would send the on-call to the router.
			{Alert: "KVBlocksStranded", By: 5, Says: []string{"part of the incident that pages. Cause: compat_hash_mismatch (handshake_failed)."}, Omits: []string{"never_claimed"}},
		},
	},
	{
		name: "the symptom pages before its cause is found", minutes: 14,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 4)
			if m >= 1 {
				each(p, strands, finds(stranded))
			}
			if m >= 6 {
				each(d, fails, finds("handshake_failed/side_channel_timeout/critical"))
				each(p[:1], finds("handshake_failed/side_channel_listener_died/critical"))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{
			{Alert: "KVCacheStranded", After: 3.5, By: 7, Until: 14, Says: []string{"(side_channel_listener_died)"}},
			{Alert: "KVBlocksStranded", Over: 10}, {Alert: "KVHandshakeErrors"},
		},
	},
	{
		name: "every broken decode is replaced, and its successor breaks in another way", minutes: 75, step: time.Minute,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 4)
			switch next := Side("new-d", "decode", 4, 20); {
			case m < 2:
			case m < 8:
				each(d, fails, finds(mismatched))
			case m < 10:
				p, d = each(p, idles), nil
			case m < 30:
				p, d = each(p, idles), each(next, loads)
			case m < 65:
				d = each(next, neverReceived, goesWithout(m-30))
			default:
				d = next
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVHandshakeFailing", By: 4, Until: 65, Over: 74}, {Alert: "KVTransferMissing"}},
	},
	{
		name: "every pod of a stopped pool is replaced, twice", minutes: 62, step: time.Minute,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 4)
			generation, age := "", m
			if m >= 32 {
				generation, age = "third-", m-32
			} else if m >= 6 {
				generation, age = "second-", m-6
			}
			switch {
			case generation != "" && age < 20:
				each(p, loads)
				each(d, loads)
			case m >= 2 && m < 32:
				each(d, goesWithout(1), func(e *Engine) { e.Cold = generation != "" })
			}
			return each(slices.Concat(p, d), func(e *Engine) { e.Name = generation + e.Name })
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 3, Until: 51, Over: 58}},
	},
	{
		name: "a stranded prefill is replaced, and strands again", minutes: 45,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 2)
			if m >= 7 {
				p[0].Name, p[0].Loading = "successor", m < 27
			}
			if p[0].Loading {
				p[1].Requests *= 2
			}
			if m >= 1 && m < 7 || m >= 30 && m < 36 {
				each(p[:1], strands, finds(stranded))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVCacheStranded", By: 4.5, Until: 36, Over: 43, Says: []string{"Affects 50% of the pool's prefill engines."}}, {Alert: "KVBlocksStranded"}},
	},
	{
		name: "one prefill shows by itself that it issues nothing, through a restart of kvscope", minutes: 14, step: 15 * time.Second,
		fleet: func(m float64) []Engine {
			p, d := pool(4, 8)
			if m >= 2 && m < 10 {
				each(d, recomputes(0.25))
				p[0].Unscraped = m >= 4 && m < 5.5
				if m < 4 || m >= 6 {
					each(p[:1], finds("transfer_stopped/params_not_issued/critical"))
				}
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{
			{Alert: "KVTransferStopped", By: 2.5, Until: 10, Over: 11.25, Says: []string{"Affects 25% of the pool's prefill engines.", "Seen on p0 (node-p0).", "(params_not_issued)", "ssh -NL 10942:localhost:10942 node-p0"}},
			{Alert: "KVTransferPartial"},
		},
	},
	{
		name: "a prefill that issues nothing is replaced by another", minutes: 36, step: time.Minute,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 2)
			if m >= 5 {
				p[0].Name, p[0].Loading = "successor", m < 25
			}
			if p[0].Loading {
				p[1].Requests *= 2
			}
			if m >= 1 && m < 5 || m >= 27 {
				each(p[:1], finds("transfer_stopped/params_not_issued/critical"))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 2, Until: 36}},
	},
	{
		name: "a quarter of all transfers fail, which is critical on no engine", minutes: 10,
		fleet: func(m float64) []Engine {
			p, d := pool(4, 4)
			if m >= 2 {
				each(d, func(e *Engine) { e.Failing = 0.25 }, finds("transfer_failed/rdma_completion_error/warning"))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferFailing", After: 2.5, By: 4, Until: 10, Says: []string{"25% of the pool's transfers fail."}}},
	},
	{
		name: "a handshake fails for one pair of four, and the page names the peer", minutes: 8, step: 15 * time.Second,
		fleet: func(m float64) []Engine {
			p, d := Side("p", "prefill", 2, 1), Side("d", "decode", 2, 1)
			if m > 3 {
				d[0].Failing, d[0].Flows = 0.5, []Flow{{Peer: "p1", Logged: 0.25}}
				each(d[:1], finds("handshake_failed/side_channel_timeout/warning"))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVHandshakeFailing", After: 3.5, By: 5, Until: 8, Says: []string{"Seen on d0 (node-d0).", "The peer: p1 (node-p1).", "(side_channel_timeout)"}}},
	},
	{
		name: "one decode of two hangs, and strands its share on prefill", minutes: 20,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 2)
			if m >= 2 && m < 10 {
				each(d[:1], idles)
				each(p, strands)[0].Expiring /= 2
			}
			if m >= 3 && m < 10 {
				each(d[:1], finds(hung))
			}
			return each(slices.Concat(p, d), inKubernetes)
		},
		fires: []Firing{
			{Alert: "KVEngineHung", After: 2.5, By: 3.5, Until: 10, Over: 19, Says: []string{"Affects 50% of the pool's decode engines.", "Seen on d0 (node-d0).", "py-spy", "--field-selector spec.nodeName=node-d0 -o name) 10942:10942\n"}, Omits: []string{"pod-on-"}},
			{Alert: "KVBlocksStranded", By: 8, Says: []string{"(engine_hung)"}, Omits: []string{"never_claimed"}},
		},
	},
	{
		name: "a decode without a connector loses half, and no ticket blames the router", minutes: 8,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 2)
			each(d[:1], neverReceived, goesWithout(m), finds("misconfigured/connector_missing/warning"))
			p[0].Expiring, p[0].Held = 10, 300
			return slices.Concat(p, d)
		},
		fires: []Firing{
			{Alert: "KVTransferStopped", By: 6, Says: []string{"(connector_missing)"}}, {Alert: "KVMisconfigured"},
		},
	},
	{
		name: "a loss beside failed handshakes has a ticket with the page's cause", minutes: 8,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 8)
			if m >= 1 {
				each(d[:1], fails, finds(mismatched))
				each(d[1:], recomputes(0.35))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{
			{Alert: "KVHandshakeFailing", By: 2.5},
			{Alert: "KVTransferPartial", By: 7, Says: []string{"Cause: compat_hash_mismatch"}, Omits: []string{"params_not_issued"}},
		},
	},
	{
		name: "a burst of reads after expiry, on one prefill of twenty", minutes: 26,
		fleet: func(m float64) []Engine {
			p, d := pool(20, 1)
			if m >= 2 {
				each(p[:1], finds(readLate))[0].LateReads = flag(m == 2) * 8 / 30
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVAnswersSuspect", By: 4, Over: 24, Says: []string{"About 8 answers", "Treat the answers"}}, {Alert: "KVBlocksStranded", After: 20}},
	},
	{
		name: "a decode without a connector", minutes: 8,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 1)
			if m >= 1 {
				each(d, neverReceived, goesWithout(m-1), finds("misconfigured/connector_missing/warning"))
				each(p, strands, finds(stranded))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 2, Says: []string{"(connector_missing)"}}, {Alert: "KVMisconfigured"}, {Alert: "KVBlocksStranded"}},
	},
}
