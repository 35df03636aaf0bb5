package alertstest

import "slices"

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

var legScenarios = []scenario{
	legStory("the router loses prefill's legs", func(m float64, p, d []Engine) {
		each(p, drains)
		each(d, stalls(m))
	}, pagesWith("prefill_leg_lost")...),
	legStory("the router loses decode's legs", func(m float64, p, d []Engine) {
		each(p, stalls(m))
		each(d, drains)
	}, pagesWith("decode_leg_lost")...),
	legStory("both sides wait, so no leg is lost", func(m float64, p, d []Engine) {
		each(p, stalls(m))
		each(d, stalls(m))
	}, pagesWith("transfer_hung")...),
	legStory("both sides wait for a dead listener", func(m float64, p, d []Engine) {
		each(p, stalls(m), finds("handshake_failed/side_channel_listener_died/critical"))
		each(d, stalls(m))
	}, append(pagesWith("side_channel_listener_died"), Firing{Alert: "KVHandshakeErrors"})...),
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
