package alertstest

import (
	"slices"
	"time"
)

// pairedPool is one whose router sends each request to both sides at once. A few requests are always under way.
func pairedPool(prefills, decodes int) (p, d []Engine) {
	p, d = pool(prefills, decodes)
	pair := func(e *Engine) { e.Paired, e.Waiting = true, 2 }
	return each(p, pair), each(d, pair)
}

// stalls delivers nothing, and has requests pile up for so many minutes.
func stalls(minutes float64) func(*Engine) {
	return func(e *Engine) {
		e.Requests, e.Waiting = 0, 100*minutes
		if minutes >= 0.5 {
			e.Findings = append(e.Findings, "transfer_failed/transfer_hung/critical")
		}
	}
}

func drains(e *Engine) { e.Requests, e.Waiting = 0, 0 }

// legStory has a pool of one prefill and one decode change from its first minute on.
func legStory(name string, change func(minutes float64, p, d []Engine), fires ...Firing) scenario {
	return scenario{name: name, minutes: 4, fires: fires, fleet: func(m float64) []Engine {
		p, d := pairedPool(1, 1)
		if m >= 1 {
			change(m-1, p, d)
		}
		return slices.Concat(p, d)
	}}
}

func pagesWith(cause string) []Firing {
	return []Firing{{Alert: "KVTransferFailing", After: 1.5, By: 3, Until: 4, Says: []string{"(" + cause + ")"}}}
}

const listenerDied = "handshake_failed/side_channel_listener_died/critical"

// afterStall has the router lose prefill's legs from minute 1 to minute 4. Then the pool is as then makes a healthy one.
func afterStall(name string, page Firing, then func(minutes float64, p, d []Engine)) scenario {
	page.Alert, page.By = "KVTransferFailing", 3
	return scenario{name: name, minutes: 11, step: 15 * time.Second, fires: []Firing{page}, fleet: func(m float64) []Engine {
		p, d := pairedPool(1, 1)
		if m >= 4 {
			then(m-4, p, d)
		} else if m >= 1 {
			each(p, drains)
			each(d, stalls(m-1))
		}
		return slices.Concat(p, d)
	}}
}

