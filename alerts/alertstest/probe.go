package alertstest

import (
	"cmp"
	"fmt"

	"github.com/kvscope/kvscope/internal/model"
)

// canary is a sidecar beside the engine, which has ended a round every half minute.
func (e Engine) canary(p page) {
	target := fmt.Sprintf(`job="canary",instance="pod-%s",check="nixl",target=%q`, e.Name, cmp.Or(e.ProbeTarget, "p0:10944"))
	p.gauge("kvscope_probe_success{"+target+"}", flag(e.Probed == model.ProbeOK))
	p.gauge(fmt.Sprintf("kvscope_probe_outcome{%s,outcome=%q}", target, e.Probed), 1)
	for _, outcome := range []model.ProbeOutcome{model.ProbeHung, model.ProbeUnreachable, model.ProbeCorrupt} {
		p.counter(fmt.Sprintf("kvscope_probe_failures_total{%s,outcome=%q}", target, outcome), flag(e.Probed == outcome)/30)
	}
}

// probing is a healthy pool whose two decodes have canaries, which fail when they are told.
func probing(outcome model.ProbeOutcome, when func(minute float64) bool) Fleet {
	return func(m float64) []Engine {
		p, d := pool(1, 2)
		return append(p, each(d, func(e *Engine) {
			e.Probed = model.ProbeOK
			if when(m) {
				e.Probed = outcome
			}
		})...)
	}
}

// probingItself has the first decode's canary hang, and the second's see wrong bytes from the tenth minute.
func probingItself(target string) scenario {
	return scenario{
		name: "two canaries fail against " + target, minutes: 18,
		fleet: func(m float64) []Engine {
			p, d := pool(1, 2)
			each(d, func(e *Engine) { e.Probed, e.ProbeTarget = model.ProbeHung, target })
			d[1].Probed = model.ProbeOK
			if m >= 10 {
				d[1].Probed = model.ProbeCorrupt
			}
			return append(p, d...)
		},
		fires: []Firing{{Alert: "KVProbeFailing", By: 12, Says: []string{"pod-d0 (hung)"}, Others: 1}},
		holds: []string{`ALERTS{alertname="KVProbeFailing", alertstate="firing", instance="pod-d1"}`},
	}
}

var probeScenarios = []scenario{
	probingItself("self"), probingItself("[::1]:5600"),
	{
		name: "two canaries hang against one peer, and recover", minutes: 32,
		fleet: probing(model.ProbeHung, func(m float64) bool { return m >= 10 && m < 21 }),
		fires: []Firing{{Alert: "KVProbeFailing", After: 16, By: 19, Until: 21, Over: 31, Says: []string{"(hung)", "Next: In the handshake"}}},
	},
	{
		name: "a canary fails every other round", minutes: 12,
		fleet: probing(model.ProbeHung, func(m float64) bool { return int(2*m)%2 == 0 }),
		fires: []Firing{{Alert: "KVProbeFailing", By: 7, Until: 12}},
	},
	{
		name: "a canary sees wrong bytes once", minutes: 20,
		fleet: probing(model.ProbeCorrupt, func(m float64) bool { return m == 5 }),
		fires: []Firing{{Alert: "KVProbeFailing", After: 9, By: 11, Until: 20, Says: []string{"(corrupt)", "out of service"}}},
	},
	{
		name: "a canary starts before its peer, which later restarts", minutes: 25,
		fleet: probing(model.ProbeUnreachable, func(m float64) bool { return m < 1 || m >= 14 && m < 16 }),
	},
}
