package alertstest

import (
	"slices"
	"time"
)

const hour = 3600

// stalling has a kvscope that judges nothing from minute 6 to minute 16, on a node whose clock is wrong.
func stalling(name string, skew float64) scenario {
	return scenario{
		name: name, minutes: 18, fires: []Firing{{Alert: "KVScopeDown", After: 12, By: 14, Until: 15.5, Over: 17}},
		fleet: func(m float64) []Engine {
			p, d := pool(1, 1)
			d[0].Skew = skew
			if m >= 6 && m < 16 {
				d[0].StalledAt = 6
			}
			return slices.Concat(p, d)
		},
	}
}

// clockScenarios have nodes whose clocks differ from Prometheus's.
var clockScenarios = []scenario{
	{
		name: "clocks are wrong, and are set forwards and back", minutes: 20,
		fleet: func(m float64) []Engine {
			p, d := pool(2, 3)
			p[0].Skew, p[1].Skew = -hour, hour
			if m >= 8 {
				d[0].Skew, d[1].Skew, d[2].Skew = -hour, hour, -5*60
			}
			return slices.Concat(p, d)
		},
	},
	{
		name: "a kvscope that is seldom scraped has not stalled", minutes: 40, step: 4 * time.Minute,
		fleet: func(float64) []Engine { return slices.Concat(pool(1, 1)) },
	},
	stalling("kvscope stalls on a node whose clock is ahead", hour),
	stalling("kvscope stalls on a node whose clock is behind", -hour),
}
