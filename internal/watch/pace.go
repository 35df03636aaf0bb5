package watch

import (
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// Some sources are costly, and only tell more of a fault that a cheaper one shows first. They rest while
// all is calm. Without a judge that calls Heed nothing rests, so that `record` and `doctor` miss nothing.

const (
	// restingRounds makes 15 s at the default interval, which is Prometheus's usual one. No rest is longer than longestRest.
	restingRounds, longestRest = 3, 15 * time.Second
	// calmRounds without a sign of trouble come before any rest.
	calmRounds = 12
	// An extra round comes after a fifth of the interval, which is `doctor`'s pace by default.
	catchUpsPerInterval = 5
)

// Heed takes what the detectors made of the latest Round. Only the function that Run calls may call it.
// A sign of trouble in any engine ends the rest of all, since they share links, and are each other's peers.
func (w *Watcher) Heed(status *model.Status) {
	w.calm++
	// A warning may stand for weeks, as one about a setting does.
	isFault := func(f model.Finding) bool { return f.Severity == model.Critical || f.RaisedAt.Equal(status.Time) }
	if slices.ContainsFunc(status.Findings, isFault) || slices.ContainsFunc(status.Engines, isUnsettled) {
		w.calm = 0
	}
}

func isUnsettled(a model.Assessment) bool {
	hasEvents := func(batch model.LogBatch) bool { return len(batch.Events) > 0 }
	// A headless node never serves metrics.
	down := a.Engine.Metrics.Down()
	return a.Restarted || a.PathInDoubt || down != nil && down.Reason != model.ReasonNoHTTP || slices.ContainsFunc(a.Engine.Log.Value, hasEvents)
}

func (w *Watcher) isCalm() bool { return w.calm > calmRounds }

// rests reports whether what may rest is left out of this round. All such sources are read in the same rounds.
func (w *Watcher) rests() bool {
	every := min(restingRounds, int(longestRest/w.Interval))
	return w.isCalm() && every > 1 && w.calm%every != 0
}

// catchUp returns when an extra round is due, or nil. One is if the round that showed trouble left sources out.
func (w *Watcher) catchUp(rested bool) <-chan time.Time {
	if !rested || w.isCalm() {
		return nil
	}
	return time.After(w.Interval / catchUpsPerInterval)
}
