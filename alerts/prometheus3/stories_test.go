package prometheus3

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/simulate"
)

// storyLength is how long a pool is watched after its event.
const storyLength = 10 * time.Minute

// Which hand-overs a partial fault hits is chance, so its first minutes may lose much less than its share.
// One such pool in unluckyOneIn may take up to unluckyDelay longer than the aim.
const (
	unluckyOneIn = 10
	unluckyDelay = 2 * time.Minute
)

// story is an event in a pool with one hand-over a second, and what the on-call should hear of it.
type story struct {
	name string
	// prepare may change the plain pair in which the story plays.
	prepare   func(*scenario)
	fromBirth bool
	event     func(*site)

	// pageWithin is zero where nothing may page. The page must name cause, if that is set.
	pageWithin time.Duration
	cause      string
	// byChance is set where the fault hits only some hand-overs.
	byChance bool
	// ticket must be heard, if it is set.
	ticket string
	// quietFor is how long after the last transfer no alert may fire; silent forbids them all.
	quietFor time.Duration
	silent   bool
}

func loses(fault simulate.Fault, share float64) func(*site) {
	return func(s *site) { s.SetFault(fault, share) }
}

func stories() []story {
	var all []story
	for _, fault := range []simulate.Fault{simulate.ParamsNotIssued, simulate.ParamsNotForwarded} {
		cause := causeOf[fault]
		all = append(all,
			story{name: "full stop, " + cause, event: loses(fault, 1), pageWithin: 90 * time.Second, cause: cause},
			story{name: "one host name, " + cause, prepare: func(sc *scenario) { sc.OneHostName = true }, event: loses(fault, 1), pageWithin: 90 * time.Second, cause: cause},
			story{name: "half lost, " + cause, event: loses(fault, 0.5), pageWithin: 3 * time.Minute, byChance: true, cause: cause},
			story{name: "half lost from birth, " + cause, fromBirth: true, event: loses(fault, 0.5), pageWithin: 3 * time.Minute, byChance: true, cause: cause},
			story{name: "four in five lost from birth, " + cause, fromBirth: true, event: loses(fault, 0.8), pageWithin: 3 * time.Minute, byChance: true, cause: cause},
			story{name: "a quarter lost, " + cause, event: loses(fault, 0.25), ticket: "KVTransferPartial"},
			story{name: "kvscopes restart, " + cause, event: restartDuringLoss(fault), pageWithin: 3 * time.Minute, byChance: true, cause: cause},
		)
	}
	bypass := story{name: "bypass", event: loses(simulate.PrefillBypassed, 1), quietFor: 5 * time.Minute, pageWithin: 7 * time.Minute, cause: "prefill_bypassed"}
	chatBypass := bypass
	chatBypass.name, chatBypass.prepare = "bypass in chat", chatBehindThreshold
	return append(all, bypass, chatBypass,
		story{name: "bypass after a light loss", event: bypassAfterLightLoss, pageWithin: 20 * time.Minute},
		story{name: "prefill's scrapes fail now and then", event: missedScrapesDuringLoss, pageWithin: 3 * time.Minute, byChance: true, cause: "params_not_forwarded"},
		story{name: "half stranded", event: loses(simulate.RequestDropped, 0.5), pageWithin: 3 * time.Minute, byChance: true},
		story{name: "half stranded from birth", fromBirth: true, event: loses(simulate.RequestDropped, 0.5), pageWithin: 3 * time.Minute, byChance: true},
		story{name: "decode hangs", event: func(s *site) { s.Decodes[0].Hang() }, pageWithin: 4 * time.Minute},
		story{name: "prefill hangs", event: func(s *site) { s.Prefills[0].Hang() }, pageWithin: 4 * time.Minute},
		story{name: "very long prompt", event: func(s *site) { s.SendVeryLong(s.Prefills[0], s.Decodes[0], 100_000, s.seconds(60, 120)) }},
		story{
			name: "one pair of four fails", prepare: func(sc *scenario) { sc.Prefills, sc.Decodes = 2, 2 },
			event: func(s *site) { s.SetFaultOn(simulate.TransferFails, 1, s.Prefills[1].Name, s.Decodes[0].Name) }, pageWithin: 2 * time.Minute,
		},
		story{
			name: "all fail beside cancellations", prepare: func(sc *scenario) { sc.Deployment.Recompute, sc.Workload.CancelShare = true, 0.1 },
			event: loses(simulate.TransferFails, 1), pageWithin: 2 * time.Minute, cause: "transfer_failed",
		},
		story{name: "new decode behind a high threshold", prepare: highThreshold, event: func(s *site) { s.addDecode() }, silent: true},
		story{name: "new pool behind a high threshold", prepare: highThreshold, fromBirth: true, event: func(*site) {}, silent: true},
	)
}

