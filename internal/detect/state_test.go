package detect_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

const neverClaimed = "prefill blocks_stranded/never_claimed warning"

// inspected returns a rig that sees prefill alone, with its workers, after two healthy minutes.
func inspected(seed uint64, deployment simulate.Deployment, workload simulate.Workload) *rig {
	deployment.Inspectable = true
	r := newRig(seed, deployment, workload).withSettings(true)
	r.showPrefill, r.prefillAlone = true, true
	r.run(2 * time.Minute)
	return r
}

func small(rate float64) simulate.Workload {
	return simulate.Workload{Rate: rate, MinTokens: 50, MaxTokens: 60, Generation: time.Second}
}

// prepend puts entries in front of those of the simulation, on every rank.
func prepend(e *model.Engine, held []model.HeldRequest) {
	for i := range e.State.Value {
		rank := &e.State.Value[i]
		rank.Held = slices.Concat(held, rank.Held)
		rank.HeldCount = len(rank.Held)
	}
}

func entries(prefix string, count int, deadline float64) (held []model.HeldRequest) {
	for i := range count {
		held = append(held, model.HeldRequest{ID: fmt.Sprintf("%s-%d", prefix, i), Deadline: deadline})
	}
	return held
}

func TestLeakIsRaisedBeforeTheFirstExpiry(t *testing.T) {
	for seed := range uint64(100) {
		d := newDice(seed)
		load := small(d.between(2, 100))
		r := inspected(seed, simulate.Deployment{Ranks: 2, Push: seed%2 == 0}, load)
		r.Advance(time.Duration(d.IntN(50)) * simulate.Tick)
		r.SetFault(simulate.RequestDropped, 1)
		for r.look(); len(r.raised) == 0; r.run(interval) {
			if r.Prefill.Expired > 0 {
				break
			}
		}
		if r.Prefill.Expired > 0 {
			t.Fatalf("seed %d: at %g a second, an entry expired first", seed, load.Rate)
		}
		r.want(t, neverClaimed)
	}
}

func TestLeakLastsThroughIdlenessAndClearsWithTraffic(t *testing.T) {
	for _, release := range []simulate.Release{simulate.Current, simulate.V017, simulate.V011} {
		for _, rate := range []float64{0.1, 2} {
			r := inspected(1, simulate.Deployment{Release: release}, small(rate))
			r.SetFault(simulate.RequestDropped, 1)
			r.run(6 * time.Minute)
			r.want(t, neverClaimed)
			wantEvidence(t, &r.status.Findings[0], "No decode claimed the blocks of", " simulated-")

			r.SetFault(simulate.None, 0)
			r.Workload.Rate = 0
			r.run(time.Hour)
			r.want(t, neverClaimed)
			r.Workload.Rate = rate
			r.run(30 * time.Minute)
			r.want(t)
			r.wantRaised(t, 1)
		}
	}
}

func TestHealthChecksDoNotEndALeak(t *testing.T) {
	for _, readsMemory := range []bool{true, false} {
		load := small(2)
		load.HealthEvery = 2 * time.Second
		r := inspected(1, simulate.Deployment{}, load)
		r.Prefill.Inspectable, r.prefill.State = readsMemory, model.Reading[[]model.RankState]{}
		r.SetFault(simulate.RequestDropped, 1)
		r.run(3 * time.Minute)
		r.Workload.Rate = 0
		for d := newDice(1); r.Now().Sub(epoch) < time.Hour; r.look() {
			r.Advance(d.seconds(1, 6))
		}
		r.Workload.Rate = load.Rate
		r.run(3 * time.Minute)
		r.wantRaised(t, 1)
	}
}

func TestLeakEndsOnPromptsAsSmallAndSeldomAsHealthChecks(t *testing.T) {
	r := inspected(1, simulate.Deployment{}, simulate.Workload{Rate: 0.2, MinTokens: 20, MaxTokens: 25, Generation: time.Second})
	r.SetFault(simulate.RequestDropped, 1)
	r.run(10 * time.Minute)
	r.want(t, neverClaimed)
	r.SetFault(simulate.None, 0)
	r.run(10 * time.Minute)
	r.want(t)
}

func TestMendedLeakIsNotRaisedAgainByItsExpiries(t *testing.T) {
	r := inspected(1, simulate.Deployment{Release: simulate.V017}, small(2))
	r.SetFault(simulate.RequestDropped, 1)
	r.run(3 * time.Minute)
	r.SetFault(simulate.None, 0)
	r.run(20 * time.Minute)
	r.want(t)
	r.wantRaised(t, 1)
}

