package detect_test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/collectors/scraper"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/engine/sglang/meter"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

// sight is what kvscope can read of an SGLang engine.
type sight struct{ metrics, memory bool }

var sights = map[string]sight{"metrics": {true, false}, "memory": {false, true}, "both": {true, true}}

// pairedRig watches a simulated SGLang pair from one node, or with a node for each engine.
type pairedRig struct {
	*simulate.SGLangPair
	sight
	t      *testing.T
	judges []*detect.Judge
	edit   func(*model.Engine)
	// active are the findings of warning or above, as engine/kind/cause/severity, and ever all that have been.
	active, ever []string
	engines      []model.Assessment
}

func newPairedRig(t *testing.T, seed uint64, s sight, nodes int) *pairedRig {
	r := &pairedRig{SGLangPair: simulate.NewSGLangPair(seed, epoch), sight: s, t: t}
	for range nodes {
		r.judges = append(r.judges, detect.New())
	}
	return r
}

func (r *pairedRig) engine(simulated *simulate.SGLangEngine) model.Engine {
	role := model.Role(simulated.Role)
	e := model.Engine{Identity: model.Identity{Name: simulated.Role, Pool: "pool"}, Policy: model.Policy{Thresholds: model.DefaultThresholds()}}
	e.Metrics.Failure = model.Failf(model.ReasonDisabled, "off")
	if r.metrics {
		page, err := scraper.Parse(bytes.NewReader(simulated.Page()))
		if err != nil {
			r.t.Fatal(err)
		}
		e.Metrics = model.Reading[model.Metrics]{Value: page[0], Time: r.Now()}
	}
	if r.memory {
		e.Settings = &model.Settings{Adapter: "sglang", Role: role, ConnectorsKnown: true}
		queues := &model.Queues{Role: role, ByStage: map[model.Stage]model.Queue{}}
		for stage, waiters := range simulated.Queues {
			queue := model.Queue{Length: len(waiters)}
			for _, w := range waiters[:min(len(waiters), model.MaxWaiting)] {
				queue.Oldest = append(queue.Oldest, model.WaitingRequest{ID: strconv.Itoa(w.Number), Age: w.Age})
			}
			queues.ByStage[model.Stage(stage)] = queue
		}
		e.State.Time = r.Now()
		for rank := range simulated.Ranks {
			e.State.Value = append(e.State.Value, model.RankState{Rank: strconv.Itoa(rank), Queues: queues, Details: &model.ConnectorDetails{}})
		}
	}
	if r.edit != nil {
		r.edit(&e)
	}
	return e
}

func (r *pairedRig) run(duration time.Duration) {
	for range duration / interval {
		r.Advance(interval)
		r.active, r.engines = nil, nil
		engines := []model.Engine{r.engine(r.Decode), r.engine(r.Prefill)}
		for i, node := range slices.Collect(slices.Chunk(engines, len(engines)/len(r.judges))) {
			status, _ := r.judges[i].Next(model.Snapshot{Time: r.Now(), Engines: node})
			r.engines = append(r.engines, status.Engines...)
			for _, f := range status.Findings {
				if f.Severity != model.Info {
					r.active = append(r.active, fmt.Sprintf("%s/%s/%s/%s", f.Engine, f.Kind, f.Cause, f.Severity))
				}
			}
		}
		slices.Sort(r.active)
		r.ever = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.ever, r.active))))
	}
}

func (r *pairedRig) want(findings ...string) {
	r.t.Helper()
	if !slices.Equal(r.active, findings) {
		r.t.Fatalf("at %s: got %q, want %q", r.Now().Sub(epoch), r.active, findings)
	}
}

func eachSight(t *testing.T, nodes int, test func(*pairedRig)) {
	for name, s := range sights {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(2) {
				r := newPairedRig(t, *firstSeed+seed, s, nodes)
				r.Prefill.Ranks, r.Decode.Ranks, r.CancelShare = 2, 4, 0.05
				r.run(2 * time.Minute)
				r.want()
				test(r)
			}
		})
	}
}

