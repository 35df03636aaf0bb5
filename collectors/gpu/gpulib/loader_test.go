package gpulib

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

func TestASlowFailureIsRetriedSeldomAndInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const interval = 5 * time.Second
		attempts := make(chan struct{}, 100)
		loader := Loader{Interval: interval, Load: func() *model.Failure {
			attempts <- struct{}{}
			time.Sleep(3 * time.Second)
			return model.Failf(model.ReasonUnreachable, "no")
		}}
		for round := range 20 {
			// The clock is synctest's.
			began := time.Now()
			if failure := loader.Ensure(t.Context()); failure.Reason != model.ReasonUnreachable || round > 0 && time.Since(began) > retryPatience {
				t.Errorf("round %d: %v after %v", round, failure, time.Since(began))
			}
			time.Sleep(interval)
		}
		if len(attempts) != 3 {
			t.Errorf("%d attempts in 20 rounds, want 3", len(attempts))
		}
	})
}
