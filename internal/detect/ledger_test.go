package detect_test

import (
	"fmt"
	"math"
	"regexp"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

// paired returns a rig that sees both engines, from their start.
func paired(seed uint64, deployment simulate.Deployment, workload simulate.Workload) *rig {
	r := newRig(seed, deployment, workload).withSettings(true)
	r.showPrefill = true
	r.look()
	return r
}

// counts returns both sides of the ledger, once the requests in flight have ended.
func (r *rig) counts() (model.Offers, model.Receipts) {
	r.Workload.Rate = 0
	r.run(10 * time.Minute)
	return *r.status.Engines[1].Offers, *r.status.Engines[0].Receipts
}

func wantNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got-want) > tolerance*want+1e-6 {
		t.Errorf("%s is %.1f, want %.0f within %.0f%%", what, got, want, 100*tolerance)
	}
}

func TestHandOversAreCountedInRequests(t *testing.T) {
	with := func(load simulate.Workload, change func(*simulate.Workload)) simulate.Workload {
		change(&load)
		return load
	}
	siblings := func(keepsN bool) simulate.Workload {
		return with(steady, func(w *simulate.Workload) { w.ParallelShare, w.Samples, w.PrefillKeepsN = 0.2, 4, keepsN })
	}
	offloading := with(steady, func(w *simulate.Workload) { w.OffloadShare = 0.4 })
	for name, test := range map[string]struct {
		deployment simulate.Deployment
		load       simulate.Workload
		// tolerance is above zero where a count is an estimate.
		tolerance float64
	}{
		"pull":                   {simulate.Deployment{}, steady, 0},
		"push":                   {simulate.Deployment{Push: true, Ranks: 2}, steady, 0},
		"8 ranks":                {simulate.Deployment{Ranks: 8}, steady, 0},
		"more ranks on prefill":  {simulate.Deployment{Ranks: 2, PrefillRanks: 8}, steady, 0.03},
		"0.17":                   {simulate.Deployment{Release: simulate.V017}, steady, 0},
		"0.14":                   {simulate.Deployment{Release: simulate.V014, Ranks: 4}, steady, 0},
		"0.11":                   {simulate.Deployment{Release: simulate.V011, Ranks: 2}, steady, 0},
		"chat":                   {simulate.Deployment{Ranks: 2}, chat, 0},
		"chat, pushed":           {simulate.Deployment{Push: true}, chat, 0.05},
		"tiny health checks":     {simulate.Deployment{}, with(steady, func(w *simulate.Workload) { w.HealthEvery = time.Second }), 0},
		"templated health check": {simulate.Deployment{}, with(steady, func(w *simulate.Workload) { w.HealthEvery, w.HealthTokens = 2*time.Second, 35 }), 0},
		"n on both sides":        {simulate.Deployment{}, siblings(true), 0.03},
		"n on decode only":       {simulate.Deployment{}, siblings(false), 0.03},
		"offload asked second":   {simulate.Deployment{Offload: true}, offloading, 0},
		"offload asked first":    {simulate.Deployment{Offload: true, OffloadFirst: true}, offloading, 0.08},
	} {
		t.Run(name, func(t *testing.T) {
			r := paired(1, test.deployment, test.load)
			r.run(20 * time.Minute)
			offers, receipts := r.counts()
			handedOver := r.Prefill.Samples.Count
			if every := test.load.HealthEvery; every > 0 {
				handedOver -= float64(30 * time.Minute / every)
			}
			wantNear(t, "offered", offers.Offered, handedOver, test.tolerance)
			wantNear(t, "received", receipts.Received, handedOver, test.tolerance)
			if receipts.Failed+receipts.Waiting > 0 || offers.Expired != nil && *offers.Expired > 0.01*handedOver {
				t.Errorf("nothing went wrong, and the counts are %+v, %+v", offers, receipts)
			}
		})
	}
}

func TestFailuresAndExpiriesAreCountedOncePerRequest(t *testing.T) {
	r := paired(1, simulate.Deployment{Ranks: 4}, steady)
	r.SetFault(simulate.TransferFails, 0.2)
	r.run(10 * time.Minute)
	offers, receipts := r.counts()
	wantNear(t, "failed", receipts.Failed, r.Decode.Errors, 0)
	wantNear(t, "expired", *offers.Expired, r.Decode.Errors, 0)
	wantNear(t, "received and failed", receipts.Received+receipts.Failed, offers.Offered, 0)
}