func TestALostLegIsNamedWithinAMinuteAndHoldsUntilKVMovesAgain(t *testing.T) {
	for finding, lose := range map[string]func(*pairedRig, float64){
		"decode/transfer_failed/prefill_leg_lost/critical": func(r *pairedRig, share float64) { r.PrefillLegLost = share },
		"prefill/transfer_failed/decode_leg_lost/critical": func(r *pairedRig, share float64) { r.DecodeLegLost = share },
	} {
		eachSight(t, 1, func(r *pairedRig) {
			lose(r, 1)
			r.run(time.Minute)
			r.want(finding)
			r.run(simulate.SGLangTimeout + time.Minute)
			r.want(finding)
			r.Rate = 0
			r.run(simulate.SGLangTimeout + time.Minute)
			// Memory alone cannot tell an idle engine from a quick one.
			if r.metrics {
				r.want(finding)
			}
			lose(r, 0)
			r.Rate = 2
			r.run(5 * time.Minute)
			r.want()
		})
	}
}

// eachLostLeg runs a test for each side that may lose its legs. It needs counters, and sees each side from its own node.
func eachLostLeg(t *testing.T, test func(r *pairedRig, lost *float64)) {
	for _, side := range []string{"prefill", "decode"} {
		for _, sight := range []string{"metrics", "both"} {
			t.Run(side+"/"+sight, func(t *testing.T) {
				r := newPairedRig(t, *firstSeed, sights[sight], 2)
				r.CancelShare = 0.05
				r.run(time.Minute)
				test(r, map[string]*float64{"prefill": &r.PrefillLegLost, "decode": &r.DecodeLegLost}[side])
			})
		}
	}
}

// stays checks in every round that there is a finding, or that there is none.
func (r *pairedRig) stays(faulty bool, duration time.Duration) {
	r.t.Helper()
	for range duration / interval {
		if r.run(interval); faulty != (len(r.active) > 0) {
			r.t.Fatalf("at %s: got %q", r.Now().Sub(epoch), r.active)
		}
	}
}

func TestAStallEndsWhenNewRequestsPassThoughItsBacklogFails(t *testing.T) {
	for _, stall := range []struct {
		share          float64
		lasts, endsFor time.Duration
	}{{1, 2 * time.Minute, 45 * time.Second}, {1, 7 * time.Minute, 45 * time.Second}, {0.25, 7 * time.Minute, 90 * time.Second}} {
		eachLostLeg(t, func(r *pairedRig, lost *float64) {
			*lost = stall.share
			r.run(stall.lasts)
			r.stays(true, interval)
			*lost = 0
			r.run(stall.endsFor)
			r.stays(false, simulate.SGLangTimeout+time.Minute)
			if verdict := r.engines[0].Verdict(model.TransferFailed); verdict.Judgement != model.Healthy {
				r.t.Errorf("the remark outlasts the backlog: %+v", verdict)
			}
		})
	}
}

func TestAStallThatStandsIsNotTakenForMended(t *testing.T) {
	for name, ease := range map[string]func(r *pairedRig, lost *float64){
		"a trickle passes":       func(_ *pairedRig, lost *float64) { *lost = 0.9 },
		"two in three pass":      func(_ *pairedRig, lost *float64) { *lost = 0.33 },
		"their clients give up":  func(r *pairedRig, lost *float64) { *lost, r.Patience = 0.5, time.Minute },
		"only a few come at all": func(r *pairedRig, lost *float64) { *lost, r.Rate = 0, 0; r.Send(5) },
	} {
		t.Run(name, func(t *testing.T) {
			eachLostLeg(t, func(r *pairedRig, lost *float64) {
				*lost = 1
				r.run(2 * time.Minute)
				ease(r, lost)
				r.stays(true, simulate.SGLangTimeout+time.Minute)
			})
		})
	}
}

