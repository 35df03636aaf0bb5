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

func TestLargerArrivalsDoNotHideAStopOfTheUsualSize(t *testing.T) {
	for _, release := range []simulate.Release{simulate.Current, simulate.V017, simulate.V011} {
		for _, usual := range []int{300, 400, 500, 700, 1000, 2500} {
			t.Run(fmt.Sprint(release, " ", usual), func(t *testing.T) {
				r := newRig(1, simulate.Deployment{Release: release}, sized(8*usual))
				r.run(30 * time.Second)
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