func TestLeakIsFoundSoonAfterKvscopeStarts(t *testing.T) {
	r := inspected(1, simulate.Deployment{}, small(2))
	r.SetFault(simulate.RequestDropped, 1)
	r.run(time.Minute)
	r.restartKvscope()
	r.run(interval)
	r.want(t, neverClaimed)
	if age := r.status.Engines[0].Holdings[0].OldestAge; age < 28*time.Second || age > 30*time.Second {
		t.Errorf("the oldest entry is taken to be %s old, want just under the lease", age)
	}
}

func TestSeverityFollowsTheCache(t *testing.T) {
	for _, test := range []struct {
		tokens   int
		severity model.Severity
		evidence string
	}{
		{500, model.Warning, "They pin under 1% of"},
		{25_000, model.Critical, "at this pace runs out in"},
	} {
		r := inspected(1, simulate.Deployment{}, simulate.Workload{Rate: 2, MinTokens: test.tokens, MaxTokens: test.tokens * 9 / 8})
		r.Workload.MinTokens = test.tokens * 3 / 4
		r.Workload.MaxTokens = r.Workload.MinTokens
		r.SetFault(simulate.RequestDropped, 1)
		for len(r.raised) == 0 {
			r.run(interval)
		}
		r.want(t, "prefill blocks_stranded/never_claimed "+string(test.severity))
		wantEvidence(t, &r.raised[0], test.evidence)
	}
}

func TestWithoutHeartbeatsAQueueThatMovesIsNoLeak(t *testing.T) {
	for seed := range uint64(5) {
		r := inspected(seed, simulate.Deployment{Release: simulate.V017}, small(1))
		r.Workload.QueueBeforeRead = true
		for r.Workload.Queue < 5*time.Minute {
			r.Workload.Queue += time.Second
			r.run(interval)
		}
		r.run(20 * time.Minute)
		r.wantRaised(t, 0)

		// Once the queue has gone, a leak is found as soon as ever.
		r.Workload.Queue = 0
		r.run(15 * time.Minute)
		r.SetFault(simulate.RequestDropped, 1)
		r.run(3 * time.Minute)
		r.want(t, neverClaimed)
	}
}

func TestLongDecodeQueueIsQuietAndShowsItsHeartbeats(t *testing.T) {
	load := small(2)
	load.ReadDelay = 13 * time.Minute
	r := inspected(1, simulate.Deployment{Lease: time.Minute}, load)
	r.run(time.Hour)
	r.wantRaised(t, 0)
	holding, held := r.status.Engines[0].Holdings[0], r.status.Engines[0].Engine.State.Value[0].HeldCount
	if holding.OldestAge < 12*time.Minute || holding.OldestAge > 13*time.Minute+time.Second || holding.Renewed < held*9/10 {
		t.Errorf("of %d entries that wait 13 minutes it shows %+v", held, holding)
	}
}

func TestLastEntriesOfAnIdleOldPrefillAreQuiet(t *testing.T) {
	for _, test := range []struct {
		release simulate.Release
		version string
	}{{simulate.V017, "0.17.0"}, {simulate.Current, "0.21.1"}} {
		r := inspected(1, simulate.Deployment{Release: test.release}, small(50))
		r.prefill.Version, r.Workload.Rate = test.version, 0
		batch := entries("last", 64, r.Clock()+r.Prefill.EffectiveLease().Seconds())
		r.editPrefill = func(e *model.Engine) { prepend(e, batch) }
		r.run(time.Hour)
		r.editPrefill, r.Workload.Rate = nil, 50
		r.run(time.Minute)
		r.wantRaised(t, 0)
	}
}

func TestBidirectionalDecodeIsQuiet(t *testing.T) {
	r := newRig(1, simulate.Deployment{Inspectable: true}, small(2)).withSettings(false)
	r.decode.Settings.Bidirectional = true
	var held []model.HeldRequest
	for turn := range 200 {
		held = append(held, entries(fmt.Sprint(turn), 5, r.Clock()+480)...)
		details := &model.ConnectorDetails{Kind: model.ConnectorPull, Lease: 30 * time.Second, Bidirectional: true}
		r.Advance(interval)
		r.decode.State = model.Reading[[]model.RankState]{Time: r.Now(), Value: []model.RankState{{Rank: "0", Clock: r.Clock(), Held: held, HeldCount: len(held), Details: details}}}
		r.look()
	}
	r.wantRaised(t, 0)
}