func TestCountsCarryOnThroughRestartsOfTheEngines(t *testing.T) {
	r := paired(1, simulate.Deployment{Ranks: 2}, steady)
	var handedOver float64
	for range 3 {
		r.Workload = steady
		r.run(time.Minute)
		offers, receipts := r.counts()
		handedOver += r.Prefill.Samples.Count
		wantNear(t, "offered", offers.Offered, handedOver, 0)
		wantNear(t, "received", receipts.Received, handedOver, 0)
		r.RestartPrefill()
		r.RestartDecode()
	}
}

var causes = map[simulate.Fault]model.Cause{simulate.ParamsNotIssued: catalogue.ParamsNotIssued, simulate.ParamsNotForwarded: catalogue.ParamsNotForwarded}

func TestStopIsProvedFromTheFirstRequestsAndHoldsThroughIdleness(t *testing.T) {
	for name, deployment := range releases {
		for fault, cause := range causes {
			t.Run(fmt.Sprint(name, " ", cause), func(t *testing.T) {
				r := paired(1, deployment, steady)
				r.SetFault(fault, 1)
				r.run(20 * time.Second)
				wantProved := func() {
					t.Helper()
					if f := r.active(model.TransferStopped); f == nil || f.Severity != model.Critical || f.Cause != cause {
						t.Fatalf("at %s the findings are %+v", r.Now().Sub(epoch), r.status.Findings)
					}
				}
				wantProved()
				r.SetFault(simulate.None, 0)
				r.Workload.Rate = 0
				r.run(time.Hour)
				wantProved()
				r.Workload = steady
				r.run(30 * time.Second)
				if f := r.active(model.TransferStopped); f != nil {
					t.Errorf("hand-overs arrive, and the finding stays: %+v", f)
				}
			})
		}
	}
}

func TestStopOfSmallPromptsIsProvedWithoutAnySetting(t *testing.T) {
	r := newRig(1, simulate.Deployment{}, simulate.Workload{Rate: 2, MinTokens: 38, MaxTokens: 38})
	r.showPrefill = true
	r.SetFault(simulate.ParamsNotIssued, 1)
	r.run(time.Minute)
	r.want(t, "decode transfer_stopped/params_not_issued critical")
}

func TestShareOfTheLossDecidesKindAndSeverity(t *testing.T) {
	for fault, cause := range causes {
		for share, want := range map[float64]string{0.2: "transfer_partial warning", 0.55: "transfer_partial critical", 1: "transfer_stopped critical"} {
			for seed := range uint64(8) {
				load := pick(newDice(seed), steady, chat)
				load.Rate, load.CancelShare, load.HealthEvery = newDice(seed).between(4, 100), 0.02, 10*time.Second
				r := paired(seed, simulate.Deployment{Ranks: 2, Push: seed%2 == 0, Blocks: 1 << 22}, load)
				r.run(5 * time.Minute)
				r.SetFault(fault, share)
				r.run(5 * time.Minute)
				// By chance, a grave loss has runs that prove a stop.
				f := r.status.Findings[0]
				if got := fmt.Sprint(f.Kind, " ", f.Severity); f.Cause != cause || got != want && (share < 0.5 || got != "transfer_stopped critical") {
					t.Errorf("seed %d: a loss of %g gives %s/%s, want %s/%s: %q", seed, share, got, f.Cause, want, cause, f.Evidence)
				}
			}
		}
	}
}

func TestLossFromBeforeKvscopeStartedIsProvedAgain(t *testing.T) {
	r := paired(1, simulate.Deployment{}, steady)
	r.SetFault(simulate.ParamsNotIssued, 0.5)
	r.run(time.Hour)
	r.restartKvscope()
	r.run(2 * time.Minute)
	r.want(t, "decode transfer_partial/params_not_issued critical")
}

func TestBalancedLedgerPutsASpillDownToTheRouter(t *testing.T) {
	for share, want := range map[float64]string{0.4: "decode transfer_partial/prefill_bypassed warning", 1: "decode transfer_stopped/prefill_bypassed warning"} {
		load := steady
		load.Rate, load.CancelShare = 10, 0.1
		r := paired(1, simulate.Deployment{}, load)
		r.run(10 * time.Minute)
		r.SetFault(simulate.PrefillBypassed, share)
		r.run(4 * time.Minute)
		r.want(t, want)
	}
}

