package prometheus3

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/simulate"
)

const (
	// peakFactor is how many times its usual rate a pool may get.
	peakFactor = 5
	// longestSkip bounds, in seconds, a phase in which long prompts skip prefill. Five minutes
	// of that pages by design, and a router that goes by load needs time to fill decode again.
	longestSkip = 200
)

// phases look like faults and are none. Each begins with the usual workload, and may change it.
var phases = []func(*site){
	usualTraffic, usualTraffic, idleness, anotherRate, anotherRate, shortPromptsOnly, longQueue, slowReads,
	routerSpills, directBatch, engineRestarts, kvscopeRestarts, kvscopeIsDown, newDecodeWarmsUp,
}

// A few of the pools drawn cannot be told from broken ones, such as one whose clients cancel 30% of the requests
// beside a decode that Prometheus does not know of. So this bounds the false pages, and holds on any seeds.
func TestHealthyPoolsSeldomPage(t *testing.T) {
	var alerted, paged tally
	playPools(t, *healthyHours, func(s *site) {
		s.healthyHour()
		if pages := s.pages(); len(pages) > 0 {
			paged.add(allPools, float64(s.seed))
			t.Logf("seed %d: false page %s:\n%s\nscenario: %s\nstory: %s", s.seed, pages[0], pages[0].firstDescription, s.scenario, strings.Join(s.story, "; "))
		}
		counted := map[string]bool{}
		for _, n := range s.heard {
			if !counted[n.name()] {
				counted[n.name()] = true
				alerted.add(n.name(), float64(s.seed))
			}
		}
	})
	if most := 1 + *healthyHours/25; paged.count(allPools) > most {
		t.Errorf("%d pools paged, and at most %d may", paged.count(allPools), most)
	}
	for _, name := range alerted.names() {
		seeds := slices.Sorted(slices.Values(alerted.values[name]))
		t.Logf("%-28s %d of %d pools, such as the seeds %.0f", name, len(seeds), *healthyHours, seeds[:min(8, len(seeds))])
	}
}

// Each of these seeds draws a healthy pool that comes close to a page.
var hardSeeds = []uint64{
	// A decode of undeclared role gets as many one-token health checks as real prompts.
	20092,
	// Prometheus starts beside a prefill that already holds many blocks, and does not know of one decode.
	20233,
	// A node restarts beside a decode that is only warming up, and knows nothing of the one that gets the hand-overs.
	20073,
	// A router that goes by load uses prefill for only a few seconds: in the middle, at the start, and as kvscope returns.
	20122, 30167, 30060,
	// Clients cancel 30% of the requests beside long prompts that skip prefill, and vLLM counts no expiries.
	40169,
	// Decode's kvscope is down from the start, so its first window has only a part of the arrivals.
	40177,
	// Prometheus does not know of a decode. In the first, held blocks are overestimated; in the second, kvscope is down for long.
	40209, 30035,
	// So few prompts are long enough for prefill that five minutes pass without one.
	29,
	// Batches of direct calls come before a spell of short prompts.
	20236,
}

func TestHardHealthyPoolsDoNotPage(t *testing.T) {
	playSeeds(t, hardSeeds, func(s *site) {
		s.healthyHour()
		s.wantNoPage()
	})
}

func (s *site) healthyHour() {
	sc := s.anyPool()
	if s.chance(0.2) {
		sc.ScrapeInterval *= 2
	}
	unwatched := s.chance(0.15)
	if unwatched {
		sc.Workload.PrefillFromLoad = 0
	}
	s.build(sc)
	if len(s.nodes) > 1 && unwatched {
		n := pick(s.dice, s.nodes...)
		n.unlisted = true
		s.note("Prometheus does not know of %s", n.instance)
		// Offers that go to an unknown decode, beside as many long prompts that skip prefill, are a loss
		// in every series there is. Only a history without those prompts tells them apart.
		s.wait(10 * time.Minute)
	}
	for s.elapsed() < time.Hour && !s.paged() {
		s.Workload = sc.Workload
		pick(s.dice, phases...)(s)
	}
}