func TestExpiryBlockedBehindARenewedEntry(t *testing.T) {
	// So few of the requests that their share raises nothing.
	r := inspected(1, simulate.Deployment{}, small(100))
	lost := entries("lost", 10, r.Clock()+30)
	r.editPrefill = func(e *model.Engine) {
		prepend(e, append(entries("queued", 1, max(lost[0].Deadline, r.Clock()+20)), lost...))
	}
	r.run(30 * time.Second)
	r.want(t)
	r.run(15 * time.Second)
	r.want(t, "prefill blocks_stranded/expiry_blocked warning")
	wantEvidence(t, &r.status.Findings[0], "10 requests passed their deadline up to 15 s ago, and wait behind queued-0", "lost-0, lost-1, lost-2.")
	r.editPrefill = nil
	r.run(interval)
	r.want(t)
}

func TestRenewedWithoutEnd(t *testing.T) {
	r := inspected(1, simulate.Deployment{}, small(2))
	first := r.Clock() + 30
	r.editPrefill = func(e *model.Engine) { prepend(e, entries("stuck", 2, max(first, r.Clock()+20))) }
	r.run(9 * time.Minute)
	r.want(t)
	r.run(2 * time.Minute)
	r.want(t, "prefill blocks_stranded/renewed_without_end warning")
	wantEvidence(t, &r.status.Findings[0], "keep 2 requests alive", "stuck-0, stuck-1")
	r.editPrefill = nil
	r.run(interval)
	r.want(t)
}

func TestRanksDisagree(t *testing.T) {
	for _, release := range []simulate.Release{simulate.Current, simulate.V017} {
		r := inspected(1, simulate.Deployment{Release: release, Ranks: 2}, small(2))
		r.SetFault(simulate.RequestDropped, 1)
		// Only the first rank hears that decode is done.
		r.editPrefill = func(e *model.Engine) { e.State.Value[0].Held, e.State.Value[0].HeldCount = nil, 0 }
		r.run(30 * time.Second)
		r.want(t, "prefill blocks_stranded/ranks_disagree warning")
		wantEvidence(t, &r.status.Findings[0], "rank 0 holds 0, rank 1 holds")
	}
}

func TestEntriesThatAreClaimedAfterAllEndTheFinding(t *testing.T) {
	r := inspected(1, simulate.Deployment{Release: simulate.V017}, small(2))
	r.Workload.ReadDelay = 3 * time.Minute
	r.run(150 * time.Second)
	r.want(t, neverClaimed)
	r.Workload.ReadDelay = 0
	r.run(4 * time.Minute)
	r.want(t)
}

func TestEntriesBeyondAShortenedListKeepTheirAge(t *testing.T) {
	r := inspected(1, simulate.Deployment{Release: simulate.V017}, small(2))
	held, read := entries("long", 6, r.Clock()+480), 6
	r.editPrefill = func(e *model.Engine) { e.State.Value[0].Held, e.State.Value[0].HeldCount = held[:read], len(held) }
	r.run(30 * time.Second)
	read = 2
	r.run(30 * time.Second)
	held, read = held[2:], 4
	r.run(interval)
	if age := r.status.Engines[0].Holdings[0].OldestAge; age != time.Minute {
		t.Errorf("the oldest is %s old, want the minute since it was first seen", age)
	}
}

func TestMetricsTakeOverWhenMemoryCannotBeRead(t *testing.T) {
	r := inspected(1, simulate.Deployment{}, small(2))
	r.SetFault(simulate.RequestDropped, 1)
	r.run(25 * time.Second)
	r.want(t, neverClaimed)
	last := r.prefill.State
	last.Failure = model.Failf(model.ReasonDenied, "denied by the test")
	r.editPrefill = func(e *model.Engine) { e.State = last }
	r.run(10 * time.Minute)
	r.want(t, neverClaimed)
	r.SetFault(simulate.None, 0)
	r.run(5 * time.Minute)
	r.want(t)
	r.wantRaised(t, 1)
}

func TestPrefillAloneShowsThatItIssuesNoParameters(t *testing.T) {
	const stopped = "prefill transfer_stopped/params_not_issued critical"
	for _, rate := range []float64{0.1, 2, 500} {
		enough := time.Duration(max(20, 20/rate)) * time.Second
		r := inspected(1, simulate.Deployment{Ranks: 2}, small(rate))
		r.SetFault(simulate.ParamsNotIssued, 1)
		r.run(10 * enough)
		r.want(t, stopped)

		r.Workload.Rate = 0
		r.restartKvscope()
		r.run(time.Hour)
		r.want(t, stopped)
		wantEvidence(t, &r.status.Findings[0], "since the engine started")

		r.RestartPrefill()
		r.Workload.Rate = rate
		r.run(enough)
		r.want(t, stopped)
		r.SetFault(simulate.None, 0)
		r.run(2 * enough)
		r.want(t)
		r.wantRaised(t, 2)
	}
}