func TestASmallSteadyLossIsNeverMended(t *testing.T) {
	eachLostLeg(t, func(r *pairedRig, lost *float64) {
		*lost, r.Rate = 0.04, 4
		for range 12 * time.Minute / interval {
			r.run(interval)
			if slices.ContainsFunc(r.engines, func(a model.Assessment) bool { return a.Verdict(model.TransferFailed).Severity == model.Info }) {
				r.t.Fatalf("mended at %s", r.Now().Sub(epoch))
			}
		}
	})
}

func TestAStallThatComesBackIsFoundAndMustThenStayAwayLonger(t *testing.T) {
	eachLostLeg(t, func(r *pairedRig, lost *float64) {
		*lost = 1
		r.run(2 * time.Minute)
		*lost = 0
		r.run(50 * time.Second)
		r.want()
		*lost = 1
		r.run(45 * time.Second)
		*lost = 0
		r.stays(true, 50*time.Second)
		r.run(30 * time.Second)
		r.want()
	})
}

func TestAMendDoesNotOutlastTheMetricsThatShowedIt(t *testing.T) {
	r := newPairedRig(t, 1, sights["both"], 2)
	r.run(time.Minute)
	r.PrefillLegLost = 1
	r.run(2 * time.Minute)
	r.PrefillLegLost = 0
	r.run(time.Minute)
	r.want()
	r.metrics, r.PrefillLegLost = false, 1
	r.run(3 * time.Minute)
	r.want("decode/transfer_failed/transfer_hung/critical")
}

func TestALivingListenerDoesNotContradictABootstrapPortInUse(t *testing.T) {
	r := newPairedRig(t, 1, sights["both"], 1)
	events := []model.LogEvent{portInUse}
	r.edit = func(e *model.Engine) {
		e.State.Value[0].Queues.Listening = new(true)
		if e.Name == "prefill" {
			e.Log, events = model.Reading[[]model.LogBatch]{Time: r.Now(), Value: []model.LogBatch{{Events: events}}}, nil
		}
	}
	r.run(time.Minute)
	r.want("prefill/misconfigured/side_channel_port_in_use/warning")
}

func TestABurstDoesNotUndoAMend(t *testing.T) {
	eachLostLeg(t, func(r *pairedRig, lost *float64) {
		*lost = 1
		r.run(2 * time.Minute)
		*lost = 0
		r.run(time.Minute)
		r.Send(150)
		r.stays(false, 2*time.Minute)
	})
}

func TestALostLegStaysNamedWhenAFullCacheMakesPrefillWaitToo(t *testing.T) {
	r := newPairedRig(t, *firstSeed, sights["metrics"], 1)
	r.Slots, r.PrefillLegLost = 100, 0.85
	r.run(4 * time.Minute)
	r.want("decode/transfer_failed/prefill_leg_lost/critical", "prefill/transfer_failed/transfer_hung/critical")
}

func TestNoLegIsLostThatPrefillHasFinished(t *testing.T) {
	// Decode is of a pair that loses legs, and prefill of one that does not. So decode seems not to hear of what prefill sends.
	r, other := newPairedRig(t, *firstSeed, sights["metrics"], 1), newPairedRig(t, *firstSeed, sights["metrics"], 1)
	r.edit = func(e *model.Engine) {
		if e.Name == "prefill" {
			other.Advance(interval)
			*e = other.engine(other.Prefill)
		}
	}
	r.run(time.Minute)
	r.PrefillLegLost = 1
	r.run(time.Minute)
	r.want("decode/transfer_failed/transfer_hung/critical")
}

func TestNoLegIsLostThatAPeersFaultHasCaught(t *testing.T) {
	r := newPairedRig(t, *firstSeed, sights["both"], 1)
	listening := false
	r.edit = func(e *model.Engine) { e.State.Value[0].Queues.Listening = new(listening || e.Name == "decode") }
	r.PrefillLegLost = 1
	r.run(2 * time.Minute)
	listening, r.Rate = true, 0
	r.run(time.Minute)
	r.want("decode/transfer_failed/transfer_hung/critical")
}

