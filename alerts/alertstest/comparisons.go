package alertstest

import (
	"slices"
	"time"
)

// withPeer changes every decode's flow with the first prefill.
func withPeer(change func(*Flow)) Fleet {
	return func(float64) []Engine {
		p, d := pool(12, 4)
		Mesh(p, d)
		return slices.Concat(p, each(d, func(e *Engine) { change(&e.Flows[0]) }))
	}
}

// aging has a pool of which the first decodes restart at minute 135, under their old names, and are then changed.
func aging(name string, restarted int, change func(*Engine), fires ...Firing) scenario {
	return scenario{name: name, minutes: 165, step: time.Minute, fires: fires, fleet: func(m float64) []Engine {
		p, d := pool(1, 4)
		if m >= 135 {
			each(d[:restarted], func(e *Engine) { e.Started = 135 * 60 }, change)
		}
		return slices.Concat(p, d)
	}}
}

// comparisonScenarios set engines against their peers, siblings and predecessors.
var comparisonScenarios = []scenario{
	{
		name: "hashes have no match, before any traffic", minutes: 5,
		fleet: func(float64) []Engine {
			p, d := pool(1, 2)
			each(d[:1], func(e *Engine) { e.Hash = "bbb" })
			return each(slices.Concat(p, d), idles)
		},
		fires: []Firing{{Alert: "KVPeersIncompatible", By: 3, Says: []string{"Seen on d0 (compat_hash bbb)."}}},
	},
	{
		name: "versions differ where no hash can be read", minutes: 5,
		fleet: func(float64) []Engine {
			p, d := pool(1, 1)
			p[0].Hash, p[0].Version = "", "0.29.0"
			return each(slices.Concat(p, d), idles)
		},
		fires: []Firing{{Alert: "KVPeersIncompatible", By: 3, Says: []string{"d0 (version 0.30.0) p0 (version 0.29.0)"}}},
	},
	{
		name: "one prefill is slow for all its peers", minutes: 20, step: time.Minute,
		fleet: withPeer(func(f *Flow) { f.Speed = 0.1 }),
		fires: []Firing{{Alert: "KVPeerSlow", After: 14, By: 19, Says: []string{"Seen on p0."}}},
	},
	{
		name: "one prefill gets the small prompts", minutes: 20, step: time.Minute,
		fleet: withPeer(func(f *Flow) { f.Speed, f.Size = 0.1, 0.05 }),
	},
	{
		name: "one prefill fails for all its peers", minutes: 20, step: time.Minute,
		fleet: withPeer(func(f *Flow) { f.Transfers, f.Failed = 0, f.Transfers }),
		fires: []Firing{{Alert: "KVPeerFailing", By: 19, Says: []string{"Seen on p0."}}},
	},
	{
		name: "only the logs show the failing peer, which no kvscope watches", minutes: 20, step: time.Minute,
		fleet: func(float64) []Engine {
			p, d := pool(2, 4)
			return slices.Concat(p, each(d, func(e *Engine) { e.Flows = []Flow{{Peer: "other", Logged: 0.1}} }))
		},
		fires: []Firing{{Alert: "KVPeerFailing", By: 19, Says: []string{"Seen on id-other."}}},
	},
	{
		name: "single pairs are slow or fail", minutes: 20, step: time.Minute,
		fleet: func(float64) []Engine {
			p, d := pool(4, 4)
			Mesh(p, d)
			d[0].Flows[0].Speed = 0.1
			each(d[:2], func(e *Engine) { e.Flows[1].Transfers, e.Flows[1].Failed = 0, 0.1 })
			return slices.Concat(p, d)
		},
	},
	{
		name: "a node is slow for a prefill and a decode", minutes: 20, step: time.Minute,
		fleet: func(float64) []Engine {
			p, d := pool(4, 4)
			Mesh(p, d)
			p[0].Node, d[0].Node, d[0].Speed = "bad", "bad", 0.1
			return slices.Concat(p, each(d, func(e *Engine) { e.Flows[0].Speed = 0.1 }))
		},
		fires: []Firing{{Alert: "KVNodeDegraded", By: 19, Says: []string{"Seen on d0 (slow) p0 (slow)."}}},
	},
	aging("a new engine is slower than its siblings", 1, func(e *Engine) { e.Speed = 0.1 },
		Firing{Alert: "KVNewEngineWorse", After: 149, By: 162, Says: []string{"d0 (speed 0.1 times theirs)"}}),
	aging("a new engine is slower, on a node whose clock was set back", 1, func(e *Engine) { e.Speed, e.Started = 0.1, -hour },
		Firing{Alert: "KVNewEngineWorse", After: 149, By: 162}),
	aging("a rollout inflates the descriptors", 4, func(e *Engine) { e.Descriptors = 4 },
		Firing{Alert: "KVRolloutWorse", By: 162, Says: []string{"descriptors_per_token is 4"}}),
	aging("a canary of a new make transfers less", 1, func(e *Engine) { e.FollowUps, e.BlockSize = 50, "32" },
		Firing{Alert: "KVRolloutWorse", By: 162, Says: []string{"transferred_share is 0.5 times what it was.", "Seen on d0."}}),
	aging("new engines are slower only because their transfers are smaller", 2, func(e *Engine) { e.Speed, e.Size = 0.2, 0.1 }),
	{
		name: "a rollout of prefill slows the old decodes", minutes: 165, step: time.Minute,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 2)
			if m >= 135 {
				p[0].Name = "successor"
				each(d, func(e *Engine) { e.Speed = 0.2 })
			}
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVRolloutWorse", By: 162, Says: []string{"speed is 0.2 times", "Seen on successor."}}},
	},
}