func TestNoFalseFindingFromLiveState(t *testing.T) {
	hours := *healthyHours / 4
	if testing.Short() {
		hours = 10
	}
	eachSeed(hours, func(seed uint64) {
		d := newDice(seed)
		usual := small(d.between(0.1, 50))
		usual.CancelShare, usual.HealthEvery = pick(d, 0, 0.01, 0.05), pick(d, 0, 10*time.Second)
		r := inspected(seed, simulate.Deployment{Release: pick(d, simulate.Current, simulate.Current, simulate.V017, simulate.V011), Ranks: pick(d, 1, 2)}, usual)
		var story []string
		for end := epoch.Add(time.Hour); r.Now().Before(end) && len(r.raised) == 0; {
			r.Workload = usual
			phase := pick(d, "usual", "idle", "another rate", "queue", "prefill restarts", "kvscope restarts")
			story = append(story, fmt.Sprintf("%s %s", r.Now().Sub(epoch), phase))
			switch phase {
			case "idle":
				r.Workload.Rate = 0
			case "another rate":
				r.Workload.Rate *= d.between(0.02, 5)
			case "queue":
				// Without heartbeats, what an idle engine has not seen read cannot be told from a leak.
				if r.Prefill.Release == simulate.Current {
					r.Workload.ReadDelay = d.seconds(1, 120)
				}
			case "prefill restarts":
				r.RestartPrefill()
			case "kvscope restarts":
				r.restartKvscope()
			}
			r.run(d.seconds(20, 600))
		}
		if len(r.raised) > 0 {
			f := r.raised[0]
			t.Errorf("seed %d: false %s/%s at %s: %q\n%s\n%q", seed, f.Kind, f.Cause, f.RaisedAt.Sub(epoch), f.Evidence, r, story)
		}
	})
}

// The orphans of an earlier fault stay until the engine restarts.
func TestOldOrphansAreNotCountedAgain(t *testing.T) {
	for name, hide := range map[string]func(*model.Engine){
		"a failed scrape": func(e *model.Engine) { e.Metrics.Failure = model.Failf(model.ReasonTimeout, "by the test") },
		"a long queue":    func(e *model.Engine) { e.Metrics.Value.Gauges[model.WaitingRequests] = 200 },
	} {
		t.Run(name, func(t *testing.T) {
			r := inspected(1, simulate.Deployment{}, small(2))
			r.SetFault(simulate.ParamsNotIssued, 1)
			r.run(2 * time.Minute)
			r.SetFault(simulate.None, 0)
			r.run(time.Hour)
			for range 2 {
				r.editPrefill = hide
				r.run(3 * interval)
				r.editPrefill = nil
				r.run(time.Minute)
				r.want(t)
				r.restartKvscope()
			}
			r.wantRaised(t, 1)
		})
	}
}

func withoutMetrics(reason model.Reason) func(*model.Engine) {
	return func(e *model.Engine) {
		e.Metrics = model.Reading[model.Metrics]{Failure: model.Failf(reason, "by the test")}
	}
}

func TestUnissuedParametersEndWithoutMetrics(t *testing.T) {
	load := small(50)
	load.ReadDelay = time.Second
	r := inspected(1, simulate.Deployment{}, load)
	r.editPrefill = withoutMetrics(model.ReasonNoHTTP)
	r.restartKvscope()
	r.SetFault(simulate.ParamsNotIssued, 1)
	r.run(2 * time.Minute)
	r.want(t, "prefill transfer_stopped/params_not_issued critical")
	r.SetFault(simulate.None, 0)
	r.RestartPrefill()
	r.run(time.Minute)
	r.want(t)
}

func TestCauseOutlastsItsEntries(t *testing.T) {
	r := inspected(1, simulate.Deployment{}, small(1))
	r.Workload.Rate = 0
	lost := entries("lost", 30, r.Clock()+30)
	r.editPrefill = func(e *model.Engine) {
		prepend(e, append(entries("queued", 1, max(lost[0].Deadline, r.Clock()+20)), lost...))
	}
	r.run(time.Minute)
	r.editPrefill = nil
	r.run(time.Minute)
	r.want(t, "prefill blocks_stranded/expiry_blocked warning")
	wantEvidence(t, &r.status.Findings[0], "UTC: 30 requests passed their deadline")

	r.Workload.Rate = 1
	r.SetFault(simulate.RequestDropped, 1)
	r.run(time.Minute)
	r.want(t, neverClaimed)
}