func TestAListenerThatLivesContradictsTheLog(t *testing.T) {
	r := newPairedRig(t, *firstSeed, sights["both"], 1)
	r.edit = func(e *model.Engine) {
		e.State.Value[0].Queues.Listening = new(true)
		e.Log = model.Reading[[]model.LogBatch]{Time: r.Now(), Value: []model.LogBatch{{Events: []model.LogEvent{listenerDied}}}}
	}
	r.stays(false, time.Minute)
}

func TestOneSideAloneFindsAStallAndGuessesNoCause(t *testing.T) {
	eachSight(t, 2, func(r *pairedRig) {
		r.PrefillLegLost = 1
		r.run(time.Minute)
		r.want("decode/transfer_failed/transfer_hung/critical")
	})
}

func TestAFewLostLegsWarnBeforeAnyTimesOut(t *testing.T) {
	eachSight(t, 1, func(r *pairedRig) {
		r.PrefillLegLost, r.Compute = 0.2, 550*time.Millisecond
		r.run(simulate.SGLangTimeout / 2)
		r.want("decode/transfer_failed/prefill_leg_lost/warning")
	})
}

func TestAStallIsFoundThoughEveryClientGivesUp(t *testing.T) {
	for _, patience := range []time.Duration{10 * time.Second, time.Minute} {
		for _, unwatched := range []time.Duration{0, 10 * time.Minute} {
			eachSight(t, 1, func(r *pairedRig) {
				if !r.metrics && patience < time.Minute {
					return // in memory alone, such a request looks like one that was delivered
				}
				r.PrefillLegLost, r.Patience = 1, patience
				if unwatched > 0 {
					r.Advance(unwatched)
					r.judges[0] = detect.New()
				}
				r.run(3 * time.Minute)
				r.want("decode/transfer_failed/prefill_leg_lost/critical")
			})
		}
	}
}

func TestAStallHoldsWhileTimeoutsRefillASmallCache(t *testing.T) {
	eachSight(t, 1, func(r *pairedRig) {
		r.Slots, r.PrefillLegLost = 20, 1
		r.run(time.Minute)
		for range simulate.SGLangTimeout / interval {
			r.run(interval)
			r.want("decode/transfer_failed/prefill_leg_lost/critical")
		}
	})
}

func TestWithoutTheSeriesOfTheStagesItCannotTell(t *testing.T) {
	r := newPairedRig(t, *firstSeed, sights["metrics"], 1)
	r.run(time.Minute)
	r.edit = func(e *model.Engine) { delete(e.Metrics.Value.Histograms, meter.Moved) }
	r.run(2 * time.Minute)
	r.want()
	if got := r.engines[0].Verdict(model.TransferFailed); got.Judgement != model.Blind {
		t.Errorf("got %+v", got)
	}
}

func TestQueuesThatDrainAreNoStall(t *testing.T) {
	for name, load := range map[string]func(*pairedRig){
		"a burst for a slow prefill":   func(r *pairedRig) { r.Compute, r.Rate = time.Second, 0.2; r.Send(150) },
		"prompts that take a minute":   func(r *pairedRig) { r.Compute, r.Rate = 55*time.Second, 0; r.Send(5) },
		"many behind one long prompt":  func(r *pairedRig) { r.Compute = 90 * time.Second; r.run(interval); r.Compute = 100 * time.Millisecond },
		"a burst for a full decode":    func(r *pairedRig) { r.Slots, r.Generation, r.Rate = 20, 100*time.Second, 0; r.Send(50) },
		"a third of the clients leave": func(r *pairedRig) { r.CancelShare, r.Compute = 0.33, 400*time.Millisecond },
		"only health checks":           func(r *pairedRig) { r.Rate = 0 },
	} {
		t.Run(name, func(t *testing.T) {
			eachSight(t, 1, func(r *pairedRig) {
				load(r)
				r.run(10 * time.Minute)
				if len(r.ever) > 0 {
					r.t.Fatalf("raised %q", r.ever)
				}
			})
		})
	}
}