func bypassAfterLightLoss(s *site) {
	s.SetFault(simulate.ParamsNotIssued, 0.2)
	s.wait(12 * time.Minute)
	s.SetFault(simulate.PrefillBypassed, 1)
}

func restartDuringLoss(fault simulate.Fault) func(*site) {
	return func(s *site) {
		s.SetFault(fault, 0.5)
		s.wait(4 * time.Minute)
		s.restartKvscopes(20*time.Second, s.nodes...)
	}
}

func missedScrapesDuringLoss(s *site) {
	s.SetFault(simulate.ParamsNotForwarded, 0.6)
	s.wait(5 * time.Minute)
	prefill := s.nodes[0].seats[0]
	for range 8 {
		prefill.away = true
		s.wait(25 * time.Second)
		prefill.away = false
		s.wait(s.seconds(60, 90))
	}
}

// About half of these turns have more uncached tokens than the threshold.
func chatBehindThreshold(sc *scenario) {
	load := &sc.Workload
	load.Rate, load.Chat, load.MedianTokens, load.SkipBelow, load.SkipByUncached, load.HangUpShare = 2, true, 512, 512, true, 0.05
}

// About one in twenty-five of these prompts is over the threshold.
func highThreshold(sc *scenario) {
	sc.Workload.Rate, sc.Workload.MedianTokens, sc.Workload.SkipBelow = 2, 500, 2048
}

// plainPair has its engines on nodes of their own, and differs by seed only in how they run and are seen.
func (d dice) plainPair() scenario {
	return scenario{
		Deployment: simulate.Deployment{Ranks: pick(d, 1, 2, 8), Push: d.chance(0.2), Recompute: d.chance(0.5)},
		Workload:   simulate.Workload{Rate: 1, MedianTokens: 1500, Spread: 0.8, ComputeSpeed: 20_000, Generation: 5 * time.Second},
		Prefills:   1, Decodes: 1, Age: pick(d, 0, 10*time.Minute), Nodes: 2,
		Arguments: d.chance(0.5), RolesDeclared: d.chance(0.7), ScrapeInterval: evaluationInterval,
	}
}

func TestStories(t *testing.T) {
	for _, story := range stories() {
		t.Run(story.name, func(t *testing.T) {
			var seconds tally
			const late = "a page that missed the aim"
			pools := cmp.Or(*faultyPools, 4)
			playPools(t, pools, func(s *site) {
				began := story.play(s)
				if n := story.check(s, began); n != nil {
					took := n.fired.Sub(began)
					seconds.add(n.name(), took.Seconds())
					if story.pageWithin > 0 && took > story.pageWithin {
						seconds.add(late, took.Seconds())
					}
				}
			})
			if seconds.count(late) > 1+pools/unluckyOneIn {
				t.Errorf("%d of %d pages took over %s", seconds.count(late), pools, story.pageWithin)
			}
			for _, name := range seconds.names() {
				t.Logf("%s: seconds until %s: %s", story.name, name, seconds.summary(name))
			}
		})
	}
}

func (st story) play(s *site) (began time.Time) {
	sc := s.plainPair()
	if st.prepare != nil {
		st.prepare(&sc)
	}
	if st.fromBirth {
		sc.Age = 0
	}
	s.build(sc)
	if !st.fromBirth {
		s.wait(s.seconds(90, 300))
	}
	s.note("%s", st.name)
	began = s.Now()
	st.event(s)
	s.wait(storyLength)
	if st.ticket != "" {
		// A lighter loss takes more hand-overs to prove.
		s.wait(storyLength)
	}
	return began
}

// check returns the notification that the story is about, if it came.
func (st story) check(s *site, began time.Time) *notification {
	if len(s.heard) > 0 {
		first := s.heard[0]
		if st.silent || st.quietFor > 0 && first.fired.Sub(s.LastTransfer()) < st.quietFor {
			s.errorf("%s should not have fired:\n%s", first, first.firstDescription)
		}
	}
	if st.pageWithin > 0 {
		page := s.thePage(began, st.cause)
		longest := st.pageWithin
		if st.byChance {
			longest += unluckyDelay
		}
		if st.byChance && st.fromBirth {
			longest += unluckyDelay // a new pool's first losses may be cancellations, and are allowed for as such
		}
		if page != nil && page.fired.Sub(began) > longest {
			s.errorf("the page took %s, and may take %s", page.fired.Sub(began), longest)
		}
		return page
	}
	s.wantNoPage()
	if st.ticket == "" {
		return nil
	}
	i := slices.IndexFunc(s.heard, func(n *notification) bool { return n.name() == st.ticket })
	if i < 0 {
		s.errorf("%s did not fire", st.ticket)
		return nil
	}
	return s.heard[i]
}
