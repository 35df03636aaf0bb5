package alertstest

import (
	"slices"
	"time"
)

// afterStop has a pool of two decodes lose every hand-over from minute 2 to minute 6. Then it is as then makes a healthy pool.
func afterStop(then func(minute float64, p, d []Engine) []Engine) Fleet {
	return func(m float64) []Engine {
		p, d := pool(1, 2)
		if m >= 6 {
			return then(m, p, d)
		}
		if m >= 2 {
			each(d, goesWithout(m-2))
		}
		return slices.Concat(p, d)
	}
}

func succeeds(e *Engine) { e.Name = "new-" + e.Name }

// holdScenarios have a proved loss, whose page only the arrival of hand-overs may end.
var holdScenarios = []scenario{
	{
		name: "a proved page holds through idleness", minutes: 45,
		fleet: afterStop(func(m float64, p, d []Engine) []Engine {
			if m < 40 {
				return each(slices.Concat(p, d), idles)
			}
			return slices.Concat(p, d)
		}),
		fires: []Firing{{Alert: "KVTransferStopped", By: 3, Until: 39.5, Over: 41}},
	},
	{
		name: "a proved page holds while every kvscope comes back at another address", minutes: 22, step: 15 * time.Second,
		fleet: afterStop(func(m float64, p, d []Engine) []Engine {
			switch {
			case m < 7.5:
				return nil
			case m < 14:
				each(d, goesWithout(m-7.5))
			}
			return each(slices.Concat(p, d), moves)
		}),
		fires: []Firing{{Alert: "KVTransferStopped", By: 2.75, Until: 14, Over: 16.5}},
	},
	{
		name: "a proved page holds while the decodes' successors wait for nodes and load for 20 minutes", minutes: 38,
		fleet: afterStop(func(m float64, p, d []Engine) []Engine {
			each(d, succeeds)
			switch {
			case m < 12:
				return each(p, idles)
			case m < 32:
				each(p, idles)
				each(d, loads)
			}
			return slices.Concat(p, d)
		}),
		fires: []Firing{{Alert: "KVTransferStopped", By: 3, Until: 31.5, Over: 34}},
	},
	{
		name: "a proved page ends half an hour after its pool is removed", minutes: 40,
		fleet: afterStop(func(float64, []Engine, []Engine) []Engine {
			return []Engine{{Name: "a", Node: "node-d0", Pool: "other", Role: "aggregated"}}
		}),
		fires: []Firing{{Alert: "KVTransferStopped", By: 3, Until: 34, Over: 37}},
	},
	{
		name: "after a recovery, a new decode does not bring the page back", minutes: 20,
		fleet: afterStop(func(m float64, p, d []Engine) []Engine {
			if m >= 10 {
				d = append(d, Engine{Name: "cold", Role: "decode", Hash: "aaa", Cold: true, Loading: m < 15})
			}
			return slices.Concat(p, d)
		}),
		fires: []Firing{{Alert: "KVTransferStopped", By: 3, Over: 8.5}},
	},
	{
		name: "a proved page ends when the broken decode is removed", minutes: 14,
		fleet: func(m float64) []Engine {
			if m >= 8 {
				return slices.Concat(pool(1, 1))
			}
			p, d := pool(1, 2)
			each(d[1:], goesWithout(m))
			return slices.Concat(p, d)
		},
		fires: []Firing{{Alert: "KVTransferStopped", By: 3, Until: 8, Over: 13, Says: []string{"Seen on d1 (node-d1)."}}},
	},
}
