package detect_test

import (
	"slices"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

// An engine in trouble is slow to answer, so its sources fail most when they are needed.

// outage spoils a reading for some rounds out of each period. It fails, or else is late and so still the last.
type outage[T any] struct {
	rounds, period int
	fails          bool

	round int
	last  model.Reading[T]
}

func (o *outage[T]) spoil(reading *model.Reading[T]) {
	if o.round++; o.round%o.period < o.period-o.rounds {
		o.last = *reading
		return
	}
	if *reading = o.last; o.fails {
		reading.Failure = model.Failf(model.ReasonTimeout, "failed by the test")
	}
}

func eachOutage(t *testing.T, test func(t *testing.T, fails bool)) {
	t.Run("scrapes fail", func(t *testing.T) { test(t, true) })
	t.Run("scrapes are late", func(t *testing.T) { test(t, false) })
}

// causesSeen runs the rig, and lists the causes that its findings of a kind have had in turn.
func (r *rig) causesSeen(duration time.Duration, kind model.Kind) (causes []model.Cause) {
	for range duration / interval {
		r.run(interval)
		for _, f := range r.status.Findings {
			if f.Kind == kind && f.Cause != model.Undetermined {
				causes = slices.Compact(append(causes, f.Cause))
			}
		}
	}
	return causes
}

func TestTheLedgerCountsOnThroughScrapesThatFailOrAreLate(t *testing.T) {
	eachOutage(t, func(t *testing.T, fails bool) {
		r := paired(1, simulate.Deployment{}, steady)
		scrapes := outage[model.Metrics]{rounds: 5, period: 7, fails: fails}
		r.editPrefill = func(e *model.Engine) { scrapes.spoil(&e.Metrics) }
		r.Workload.DirectShare = 0.1
		r.run(time.Hour)
		r.wantRaised(t, 0)

		r.SetFault(simulate.ParamsNotForwarded, 0.5)
		r.run(5 * time.Minute)
		if f := r.active(model.TransferPartial); f == nil || f.Cause != catalogue.ParamsNotForwarded || f.Severity != model.Critical {
			t.Errorf("got %+v", r.status.Findings)
		}
	})
}

func TestHandOversToADecodeThatWasNeverReadAgainAreNotLost(t *testing.T) {
	eachOutage(t, func(t *testing.T, fails bool) {
		r := paired(1, simulate.Deployment{}, steady)
		r.Workload.DirectShare = 0.3
		scrapes := outage[model.Metrics]{rounds: 20, period: 80, fails: fails}
		r.editDecode = func(e *model.Engine) { scrapes.spoil(&e.Metrics) }
		r.run(77 * interval)
		r.RestartDecode()
		r.run(4 * time.Minute)
		r.wantRaised(t, 0)
	})
}

func TestALossIsNotMendedByALongOutageOfPrefill(t *testing.T) {
	eachOutage(t, func(t *testing.T, fails bool) {
		r := paired(1, simulate.Deployment{}, steady)
		scrapes := outage[model.Metrics]{rounds: 80, period: 180, fails: fails}
		r.editPrefill = func(e *model.Engine) { scrapes.spoil(&e.Metrics) }
		r.run(5 * time.Minute)
		r.SetFault(simulate.ParamsNotForwarded, 0.6)
		r.run(2 * time.Minute)
		if got := r.causesSeen(10*time.Minute, model.TransferPartial); !slices.Equal(got, []model.Cause{catalogue.ParamsNotForwarded}) {
			t.Errorf("the causes were %v", got)
		}
	})
}

func TestAPrefillThatWasNotReadIsNotTakenForABypassedOne(t *testing.T) {
	eachOutage(t, func(t *testing.T, fails bool) {
		r := paired(1, simulate.Deployment{}, steady)
		r.run(5 * time.Minute)
		scrapes := outage[model.Metrics]{rounds: 6, period: 8, fails: fails}
		r.editPrefill = func(e *model.Engine) { scrapes.spoil(&e.Metrics) }
		r.run(2 * interval)
		r.SetFault(simulate.ParamsNotForwarded, 1)
		if got := r.causesSeen(3*time.Minute, model.TransferStopped); !slices.Equal(got, []model.Cause{catalogue.ParamsNotForwarded}) {
			t.Errorf("the causes were %v", got)
		}
	})
}

func TestTheCauseOfAStopStandsWhilePrefillsMemoryCannotBeRead(t *testing.T) {
	r := paired(1, simulate.Deployment{Release: simulate.V017, Inspectable: true}, steady)
	memory := outage[[]model.RankState]{rounds: 2, period: 12, fails: true}
	r.editPrefill = func(e *model.Engine) { memory.spoil(&e.State) }
	r.run(5 * time.Minute)
	r.SetFault(simulate.ParamsNotForwarded, 1)
	if got := r.causesSeen(5*time.Minute, model.TransferStopped); !slices.Equal(got, []model.Cause{catalogue.ParamsNotForwarded}) {
		t.Errorf("the causes were %v", got)
	}
}

func TestALeakIsOneFindingWhileMemoryCannotBeReadNowAndThen(t *testing.T) {
	r := inspected(1, simulate.Deployment{Release: simulate.V011}, small(3))
	memory := outage[[]model.RankState]{rounds: 7, period: 17, fails: true}
	r.editPrefill = func(e *model.Engine) { memory.spoil(&e.State) }
	r.SetFault(simulate.RequestDropped, 1)
	r.run(20 * time.Minute)
	r.wantRaised(t, 1)
}

func TestALostLegStaysNamedWhileScrapesFail(t *testing.T) {
	r := newPairedRig(t, 1, sights["metrics"], 1)
	r.run(time.Minute)
	r.PrefillLegLost = 1
	r.run(time.Minute)
	r.ever = nil
	for _, unread := range []string{"decode", "prefill", ""} {
		r.edit = func(e *model.Engine) {
			if e.Name == unread {
				e.Metrics.Failure = model.Failf(model.ReasonTimeout, "failed by the test")
			}
		}
		r.run(interval)
	}
	if want := []string{"decode/transfer_failed/prefill_leg_lost/critical"}; !slices.Equal(r.ever, want) {
		t.Errorf("got %q, want %q", r.ever, want)
	}
}
