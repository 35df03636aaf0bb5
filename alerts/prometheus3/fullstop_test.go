package prometheus3

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/simulate"
)

const (
	stoppedPage = "KVTransferStopped"
	allPools    = "(all)"
	// provingLosses is how many lost hand-overs must be enough.
	provingLosses = 10
	// patience ends the wait for a pool that hands over hardly anything.
	patience = time.Hour
	// The aim is that no stop is found late. These bound how far the rules fall short of it.
	lateOneIn    = 5
	longestDelay = time.Minute
)

var causeOf = map[simulate.Fault]string{simulate.ParamsNotIssued: "params_not_issued", simulate.ParamsNotForwarded: "params_not_forwarded"}

func TestFullStopsAreFoundMostlyOnTimeAndNeverAMinuteLate(t *testing.T) {
	var figures, judged, late tally
	playPools(t, cmp.Or(*faultyPools, 40), func(s *site) {
		stop := beginStop(s)
		stop.watch()
		if stop.proved.IsZero() {
			figures.add("lost in the pools too quiet to judge", float64(s.Harmed.Started))
			return
		}
		delay := stop.checkFound(&figures)
		for _, trait := range stop.traits() {
			judged.add(trait, 1)
			if delay > 0 {
				late.add(trait, delay.Seconds())
			}
		}
		if page := s.thePage(stop.began, stop.visibleCause()); page != nil {
			figures.add("seconds until the page", page.fired.Sub(stop.began).Seconds())
			figures.add("lost until the page", float64(stop.lostWhenPaged))
			stop.mend(&figures)
		}
	})
	if late.count(allPools)*lateOneIn > judged.count(allPools)+lateOneIn {
		t.Errorf("%d of %d stops were found late", late.count(allPools), judged.count(allPools))
	}
	for _, name := range figures.names() {
		t.Logf("%-38s %s", name, figures.summary(name))
	}
	for _, trait := range judged.names() {
		t.Logf("%-24s %3d of %3d late; by seconds: %s", trait, late.count(trait), judged.count(trait), late.summary(trait))
	}
}

// fullStop is a pool whose hand-overs are all lost. Its times are zero until they have come.
type fullStop struct {
	*site
	fault     simulate.Fault
	fromBirth bool
	// proved is when decode gave the last of the provingLosses its first token.
	began, proved, found         time.Time
	lostWhenFound, lostWhenPaged int
}

func beginStop(s *site) *fullStop {
	sc := s.anyPool()
	stop := &fullStop{site: s, fault: pick(s.dice, simulate.ParamsNotIssued, simulate.ParamsNotForwarded), fromBirth: s.chance(0.25)}
	if stop.fromBirth {
		sc.Age = 0
	}
	s.build(sc)
	if !stop.fromBirth {
		s.wait(s.seconds(120, 480))
	}
	s.note("%s begins", causeOf[stop.fault])
	s.SetFault(stop.fault, 1)
	stop.began = s.Now()
	return stop
}

func (f *fullStop) traits() []string {
	traits := append(f.scenario.traits(), allPools, causeOf[f.fault])
	if f.fromBirth {
		traits = append(traits, "from birth")
	}
	return traits
}

// cacheHitsHideIt is true where vLLM asks a cache before NIXL, so that its hits pass for arrivals. Such a stop need only page.
func (f *fullStop) cacheHitsHideIt() bool { return f.scenario.Deployment.OffloadFirst }

// visibleCause is empty where the page may come before its cause shows. Without a count of expiries, held blocks are only estimated.
func (f *fullStop) visibleCause() string {
	if f.cacheHitsHideIt() || f.scenario.Deployment.Release >= simulate.V014 {
		return ""
	}
	return causeOf[f.fault]
}

// watch goes on for long enough after the proof for a lease to run out, and a second page to come.
func (f *fullStop) watch() {
	afterProof := f.scenario.Deployment.EffectiveLease() + 7*time.Minute
	f.waitUntil(patience, func() bool {
		f.observe()
		return !f.proved.IsZero()
	})
	if !f.proved.IsZero() {
		f.waitUntil(afterProof, func() bool {
			f.observe()
			return false
		})
	}
}

func (f *fullStop) observe() {
	now, lost := f.Now(), f.Harmed.Started
	if f.proved.IsZero() && lost >= provingLosses {
		f.proved = now
		f.note("%d hand-overs are lost", lost)
	}
	if f.elapsed()%evaluationInterval != 0 {
		return
	}
	if f.found.IsZero() && slices.Contains(f.active, stoppedPage) {
		f.found, f.lostWhenFound = now, lost
		f.note("found, with %d lost", lost)
	}
	if pages := f.pages(); len(pages) > 0 && pages[0].fired.Equal(now) {
		f.lostWhenPaged = lost
	}
}

// due is the first evaluation at which Prometheus had, from every node, two scrapes of
// readings made after the stop and its last transfer, and a reading that covers the proof.
func (f *fullStop) due() time.Time {
	quiet := latest(f.began, f.LastTransfer())
	var complete time.Time
	for _, n := range f.nodes {
		firstQuiet := slices.IndexFunc(n.delivered, func(d delivery) bool { return d.read.After(quiet) })
		firstProof := slices.IndexFunc(n.delivered, func(d delivery) bool { return !d.read.Before(f.proved) })
		complete = latest(complete, n.delivered[max(firstQuiet+1, firstProof)].scraped)
	}
	return epoch.Add((complete.Sub(epoch) + evaluationInterval - 1).Truncate(evaluationInterval))
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// checkFound returns how late the stop was found. One that never was counts as late until now.
func (f *fullStop) checkFound(figures *tally) time.Duration {
	due := f.due()
	if f.found.IsZero() {
		if !f.cacheHitsHideIt() {
			f.errorf("never found; it was due at %s", due.Sub(epoch))
		}
		figures.add("lost in the stops never found", float64(f.Harmed.Started))
		return f.Now().Sub(due)
	}
	figures.add("seconds until found", f.found.Sub(f.began).Seconds())
	figures.add("lost until found", float64(f.lostWhenFound))
	delay := f.found.Sub(due)
	if delay > longestDelay && !f.cacheHitsHideIt() {
		f.errorf("found %s late; it was due at %s", delay, due.Sub(epoch))
	}
	return delay
}

// mend checks that the page resolves. Evidence clears a fault, so the time allowed counts from when there is some.
func (f *fullStop) mend(figures *tally) {
	f.note("mended")
	f.SetFault(simulate.None, 0)
	mended, before := f.Now(), f.pages()
	resolved := func() bool { return !slices.ContainsFunc(f.pages(), (*notification).firing) }
	if !f.waitForKV(patience, 2*provingLosses) {
		return
	}
	if !f.waitUntil(f.scenario.Deployment.EffectiveLease()+15*time.Minute, resolved) {
		// So many cancellations keep up prefill's finding of stranded blocks, which the stop made critical.
		if f.scenario.Workload.CancelShare < 0.25 {
			f.errorf("the page does not resolve")
		}
		return
	}
	figures.add("seconds until resolved", max(0, before[len(before)-1].resolved.Sub(mended).Seconds()))
	f.wait(2 * time.Minute)
	if len(f.pages()) > len(before) {
		f.errorf("another page came after the fault was mended")
	}
}
