package logged

import (
	"cmp"
	"maps"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// totals count what an engine's log has said since kvscope began to follow it.
type totals struct {
	model.LogTotals
	// heard is when each series with a peer last rose.
	heard map[model.LogFailure]time.Time
}

const (
	// Series with a peer are capped, and go once that peer has been quiet for a while.
	maxPeerSeries = 64
	peerPatience  = time.Hour
)

func (t *totals) add(batch model.LogBatch, now time.Time) {
	t.Facts = batch.Facts
	t.Skipped.Add(batch.Skipped)
	if len(batch.Events) == 0 {
		return
	}
	// A Status keeps the map that it was given.
	failures := make(map[model.LogFailure]float64, len(t.Failures)+1)
	maps.Copy(failures, t.Failures)
	t.Failures = failures
	for _, event := range batch.Events {
		if event.Old {
			continue
		}
		series := model.LogFailure{Kind: event.Kind, Cause: event.Cause, Peer: cmp.Or(event.Peer.EngineID, event.Peer.Address)}
		if _, known := t.heard[series]; !known && len(t.heard) >= maxPeerSeries {
			series.Peer = ""
		}
		failures[series] += float64(event.Count)
		if series.Peer != "" {
			if t.heard == nil {
				t.heard = map[model.LogFailure]time.Time{}
			}
			t.heard[series] = now
		}
	}
}

func (t *totals) forgetPeers(now time.Time) {
	for series, heard := range t.heard {
		if now.Sub(heard) > peerPatience {
			t.Failures = maps.Clone(t.Failures)
			delete(t.Failures, series)
			delete(t.heard, series)
		}
	}
}
