package detect_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

// live lets the wall clock be set, as on a real node.
func (r *rig) live() *rig {
	r.booted = time.Now() // nothing else gives a monotonic reading
	return r
}

// gap lets time pass unseen, and then looks.
func (r *rig) gap(duration time.Duration) {
	r.Advance(duration)
	r.look()
}

func TestSettingTheClockChangesNoFinding(t *testing.T) {
	for _, fault := range []simulate.Fault{simulate.ParamsNotForwarded, simulate.TransferFails, simulate.RequestDropped} {
		story := func(hours float64) (rounds [][]string) {
			r, d := newRig(1, simulate.Deployment{Inspectable: true}, steady).withSettings(true).live(), newDice(1)
			r.showPrefill = true
			for _, phase := range []simulate.Fault{simulate.None, fault, simulate.None} {
				r.SetFault(phase, 1)
				for range 60 {
					r.skew = time.Duration(hours * (d.between(1, 3) - 2) * float64(time.Hour))
					r.run(interval)
					var round []string
					for _, f := range r.status.Findings {
						round = append(round, fmt.Sprintln(f.Engine, f.Kind, f.Cause, f.Severity))
					}
					rounds = append(rounds, round)
				}
			}
			if len(r.raised) == 0 {
				t.Fatalf("fault %v raised nothing", fault)
			}
			return rounds
		}
		if diff := cmp.Diff(story(0), story(12)); diff != "" {
			t.Errorf("fault %v (-steady clock +set clock):\n%s", fault, diff)
		}
	}
}

func TestConditionOutlastsAClockThatIsSetWhileTheModelLoads(t *testing.T) {
	for _, servedBefore := range []bool{false, true} {
		r := newLogRig(simulate.Deployment{}, 10)
		r.live()
		if servedBefore {
			r.run(time.Minute)
		}
		r.restart()
		r.run(time.Minute)
		r.skew = -time.Hour // so the line seems older than its process
		r.logs(noCUDA)
		r.skew, r.hideDecode = 0, false
		r.run(time.Minute)
		r.want(t, "decode misconfigured/ucx_no_cuda warning")
	}
}

// No counter falls, since the new start has served more by the time that it is seen.
func TestRestartUnderTheSamePIDAfterTheClockWasSetBack(t *testing.T) {
	r := newLogRig(simulate.Deployment{}, 10)
	r.live()
	r.logs(noCUDA)
	r.want(t, "decode misconfigured/ucx_no_cuda warning")
	r.RestartDecode()
	r.skew = -time.Hour
	r.Decode.Started += r.skew.Seconds()
	r.Advance(time.Minute)
	r.run(interval)
	r.want(t)
}

func TestGapsRaiseNothing(t *testing.T) {
	eachSeed(20, func(seed uint64) {
		d := newDice(seed)
		r := newRig(seed, simulate.Deployment{Inspectable: true, Release: pick(d, simulate.Current, simulate.V017, simulate.V011)}, steady).withSettings(true)
		r.showPrefill, r.Workload.CancelShare = true, pick(d, 0, 0.01, 0.05)
		for range 10 {
			r.run(d.seconds(5, 120))
			r.gap(d.seconds(20, 900))
		}
		if len(r.raised) > 0 {
			t.Errorf("seed %d: %+v\n%s", seed, r.raised, r)
		}
	})
}

func TestStopOutlastsALongGap(t *testing.T) {
	r := warm(simulate.Deployment{}, steady)
	r.SetFault(simulate.ParamsNotForwarded, 1)
	r.run(time.Minute)
	r.gap(time.Hour)
	r.want(t, "decode transfer_stopped/undetermined critical")
	r.run(time.Minute)
	r.wantRaised(t, 1)
}

func TestLeakOutlastsOneMissedReadingOfTheWorkers(t *testing.T) {
	for name, miss := range map[string]func(*rig){
		"after a gap": func(r *rig) {
			last := r.prefill.State
			last.Failure = model.Failf(model.ReasonTimeout, "late")
			r.editPrefill = func(e *model.Engine) { e.State = last }
			r.gap(time.Hour)
		},
		"after a restart": func(r *rig) {
			r.RestartPrefill()
			r.editPrefill = func(e *model.Engine) { e.State = model.Reading[[]model.RankState]{} }
			r.run(interval)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := inspected(1, simulate.Deployment{}, small(2))
			r.SetFault(simulate.RequestDropped, 1)
			r.run(25 * time.Second)
			r.Workload.Rate = 0
			miss(r)
			r.want(t, neverClaimed)
		})
	}
}

func TestRequestsThatWereOnlyAssumedNeitherClearALeakNorPutThatOff(t *testing.T) {
	for name, unscraped := range map[string]func(*rig){
		"one scrape after a gap": func(r *rig) { r.gap(time.Hour) },
		"an hour of scrapes":     func(r *rig) { r.run(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			r := inspected(1, simulate.Deployment{}, small(2))
			r.SetFault(simulate.RequestDropped, 1)
			r.run(25 * time.Second)
			r.SetFault(simulate.None, 0)
			r.Workload.Rate = 0

			last := r.prefill.Metrics
			last.Failure = model.Failf(model.ReasonTimeout, "late")
			r.editPrefill = func(e *model.Engine) { e.Metrics = last }
			unscraped(r)
			r.want(t, neverClaimed)
			r.editPrefill, r.Workload.Rate = nil, 2
			r.run(3 * time.Minute)
			r.want(t)
			r.wantRaised(t, 1)
		})
	}
}

func TestLeakEndsByTheWorkersAloneOnceTheMetricsAreLost(t *testing.T) {
	r := inspected(1, simulate.Deployment{}, small(2))
	last := r.prefill.Metrics
	last.Failure = model.Failf(model.ReasonDenied, "denied by the test")
	r.SetFault(simulate.RequestDropped, 1)
	r.editPrefill = func(e *model.Engine) { e.Metrics = last }
	r.run(5 * time.Minute)
	r.want(t, neverClaimed)
	r.SetFault(simulate.None, 0)
	r.Workload.ReadDelay = time.Second
	r.run(5 * time.Minute)
	r.want(t)
	r.wantRaised(t, 1)
}

func TestPausedMachineHasNoHungTransfer(t *testing.T) {
	const pause = 10 * time.Minute
	eachWay(t, func(_ *testing.T, w *wire) {
		details := &model.ConnectorDetails{Receiving: new(0)}
		w.d.State = model.Reading[[]model.RankState]{Time: epoch, Value: []model.RankState{{Rank: "0", Details: details}}}
		pauseAmidATransfer := func() {
			w.run(2)
			w.d.Metrics.Value.Gauges[model.WaitingRequests], *details.Receiving, w.flow("b").Open = 1, 1, 1
			w.idle(1)
			w.now, w.flow("b").OldestOpen = w.now.Add(pause), pause
			w.idle(1).want()
		}
		pauseAmidATransfer()
		*details.Receiving, w.flow("b").Open, w.flow("b").OldestOpen = 0, 0, 0
		w.run(2)
		w.wantNothingRaised()

		pauseAmidATransfer()
		w.idle(3).want("d transfer_hung warning")
	})
}
