package alertstest

import "slices"

const crashed = "transfer_failed/connector_crashed/warning"

// strandedBeside has a prefill strand its blocks from the first minute on, beside a decode that changes then.
func strandedBeside(name, prefills string, change func(minutes float64, decode *Engine), fires ...Firing) scenario {
	return scenario{name: name, minutes: 12, fires: fires, fleet: func(m float64) []Engine {
		p, d := pool(1, 1)
		if m >= 1 {
			each(p, strands, finds(prefills))
			change(m-1, &d[0])
		}
		return slices.Concat(p, d)
	}}
}

// diesOf has an engine go. Its node keeps the findings for 5 minutes.
func diesOf(findings ...string) func(float64, *Engine) {
	return func(minutes float64, e *Engine) {
		if e.Gone = true; minutes < 5 {
			e.Findings = findings
		}
	}
}

// strandedSays checks the page when the decode's node has forgotten it.
func strandedSays(parts ...string) Firing {
	return Firing{Alert: "KVCacheStranded", By: 11, Says: parts}
}

func blockedSenders(cause string) scenario {
	return scenario{name: "prefill knows why its decodes wait: " + cause, minutes: 4, fires: pagesWith(cause), fleet: func(m float64) []Engine {
		p, d := pool(1, 3)
		if m >= 1 {
			each(p, idles, finds("transfer_failed/"+cause+"/warning"))
			each(d, idles, finds("transfer_failed/transfer_hung/critical"))
		}
		return slices.Concat(p, d)
	}}
}

// fillSlowly has prefills warn of stranded blocks from the second minute, and run out of cache in the ninth.
func fillSlowly(m float64, prefills []Engine) {
	if m >= 9 {
		each(prefills, strands, finds(stranded))
	} else if m >= 2 {
		each(prefills, finds("blocks_stranded/never_claimed/warning"))
	}
}

// rootScenarios page for what one side suffers, and must name what the other side knows.
var rootScenarios = []scenario{
	blockedSenders("senders_blocked"),
	blockedSenders("prefill_leg_lost"),
	strandedBeside("a decode crashes and is gone", stranded, diesOf(crashed), strandedSays("(connector_crashed)", "Seen on d0 (node-d0).", "for node-d0:")),
	{
		name: "the cache fills long after a decode has crashed", minutes: 14,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 1)
			if m >= 0.5 {
				diesOf(crashed)(m-0.5, &d[0])
			}
			fillSlowly(m, p)
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVCacheStranded", After: 8, By: 14, Says: []string{"(connector_crashed)"}}, {Alert: "KVBlocksStranded"}},
	},
	{
		name: "the cache fills long after a crashed decode was replaced under another name", minutes: 14,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 3)
			if m >= 1 {
				diesOf(crashed)(m-1, &d[0])
			}
			if m < 3 {
				d = d[:2]
			}
			fillSlowly(m, p)
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVCacheStranded", After: 8, By: 14, Says: []string{"(never_claimed)"}}, {Alert: "KVBlocksStranded"}},
	},
	{
		name: "one of two prefills has blocked senders", minutes: 12,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 2)
			if m >= 3 {
				each(p[:1], strands, finds("transfer_failed/senders_blocked/warning"), finds("blocks_stranded/undetermined/critical"))
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{strandedSays("(senders_blocked)"), {Alert: "KVTransferErrors"}, {Alert: "KVBlocksStranded"}},
	},
	{
		name: "a paired decode dies of a mismatch", minutes: 5,
		fleet: func(m float64) []Engine {
			p, d := pairedPool(1, 1)
			if m >= 1 {
				each(p, stalls(m-1))
				diesOf("handshake_failed/topology_mismatch/warning")(m-1, &d[0])
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferFailing", By: 4, Says: []string{"(topology_mismatch)", "--page-size"}}},
	},
	{
		name: "decode's legs are lost after one decode has left with a passing failure", minutes: 8,
		fleet: func(m float64) []Engine {
			p, d := pairedPool(1, 3)
			if m >= 1 {
				diesOf("transfer_failed/peer_disconnected/warning")(m-1, &d[0])
			}
			if m >= 4 {
				each(p, stalls(m-4))
				each(d[1:], drains)
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferFailing", By: 6, Says: []string{"(decode_leg_lost)"}}},
	},
	strandedBeside("a decode dies of a handshake", stranded, diesOf(crashed, mismatched), strandedSays("(compat_hash_mismatch)")),
	strandedBeside("a decode's successor cannot start", stranded, diesOf("misconfigured/memlock_too_low/warning"), strandedSays("memlock_too_low")),
	strandedBeside("a decode crashes and loads again", stranded, func(_ float64, e *Engine) { e.Loading, e.Findings = true, []string{crashed} },
		strandedSays("(connector_crashed)"), Firing{Alert: "KVTransferErrors"}),
	strandedBeside("a decode with a harmless setting is taken away", stranded, diesOf("misconfigured/side_channel_loopback/warning"), strandedSays("(never_claimed)")),
	strandedBeside("prefill has its own reason to strand", "blocks_stranded/expiry_blocked/critical", diesOf(crashed), strandedSays("(expiry_blocked)")),
	strandedBeside("blocks go on stranding after a decode has got over its crash", stranded, func(m float64, e *Engine) {
		if m < 1.5 {
			diesOf(crashed)(m, e)
		}
	}, strandedSays("(never_claimed)")),
}