// Up to vLLM 0.26 a rank on another node takes deadlines from the scheduler's clock.
func TestDeadlinesFromAnotherClock(t *testing.T) {
	r := inspected(1, simulate.Deployment{}, small(20))
	cancelled := entries("cancelled", 10, r.Clock()+3*24*3600)
	r.editPrefill = func(e *model.Engine) { prepend(e, cancelled) }
	r.run(9 * time.Minute)
	r.want(t)
	r.run(2 * time.Minute)
	r.want(t, "prefill blocks_stranded/expiry_blocked warning")
	wantEvidence(t, &r.status.Findings[0], "another node's clock", "cancelled-0")
}

func withoutDeadlines(e *model.Engine) {
	for i := range e.State.Value {
		rank := &e.State.Value[i]
		for _, held := range rank.Held {
			if held.Deadline < rank.Clock {
				rank.Overdue++
			}
		}
		rank.Clock = 0
	}
}

func TestEntriesThatCannotShowALeakCoverNothing(t *testing.T) {
	for name, test := range map[string]struct {
		release simulate.Release
		edit    func(*model.Engine)
		want    model.Judgement
	}{
		"whole":                      {simulate.Current, func(*model.Engine) {}, model.Healthy},
		"no deadlines":               {simulate.Current, withoutDeadlines, model.Blind},
		"no deadlines or settings":   {simulate.V017, withoutDeadlines, model.Blind},
		"no deadlines or heartbeats": {simulate.V017, func(e *model.Engine) { withoutDeadlines(e); e.Settings.AbortTimeout = time.Minute }, model.Healthy},
		"no ids":                     {simulate.V017, func(e *model.Engine) { e.State.Value[0].Held, e.State.Value[0].HeldCount = nil, 3 }, model.Blind},
	} {
		r := inspected(1, simulate.Deployment{Release: test.release}, small(2))
		r.editPrefill = func(e *model.Engine) { test.edit(e); withoutMetrics(model.ReasonNoHTTP)(e) }
		r.run(interval)
		for _, verdict := range r.status.Engines[0].Verdicts {
			if verdict.Kind == model.BlocksStranded && verdict.Judgement != test.want {
				t.Errorf("%s: got %+v, want the judgement %d", name, verdict, test.want)
			}
		}
	}
}

func TestCounterAloneWeighsTheCacheAndSaysWhatIsMissing(t *testing.T) {
	for name, test := range map[string]struct {
		edit            func(*model.Engine)
		cause, evidence string
	}{
		"denied": {func(e *model.Engine) {
			e.State = model.Reading[[]model.RankState]{Failure: model.Failf(model.ReasonDenied, "grant it a right")}
		}, "undetermined", "grant it a right"},
		"no deadlines": {withoutDeadlines, "never_claimed", " simulated-"},
	} {
		t.Run(name, func(t *testing.T) {
			r := inspected(1, simulate.Deployment{}, small(2))
			r.editPrefill = test.edit
			r.restartKvscope()
			r.run(time.Minute)
			r.SetFault(simulate.RequestDropped, 1)
			r.run(2 * time.Minute)
			r.want(t, "prefill blocks_stranded/"+test.cause+" warning")
			wantEvidence(t, &r.status.Findings[0], test.evidence)

			r.editPrefill = func(e *model.Engine) { test.edit(e); e.Metrics.Value.Gauges[model.CacheUsage] = 0.99 }
			r.run(interval)
			r.want(t, "prefill blocks_stranded/"+test.cause+" critical")
		})
	}
}

func TestIDsOutlastTheWorkers(t *testing.T) {
	r := inspected(1, simulate.Deployment{}, small(2))
	r.SetFault(simulate.RequestDropped, 1)
	r.run(2 * time.Minute)
	last := r.prefill.State
	last.Failure = model.Failf(model.ReasonNoProcess, "ended by the test")
	r.editPrefill = func(e *model.Engine) { e.State = last }
	r.run(interval)
	r.want(t, neverClaimed)
	wantEvidence(t, &r.status.Findings[0], " simulated-")
}

// Ranks are read one after another, and entries may leave in between.
func TestRanksThatAreReadAMomentApartAgree(t *testing.T) {
	r := inspected(1, simulate.Deployment{Ranks: 2}, small(100))
	r.SetFault(simulate.RequestDropped, 1)
	r.editPrefill = func(e *model.Engine) {
		later := &e.State.Value[1]
		later.Held = slices.DeleteFunc(slices.Clone(later.Held), func(held model.HeldRequest) bool { return held.Deadline < later.Clock+0.3 })
		later.HeldCount = len(later.Held)
	}
	r.run(time.Minute)
	r.want(t, neverClaimed)
}