func TestCancellationsAreNotTakenForTheCauseOfALoss(t *testing.T) {
	for fault, cause := range causes {
		load := steady
		load.Rate, load.CancelShare = 10, 0.1
		r := paired(1, simulate.Deployment{}, load)
		r.run(10 * time.Minute)
		r.SetFault(fault, 0.3)
		r.run(10 * time.Minute)
		if f := r.active(model.TransferPartial); f == nil || f.Cause != cause {
			t.Errorf("want %s, got %+v", cause, r.status.Findings)
		}
	}
}

func TestFailuresThatVLLMDoesNotCountAreStillFailures(t *testing.T) {
	for name, deployment := range map[string]simulate.Deployment{
		"0.20, booked as external": {Recompute: true}, "0.17": {Release: simulate.V017, Recompute: true},
		"0.14": {Release: simulate.V014}, "0.11": {Release: simulate.V011, Recompute: true},
	} {
		t.Run(name, func(t *testing.T) {
			load := steady
			load.CacheShare = 1
			r := paired(1, deployment, load)
			r.edit = func(m *model.Metrics) { m.Counters[model.FailedTransfers] = 0 }
			r.run(5 * time.Minute)
			r.SetFault(simulate.TransferFails, 1)
			r.run(2 * time.Minute)
			if f := r.status.Findings; len(f) == 0 || f[0].Kind != model.TransferFailed || f[0].Severity != model.Critical || r.active(model.TransferStopped) != nil {
				t.Errorf("the findings are %+v", f)
			}
		})
	}
}

func TestNodeWhosePrefillServesOtherNodesProvesNothing(t *testing.T) {
	r, elsewhere := newRig(1, simulate.Deployment{}, steady), newRig(2, simulate.Deployment{}, simulate.Workload{Rate: 10, MinTokens: 300, MaxTokens: 3000})
	elsewhere.showPrefill = true
	for look := range 100 {
		if look == 60 {
			r.SetFault(simulate.PrefillBypassed, 1)
		}
		r.Advance(interval)
		elsewhere.Advance(interval)
		r.look(elsewhere.engines()[1])
	}
	r.want(t, "decode transfer_stopped/prefill_bypassed warning")
}

func TestHungEngineIsFoundAndALongPromptIsNot(t *testing.T) {
	load := steady
	load.ComputeSpeed = 2000
	for name, hang := range map[string]func(*rig){"decode": func(r *rig) { r.Decode.Hang() }, "prefill": func(r *rig) { r.Prefill.Hang() }} {
		r := paired(1, simulate.Deployment{}, load)
		r.run(5 * time.Minute)
		for r.Prefill.Running == 0 || r.Decode.Running < 2 {
			r.Advance(simulate.Tick)
		}
		hang(r)
		r.run(3 * time.Minute)
		if f := r.status.Findings; len(f) == 0 || f[0].Engine != name || f[0].Kind != model.EngineHung || f[0].Severity != model.Critical {
			t.Errorf("%s hangs, and the findings are %+v", name, f)
		}
	}

	r := paired(1, simulate.Deployment{}, load)
	r.run(5 * time.Minute)
	r.Workload.Rate = 0
	r.SendVeryLong(r.Prefill, r.Decode, 100_000, 10*time.Minute)
	r.run(15 * time.Minute)
	r.wantRaised(t, 0)
}

func TestSleepingEngineHasNotHung(t *testing.T) {
	r := warm(simulate.Deployment{}, steady)
	r.Decode.Hang()
	r.edit = func(m *model.Metrics) { m.Gauges[model.Awake] = 0 }
	r.run(10 * time.Minute)
	r.wantRaised(t, 0)
}