func (s *site) waitAPhase() { s.wait(s.seconds(20, 600)) }

// endSkipping returns to the usual workload until KV has arrived, so that two phases cannot add up to a bypass.
func (s *site) endSkipping() {
	s.Workload = s.scenario.Workload
	s.note("usual traffic")
	s.waitForKV(15*time.Minute, 2)
}

func usualTraffic(s *site) {
	s.note("usual traffic")
	s.waitAPhase()
}

func idleness(s *site) {
	s.note("idle")
	s.Workload.Rate = 0
	s.waitAPhase()
}

func anotherRate(s *site) {
	usual := s.Workload.Rate
	s.Workload.Rate = min(fastestRate, max(slowestRate, usual*s.between(0.02, peakFactor)))
	s.note("%.2f requests a second", s.Workload.Rate)
	if s.Workload.PrefillFromLoad == 0 || s.Workload.Rate >= usual {
		s.waitAPhase()
		return
	}
	s.wait(s.seconds(20, longestSkip))
	s.endSkipping()
}

func shortPromptsOnly(s *site) {
	if s.Workload.SkipBelow > 0 {
		s.note("short prompts only")
		s.Workload.ShortShare = 1
		s.waitAPhase()
	}
}

func longQueue(s *site) {
	s.Workload.Queue = s.seconds(5, 60)
	s.note("a queue of up to %s", s.Workload.Queue)
	s.waitAPhase()
}

// slowReads are like a first handshake.
func slowReads(s *site) {
	s.Workload.ReadDelay = s.seconds(1, 10)
	s.note("reads take %s", s.Workload.ReadDelay)
	s.wait(s.seconds(5, 30))
}

func routerSpills(s *site) {
	s.Workload.DirectShare = pick(s.dice, 0.35, 1)
	s.note("the router spills %.0f%%", 100*s.Workload.DirectShare)
	s.wait(s.seconds(20, longestSkip))
	s.endSkipping()
}

func directBatch(s *site) {
	if s.chance(0.5) {
		idleness(s)
	}
	s.callDirectly(pick(s.dice, s.Decodes...))
	s.endSkipping()
}

func (s *site) callDirectly(decode *simulate.Engine) {
	count, tokens, over := int(s.between(10, 300)), int(s.between(1000, 16_000)), s.seconds(2, 120)
	s.note("%d prompts of %d tokens go straight to %s over %s", count, tokens, decode.Name, over)
	s.CallDirectly(decode, count, tokens, over)
	s.wait(over)
}

// engineRestarts drains the engine first. Clients wait for a side's only engine.
func engineRestarts(s *site) {
	place := pick(s.dice, pick(s.dice, s.nodes...).seats...)
	old, side := place.engine, s.Decodes
	if slices.Contains(s.Prefills, old) {
		side = s.Prefills
	}
	if len(side) == 1 {
		s.Workload.Rate = 0
	}
	s.note("%s is drained", old.Name)
	old.Drain()
	s.waitUntil(10*time.Minute, old.Idle)
	place.away = true
	s.note("it stops")
	s.wait(s.seconds(5, 400))
	place.engine, place.away = s.Restart(old), false
	s.note("it is back")
}

func kvscopeRestarts(s *site) {
	s.restartKvscopes(s.seconds(1, 30), s.nodes...)
	usualTraffic(s)
}

func kvscopeIsDown(s *site) { s.restartKvscopes(s.seconds(20, 600), pick(s.dice, s.nodes...)) }

func newDecodeWarmsUp(s *site) {
	if len(s.Decodes) > s.scenario.Decodes {
		return
	}
	decode := s.addDecode().engine
	decode.Drain()
	s.callDirectly(decode)
	s.wait(s.seconds(5, 300))
	decode.Resume()
	s.endSkipping()
}
