// Package watchtest runs sources in tests, a round at a time.
package watchtest

import (
	"cmp"
	"errors"
	"iter"
	"log/slog"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/watch"
)

// Rounds starts a Watcher, and returns a function that runs its next round. Call it inside synctest.Test: time then
// passes only while all reads are done or blocked on a channel, so no round is early or late.
func Rounds(t *testing.T, options watch.Options) (next func() watch.Round) {
	options.Node, options.Logger = "node", cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Interval, options.Timeout = cmp.Or(options.Interval, 5*time.Second), cmp.Or(options.Timeout, 4*time.Second)
	watcher, err := watch.New(options)
	if err != nil {
		t.Fatal(err)
	}
	pull, stop := iter.Pull(func(yield func(watch.Round) bool) {
		_ = watcher.Run(t.Context(), func(round watch.Round) error { // it fails only if this does
			if !yield(round) {
				return errors.New("the test has ended")
			}
			return nil
		})
	})
	t.Cleanup(stop)
	return func() watch.Round {
		round, _ := pull()
		return round
	}
}
