package detect_test

import (
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

// These tests show decode alone, so nothing can be counted.

const (
	suspected = "decode transfer_stopped/undetermined warning"
	starved   = "decode transfer_stopped/undetermined critical"
)

var releases = map[string]simulate.Deployment{
	"pull": {}, "push": {Push: true}, "8 ranks": {Ranks: 8},
	"0.17": {Release: simulate.V017}, "0.14": {Release: simulate.V014}, "0.11": {Release: simulate.V011, Ranks: 2},
}

// chat has about one turn in four over the router's threshold.
var chat = simulate.Workload{
	Rate: 2, Chat: true, MedianTokens: 250, Spread: 1, SkipBelow: 512, SkipByUncached: true, HangUpShare: 0.05, Generation: 3 * time.Second,
}

func TestSuspectedStopTurnsCriticalAfterFiveMinutesAndEndsWithKV(t *testing.T) {
	for name, deployment := range releases {
		t.Run(name, func(t *testing.T) {
			r := warm(deployment, steady)
			r.SetFault(simulate.PrefillBypassed, 1)
			r.run(20 * time.Second)
			r.want(t, suspected)
			r.run(4*time.Minute + 30*time.Second)
			r.want(t, suspected)
			r.run(30 * time.Second)
			r.want(t, starved)

			r.SetFault(simulate.None, 0)
			r.run(2 * interval)
			r.want(t)
			r.run(10 * time.Minute)
			r.wantRaised(t, 1)
		})
	}
}

func TestBypassSecondsSetsTheWait(t *testing.T) {
	r := newRig(1, simulate.Deployment{}, steady)
	r.decode.Policy.Thresholds.BypassSeconds = 60
	r.run(time.Minute)
	r.SetFault(simulate.PrefillBypassed, 1)
	r.run(80 * time.Second)
	r.want(t, starved)
}

func TestSuspicionLapsesWhenTheLongPromptsStop(t *testing.T) {
	for name, afterwards := range map[string]func(*simulate.Workload){
		"idle":               func(w *simulate.Workload) { w.Rate = 0 },
		"short prompts only": func(w *simulate.Workload) { w.ShortShare, w.SkipBelow = 1, 256 },
	} {
		t.Run(name, func(t *testing.T) {
			r := warm(simulate.Deployment{}, steady)
			r.SetFault(simulate.PrefillBypassed, 1)
			r.run(time.Minute)
			r.want(t, suspected)
			afterwards(&r.Workload)
			r.run(90 * time.Second)
			r.want(t)
			r.run(time.Hour)
			r.wantRaised(t, 1)
		})
	}
}

func TestStopInChatIsSuspectedWithinTwoMinutes(t *testing.T) {
	for seed := range uint64(50) {
		r := newRig(seed, simulate.Deployment{}, chat)
		r.run(10 * time.Minute)
		r.wantRaised(t, 0)
		r.SetFault(simulate.PrefillBypassed, 1)
		r.run(2 * time.Minute)
		r.want(t, suspected)
		r.run(5 * time.Minute)
		r.want(t, starved)
	}
}

func TestSuspectedStopGivesItsNumbers(t *testing.T) {
	r := warm(simulate.Deployment{}, simulate.Workload{Rate: 0, MinTokens: 1024, MaxTokens: 1024})
	r.Workload.Rate = 1
	r.run(time.Minute)
	r.Workload.Rate = 0
	r.run(2 * interval)
	r.CallDirectly(r.Decode, 20, 1024, 10*time.Second)
	r.run(20 * time.Second)
	wantEvidence(t, r.active(model.TransferStopped),
		"No KV has arrived since 2026-12-25 08:06:10 UTC, while decode computed 20,480 tokens itself, in 20 long prompts", "uncached tokens on average")
}

func TestPromptsUnderTheSetThresholdAreNeverLong(t *testing.T) {
	r := newRig(1, simulate.Deployment{}, simulate.Workload{Rate: 2, MinTokens: 256, MaxTokens: 270, SkipBelow: 256})
	r.decode.Policy.Thresholds.ShortPromptTokens, r.decode.Policy.Thresholds.ShortPromptSet = 256, true
	r.run(5 * time.Minute)
	r.Workload.MinTokens, r.Workload.MaxTokens = 240, 255
	r.run(10 * time.Minute)
	r.wantRaised(t, 0)
}

func TestStopIsSuspectedBehindRisingExternalTokens(t *testing.T) {
	for name, share := range map[string]float64{"some prompts are in the offload tier": 0.5, "all are": 1} {
		t.Run(name, func(t *testing.T) {
			load := steady
			load.OffloadShare = share
			r := newRig(1, simulate.Deployment{Offload: true}, load).withSettings(true)
			r.run(5 * time.Minute)
			r.SetFault(simulate.ParamsNotIssued, 1)
			r.run(time.Minute)
			r.want(t, suspected)
			wantEvidence(t, r.active(model.TransferStopped), "external_kv_transfer still rose")
		})
	}
}

func TestHitsInACacheThatIsAskedFirstAreNoFault(t *testing.T) {
	load := steady
	load.Rate, load.OffloadShare = 0.2, 0.9
	r := newRig(1, simulate.Deployment{Offload: true, OffloadFirst: true}, load).withSettings(true)
	r.showPrefill = true
	r.run(10 * time.Hour)
	r.wantRaised(t, 0)
}

func TestEngineThatNeverReceivedKV(t *testing.T) {
	broken := func() *rig {
		r := newRig(1, simulate.Deployment{}, steady)
		r.SetFault(simulate.PrefillBypassed, 1)
		return r
	}
	setThreshold := func(r *rig, tokens float64) {
		r.decode.Policy.Thresholds.ShortPromptTokens, r.decode.Policy.Thresholds.ShortPromptSet = tokens, true
	}
	t.Run("only warns, since the router's threshold may be higher", func(t *testing.T) {
		r := broken().withSettings(true)
		r.run(time.Hour)
		r.want(t, suspected)
		wantEvidence(t, r.active(model.TransferStopped), "Set short_prompt_tokens")
	})
	t.Run("is critical above the set threshold, and well under a higher one", func(t *testing.T) {
		r := broken().withSettings(true)
		setThreshold(r, 256)
		r.run(6 * time.Minute)
		r.want(t, starved)
		setThreshold(r, 4096)
		r.run(interval)
		r.want(t)
	})
	t.Run("only warns without a declared role", func(t *testing.T) {
		r := broken().withSettings(false)
		setThreshold(r, 256)
		r.run(time.Hour)
		r.want(t, suspected)
		wantEvidence(t, r.active(model.TransferStopped), "kv_role kv_consumer")
	})
	t.Run("is found at the first look", func(t *testing.T) {
		r := broken().withSettings(true)
		r.Advance(time.Minute)
		r.look()
		wantEvidence(t, r.active(model.TransferStopped), "since the engine started")
	})
}

func TestLongStopIsNeverLearntAsNormal(t *testing.T) {
	r := warm(simulate.Deployment{}, simulate.Workload{Rate: 2, MinTokens: 1024, MaxTokens: 1024, Generation: 20 * time.Second})
	r.SetFault(simulate.PrefillBypassed, 1)
	r.run(10 * time.Hour)
	r.want(t, starved)

	r.restartKvscope()
	r.run(6 * time.Minute)
	r.want(t, starved)
	r.hideDecode = true
	r.run(time.Hour)
	r.want(t, starved)
	r.RestartDecode()
	r.hideDecode = false
	r.run(time.Minute)
	r.want(t, starved)

	r.SetFault(simulate.None, 0)
	r.run(5 * time.Minute)
	r.want(t)
	r.SetFault(simulate.PrefillBypassed, 1)
	r.run(15 * time.Second)
	r.want(t, suspected)
	r.wantRaised(t, 3)
}

func TestDecodeThatComputesMoreThanItUsedToIsAWarning(t *testing.T) {
	for seed := range uint64(60) {
		d := newDice(seed)
		load := simulate.Workload{Rate: d.between(0.1, 1000), MinTokens: int(d.between(50, 20_000)), Generation: d.seconds(0.2, 20), DirectShare: pick(d, 0, 0.05)}
		load.MaxTokens = load.MinTokens * pick(d, 1, 5)
		r := newRig(seed, simulate.Deployment{Release: pick(d, simulate.Current, simulate.V017, simulate.V014), Ranks: pick(d, 1, 4)}, load).withSettings(true)
		enough := time.Duration(max(60, 4*load.Generation.Seconds(), 400/load.Rate)) * time.Second
		r.run(enough)
		r.SetFault(simulate.PrefillBypassed, 0.4)
		r.run(enough)
		if f := r.active(model.TransferPartial); f == nil || f.Severity != model.Warning {
			t.Errorf("seed %d: a spill of 40%% gives %+v\n%s", seed, r.status.Findings, r)
		}
		r.SetFault(simulate.None, 0)
		r.run(2 * enough)
		r.want(t)
	}
}

func TestHeavySpillDoesNotFlap(t *testing.T) {
	for _, share := range []float64{0.6, 0.7, 0.8, 0.85, 0.9} {
		for _, rate := range []float64{0.5, 2, 50} {
			load := steady
			load.Rate = rate
			r := warm(simulate.Deployment{}, load)
			r.SetFault(simulate.PrefillBypassed, share)
			r.run(10 * time.Minute)
			r.raised = nil
			r.run(2 * time.Hour)
			if len(r.raised) > 2 || r.active(model.TransferPartial) == nil {
				t.Errorf("a spill of %g at %g a second raised %d more findings, and left %+v", share, rate, len(r.raised), r.status.Findings)
			}
		}
	}
}

func TestMonitoringWithLongPromptsIsNoFaultAtNight(t *testing.T) {
	day := simulate.Workload{Rate: 5, MinTokens: 300, MaxTokens: 3000, DirectShare: 0.005}
	r := warm(simulate.Deployment{}, day)
	r.run(time.Hour)
	r.Workload.Rate, r.Workload.DirectShare = day.Rate*day.DirectShare/2, 1
	r.run(8 * time.Hour)
	r.wantRaised(t, 0)
}

func TestStopThatBeginsBetweenDistantScrapesIsNoPartialLoss(t *testing.T) {
	r := warm(simulate.Deployment{}, steady)
	r.Advance(20 * time.Second)
	r.SetFault(simulate.ParamsNotForwarded, 1)
	r.Advance(20 * time.Second)
	r.run(time.Minute)
	r.want(t, suspected)
	r.wantRaised(t, 1)
}

func TestMendedStopLeavesNoPartialLoss(t *testing.T) {
	stop := func(r *rig) {
		r.SetFault(simulate.ParamsNotForwarded, 1)
		r.run(time.Minute)
	}
	pause := func(r *rig) {
		rate := r.Workload.Rate
		r.Workload.Rate = 0
		r.run(6 * time.Minute)
		r.Workload.Rate = rate
	}
	restart := func(r *rig) { r.RestartDecode() }
	hide := func(r *rig) {
		r.hideDecode = true
		r.run(2 * time.Minute)
		r.hideDecode = false
	}
	failTransfers := func(r *rig) {
		r.SetFault(simulate.TransferFails, 1)
		r.run(time.Minute)
	}
	for name, story := range map[string][]func(*rig){
		"it lapses and comes back":    {stop, pause, stop},
		"it lapses":                   {stop, pause},
		"it begins with a restart":    {restart, stop},
		"it outlasts a restart":       {stop, restart, stop},
		"it outlasts failed scrapes":  {stop, hide, stop},
		"it follows failed transfers": {failTransfers, stop},
		"transfers fail amid it":      {stop, failTransfers, stop},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(10) {
				d := newDice(seed)
				r := newRig(seed, simulate.Deployment{}, simulate.Workload{Rate: d.between(1, 50), MinTokens: 1000, MaxTokens: 4000, Generation: d.seconds(0.2, 20)})
				r.run(5 * time.Minute)
				for _, happen := range story {
					happen(r)
				}
				// The mend comes between two scrapes.
				r.Advance(d.seconds(0.1, 4))
				r.SetFault(simulate.None, 0)
				r.raised = nil
				r.run(10 * time.Minute)
				r.wantRaised(t, 0)
				r.want(t)
			}
		})
	}
}
