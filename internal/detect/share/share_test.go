package share

import (
	"testing"
	"time"
)

func TestATallyMustBeLargeAndAboveChance(t *testing.T) {
	test := Test{Fewest: 8, Share: 0.3, Usual: 0.2}
	for tally, want := range map[Tally]bool{
		{7, 7}: false, {8, 8}: true,
		{37, 100}: false, {39, 100}: true,
		{2900, 10_000}: false, {3000, 10_000}: true,
		{}: false,
	} {
		if test.Holds(tally) != want {
			t.Errorf("%v of %v: holds is not %t", tally.Bad, tally.Total, want)
		}
	}
}

func TestOneBurstIsNotSustained(t *testing.T) {
	var e Episode
	for step := range LastingSteps {
		if e.Sustained(8) {
			t.Fatalf("sustained after %d steps", step)
		}
		e.Accumulate(time.Time{}, Of(1000, 1000), 0.05, 8)
	}
	if !e.Sustained(8) {
		t.Error("not sustained")
	}
}

func TestOnlyGoodRequestsEndAnEpisode(t *testing.T) {
	e := Episode{Tally: Of(100, 100), Excess: 16, Raised: true}
	for range 1000 {
		e.Recover(Tally{}, 0.025, 0.05, 8)
	}
	if !e.Raised {
		t.Fatal("idleness ended it")
	}
	for range LastingSteps {
		e.Recover(Of(0, 10), 0.025, 0.05, 8)
	}
	if e.Raised {
		t.Error("30 good requests did not end it")
	}
}