func TestQuarterExpiringFor45SecondsWarnsFromPrefillsMetrics(t *testing.T) {
	const seeds, lease = 100, 30 * time.Second
	var warned int
	for seed := range uint64(seeds) {
		load := steady
		load.Rate = 5
		r := paired(seed, simulate.Deployment{Ranks: 2}, load)
		r.prefillAlone = true
		r.run(5 * time.Minute)
		r.SetFault(simulate.RequestDropped, 0.25)
		r.run(lease + 45*time.Second + interval)
		warned += len(r.raised)
	}
	// Of the 225 requests in 45 s, fewer than the tolerated fifth expire about one time in twenty.
	if warned < 0.9*seeds {
		t.Errorf("%d of %d leaks were found", warned, seeds)
	}
}

func TestStrandedSiblingsHaveTheirOwnCause(t *testing.T) {
	for _, inspectable := range []bool{false, true} {
		load := steady
		load.ParallelShare, load.Samples, load.PrefillKeepsN = 0.3, 4, true
		r := paired(1, simulate.Deployment{Inspectable: inspectable}, load)
		r.run(5 * time.Minute)
		r.want(t, "prefill blocks_stranded/siblings_stranded warning")
	}
}

func TestTheEvidenceOfAStopIsNotDilutedByItsRecovery(t *testing.T) {
	r := newRig(1, simulate.Deployment{}, simulate.Workload{Rate: 2, MinTokens: 1000, MaxTokens: 2000, Generation: time.Second}).withSettings(true)
	r.showPrefill = true
	r.run(time.Minute)
	r.SetFault(simulate.ParamsNotIssued, 1)
	r.run(time.Minute)
	r.SetFault(simulate.None, 0)
	var last string
	for r.active(model.TransferStopped) != nil {
		last = r.active(model.TransferStopped).Evidence[0]
		r.run(interval)
	}
	if !regexp.MustCompile(`(100|9\d)% were lost`).MatchString(last) {
		t.Errorf("its last evidence was %q", last)
	}
}

func TestTheCauseOfAStopOutlastsTheFirstLeaseWhereExpiriesAreNotCounted(t *testing.T) {
	r := paired(1, simulate.Deployment{Lease: 20 * time.Second}, steady)
	r.editPrefill = func(e *model.Engine) { delete(e.Metrics.Value.Counters, model.ExpiredRequests) }
	r.run(2 * time.Minute)
	r.SetFault(simulate.ParamsNotForwarded, 1)
	for range 10 {
		r.run(30 * time.Second)
		if f := r.active(model.TransferStopped); f == nil || f.Cause != catalogue.ParamsNotForwarded {
			t.Fatalf("at %s the findings are %+v", r.Now().Sub(epoch), r.status.Findings)
		}
	}
}

func TestAQueueThatGrowsDoesNotMendALoss(t *testing.T) {
	r := paired(1, simulate.Deployment{}, steady)
	r.run(2 * time.Minute)
	r.SetFault(simulate.ParamsNotForwarded, 0.6)
	r.run(5 * time.Minute)
	// Prefill's cache is full, and the router goes on sending requests to decode.
	r.Workload.Rate = 0
	var waiting float64
	r.edit = func(m *model.Metrics) {
		waiting += steady.Rate * interval.Seconds()
		m.Gauges[model.WaitingRequests] = waiting
	}
	r.run(5 * time.Minute)
	wantEvidence(t, r.active(model.TransferPartial), "The prefills in sight offered")
}

func TestCancellationsBesideFailingTransfersDoNotBlameTheRouter(t *testing.T) {
	workload := steady
	workload.CancelShare = 0.1
	r := paired(1, simulate.Deployment{Recompute: true}, workload)
	r.run(5 * time.Minute)
	r.SetFault(simulate.TransferFails, 1)
	r.run(10 * time.Minute)
	for _, f := range r.status.Findings {
		if f.Cause == catalogue.ParamsNotForwarded && f.Severity == model.Critical {
			t.Errorf("got %+v", f)
		}
	}
	if r.active(model.TransferFailed) == nil {
		t.Errorf("got %+v", r.status.Findings)
	}
}

func TestAHungPrefillIsNotTakenForABypassedOne(t *testing.T) {
	workload := steady
	workload.DirectShare = 0.1
	r := paired(1, simulate.Deployment{}, workload)
	r.run(5 * time.Minute)
	r.Prefill.Hang()
	r.run(10 * time.Minute)
	if f := r.active(model.TransferStopped); f == nil || f.Cause != model.Undetermined {
		t.Errorf("got %+v", r.status.Findings)
	}
}