var legScenarios = []scenario{
	legStory("the router loses prefill's legs", func(m float64, p, d []Engine) {
		each(p, drains)
		each(d, stalls(m))
	}, pagesWith("prefill_leg_lost")...),
	legStory("the router loses decode's legs", func(m float64, p, d []Engine) {
		each(p, stalls(m))
		each(d, drains)
	}, pagesWith("decode_leg_lost")...),
	legStory("lost legs fill decode's cache, so that prefill waits with the few that it gets", func(m float64, p, d []Engine) {
		each(p, stalls(m))[0].Waiting /= 10
		each(d, stalls(m))
	}, pagesWith("prefill_leg_lost")...),
	legStory("both sides wait, so no leg is lost", func(m float64, p, d []Engine) {
		each(p, stalls(m))
		each(d, stalls(m))
	}, pagesWith("transfer_hung")...),
	legStory("decode does not hear of what prefill finishes, so no leg is lost", func(m float64, _, d []Engine) {
		each(d, stalls(m), func(e *Engine) { e.Waiting = 20 * 60 * m })
	}, pagesWith("transfer_hung")...),
	{
		name: "a node blames the router for legs that wait on another node's prefill", minutes: 4,
		fleet: func(m float64) []Engine {
			p, d := pairedPool(2, 1)
			if m >= 1 {
				each(p[1:], stalls(m-1))
				each(d, finds("transfer_failed/prefill_leg_lost/critical"))[0].Waiting = p[1].Waiting
				d[0].Requests, d[0].Cold = d[0].Requests/2, true
			}
			return slices.Concat(p, d)
		},
		fires: pagesWith("transfer_hung"),
	},
	{
		name: "a node blames the router beside a prefill that has lately failed", minutes: 6,
		fleet: func(m float64) []Engine {
			p, d := pairedPool(1, 1)
			if m >= 2 {
				each(p, drains)
				each(d, idles, finds("transfer_failed/prefill_leg_lost/critical"))[0].Waiting = 100 * (m - 2)
			} else if m >= 1 {
				each(p, finds("transfer_failed/undetermined/warning"))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferFailing", By: 5, Says: []string{"(transfer_hung)"}}},
	},
	{
		name: "the router loses prefill's legs, and then decode's", minutes: 14,
		fleet: func(m float64) []Engine {
			p, d := pairedPool(1, 1)
			switch {
			case m >= 5:
				each(p, stalls(min(5, m-3)))
				each(d, drains, finds("transfer_failed/transfer_hung/critical"))
			case m >= 3:
				each(p, stalls(m-3))
				each(d, loads, finds("transfer_failed/transfer_hung/critical"))
			case m >= 1:
				each(p, drains)
				each(d, stalls(m-1))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferFailing", By: 13, Says: []string{"(decode_leg_lost)"}}},
	},
	{
		name: "a dead listener pages at once, and until a minute after its restart", minutes: 12, step: 15 * time.Second,
		fleet: func(m float64) []Engine {
			p, d := pairedPool(1, 1)
			switch {
			case m < 1:
			case m < 5:
				each(p, stalls(m-1), finds(listenerDied))
				each(d, stalls(m-1))
			case m < 6:
				each(p, loads)
				each(d, stalls(m-1))
			case m < 6.5: // what decode has waited for was lost in the restart
				each(d, stalls(5))[0].Requests = 20
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{
			{
				Alert: "KVHandshakeFailing", After: 1, By: 1.25, Until: 6.5, Over: 7.25,
				Says: []string{"(side_channel_listener_died)", "Next: Restart this engine"}, Omits: []string{"LLM"},
			},
			{Alert: "KVTransferErrors"},
		},
		holds: []string{`absent_over_time(pool:kvscope_lost_leg:info{cause="prefill_leg_lost"}[12m])`},
	},
	{
		name: "one dead listener among twenty is a ticket", minutes: 4,
		fleet: func(float64) []Engine {
			p, d := pairedPool(20, 4)
			each(p[:1], finds(listenerDied))
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVHandshakeErrors", By: 3}},
	},
	afterStall("a stall's page ends while its backlog times out", Firing{Until: 4, Over: 5.25}, func(m float64, _, d []Engine) {
		if m < 3 {
			d[0].Requests, d[0].Failing, d[0].Waiting = 22, 2.0/22, 360-120*m
			each(d, finds("transfer_failed/transfer_hung/info"))
		}
	}),
	afterStall("a trickle does not end a stall's page", Firing{Until: 8.5, Over: 9.5}, func(_ float64, p, d []Engine) {
		p[0].Requests, d[0].Requests = 0.1, 0.1
	}),
	afterStall("half of the hand-overs do not end a stall's page, though kvscope restarts", Firing{Until: 11}, func(m float64, p, d []Engine) {
		p[0].Requests, d[0].Requests, d[0].Waiting, d[0].Unscraped = 10, 10, 300+600*m, m < 0.5
		if m >= 2 {
			each(d, finds("transfer_failed/transfer_hung/critical"))
		}
	}),
	{
		name: "an alert has only the steps for its own server and transport", minutes: 3,
		fleet: func(float64) []Engine {
			p, d := pairedPool(1, 1)
			each(p, finds("misconfigured/invalid_transfer_params/warning"))
			return slices.Concat(p, d, []Engine{
				{Name: "nixl", Role: "decode", Findings: []string{"handshake_failed/side_channel_timeout/warning"}},
				{Name: "mooncake", Role: "decode", Transport: "mooncake", Findings: []string{"transfer_failed/undetermined/warning"}},
			})
		},
		fires: []Firing{
			{Alert: "KVMisconfigured", By: 3, Says: []string{"Next: Send requests through the router"}, Omits: []string{"kv_transfer_params", "vLLM"}},
			{Alert: "KVHandshakeErrors", By: 3, Says: []string{"VLLM_NIXL_SIDE_CHANNEL"}, Omits: []string{"MOONCAKE", "bootstrap"}},
			{Alert: "KVTransferErrors", By: 3, Says: []string{"Next: Give both engines' logs"}, Omits: []string{"NIXL", "banned"}},
		},
	},
	legStory("a ban explains the failures on both sides", func(_ float64, p, d []Engine) {
		each(p, fails, finds("transfer_failed/peer_banned/critical"))
		each(d, fails, finds("transfer_failed/undetermined/critical"))
	}, pagesWith("peer_banned")...),
	legStory("prefill waits for a decode that is full and at work", func(m float64, p, d []Engine) {
		each(p, stalls(m))
		each(d, func(e *Engine) { e.Requests, e.Waiting, e.Busy = 0, 100*m, true })
	}),
	legStory("a failure that both sides count is one", func(_ float64, p, d []Engine) {
		fewFail := func(e *Engine) { e.Failing = 0.07 }
		each(p, fewFail, finds("transfer_failed/undetermined/warning"))
		each(d, fewFail, finds("transfer_failed/undetermined/warning"))
	}, Firing{Alert: "KVTransferErrors"}),
}
