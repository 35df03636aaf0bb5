package detect_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/simulate"
)

func sized(tokens int) simulate.Workload {
	return simulate.Workload{Rate: 2, MinTokens: tokens, MaxTokens: tokens}
}

func TestLargerArrivalsDoNotHideAStopOfTheSizeThatCameLast(t *testing.T) {
	for _, release := range []simulate.Release{simulate.Current, simulate.V017} {
		for usual, larger := range map[int]time.Duration{300: time.Minute, 400: 3 * time.Hour, 500: 30 * time.Second, 700: time.Minute, 1000: 3 * time.Hour, 2500: time.Minute} {
			t.Run(fmt.Sprint(release, " ", usual), func(t *testing.T) {
				r := newRig(1, simulate.Deployment{Release: release}, sized(8*usual))
				r.run(larger)
				r.Workload = sized(usual)
				r.run(time.Minute)
				r.SetFault(simulate.ParamsNotForwarded, 1)
				r.run(3 * interval)
				r.want(t, "decode transfer_stopped/undetermined critical")
			})
		}
	}
}

func TestAStopAtTheTopOfABucketIsFoundFromLifetimeCountersAlone(t *testing.T) {
	r := newRig(1, simulate.Deployment{}, sized(4000))
	r.Advance(30 * time.Second)
	r.Workload = sized(500)
	r.Advance(time.Minute)
	r.SetFault(simulate.ParamsNotForwarded, 1)
	r.run(3 * interval)
	r.want(t, "decode transfer_stopped/undetermined critical")
}

func TestPromptsUnderTheSmallestArrivalsMayStillBeShort(t *testing.T) {
	r := newRig(1, simulate.Deployment{}, sized(4000))
	r.run(30 * time.Second)
	r.Workload = sized(420)
	r.run(time.Minute)
	r.Workload = sized(380)
	r.Workload.SkipBelow = 400
	r.run(10 * time.Minute)
	r.wantRaised(t, 0)
}