func TestHandOversAreCountedOnceWithoutChecksOrCancellations(t *testing.T) {
	r := newPairedRig(t, *firstSeed, sights["metrics"], 1)
	r.Prefill.Ranks, r.Decode.Ranks, r.Rate = 2, 4, 0
	r.run(time.Minute)
	r.Send(100)
	r.run(time.Minute)
	r.CancelShare, r.Compute = 1, 5*time.Second
	r.Send(30)
	r.run(time.Minute)
	r.CancelShare, r.Compute, r.Banned = 0, 100*time.Millisecond, true
	r.Send(5)
	r.run(time.Minute)

	receipts, offers := r.engines[0].Receipts, r.engines[1].Offers
	got := fmt.Sprintf("offered %g, of which %g failed; received %g, failed %g, waiting %g", offers.Offered, offers.Failed, receipts.Received, receipts.Failed, receipts.Waiting)
	if want := "offered 105, of which 5 failed; received 100, failed 5, waiting 0"; got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestABanInMemoryNamesThePair(t *testing.T) {
	const address = "10.0.0.2:15001"
	withBan := func(r *pairedRig, banned string) {
		r.edit = func(e *model.Engine) {
			if queues := e.State.Value[0].Queues; e.Name == "decode" {
				queues.Address = address
			} else if banned != "" {
				queues.Banned, queues.BannedCount = []string{banned}, new(1)
			}
		}
	}
	for nodes, named := range map[int]string{1: "decode (" + address + ")", 2: address} {
		r := newPairedRig(t, *firstSeed, sights["both"], nodes)
		withBan(r, "")
		r.run(time.Minute)
		withBan(r, address)
		r.Banned = true
		r.run(30 * time.Second)
		r.want("decode/transfer_failed/undetermined/critical", "prefill/transfer_failed/peer_banned/critical")
		readable := r.edit
		r.edit = func(e *model.Engine) {
			readable(e)
			if e.Name == "decode" {
				e.State.Failure = model.Failf(model.ReasonTimeout, "by the test")
			}
		}
		r.run(interval)
		if len(r.active) != 2 {
			t.Errorf("one failed reading left %q", r.active)
		}
		r.edit = readable
		r.run(interval)
		if verdict := r.engines[1].Verdict(model.TransferFailed); !strings.Contains(fmt.Sprint(verdict), named) {
			t.Errorf("%q is not named in %v", named, verdict)
		}
	}

	// A decode that died long ago stays banned, and explains nothing.
	r := newPairedRig(t, *firstSeed, sights["both"], 1)
	withBan(r, "10.0.0.9:15001")
	r.run(10 * time.Minute)
	r.want()
	r.DecodeLegLost = 1
	r.run(2 * simulate.SGLangTimeout)
	r.want("prefill/transfer_failed/decode_leg_lost/critical")
	withBan(r, "10.0.0.10:15001")
	r.run(time.Minute)
	r.want("prefill/transfer_failed/decode_leg_lost/critical")
}

func TestAListenerThatHasEndedIsFoundBeforeAnyRequest(t *testing.T) {
	r := newPairedRig(t, *firstSeed, sights["memory"], 1)
	r.Rate = 0
	listening := true
	r.edit = func(e *model.Engine) { e.State.Value[0].Queues.Listening = new(listening || e.Name == "decode") }
	r.run(time.Minute)
	r.want()
	listening = false
	r.run(15 * time.Second)
	r.want("prefill/handshake_failed/side_channel_listener_died/critical")
	listening = true
	r.run(15 * time.Second)
	r.want()
}
