package flight

import (
	"cmp"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
)

// This file decides which incidents are dropped.

const (
	// MostIncidents are kept.
	MostIncidents = 16
	// mostBytes bounds all their recordings. It is an eighth of the chart's limit on memory.
	mostBytes = 64 << 20
	// repeatWithin is how soon a fault must come back to be the same one, flapping.
	repeatWithin = time.Hour
)

// makeRoom never drops the newest incident. It drops repeats first, so that a flapping finding pushes out neither
// its own first incident nor more than one other. Then go those that have ended, by when their fault was last seen.
func (r *Recorder) makeRoom() {
	for len(r.incidents) > MostIncidents || len(r.incidents) > 1 && r.incidentBytes() > mostBytes {
		r.findRepeats()
		least := slices.MinFunc(r.incidents[:len(r.incidents)-1], func(a, b *incident) int {
			return cmp.Or(cmp.Compare(a.worth(r.lastRound), b.worth(r.lastRound)), a.lastRepeat.Compare(b.lastRepeat))
		})
		r.incidents = slices.DeleteFunc(r.incidents, func(in *incident) bool { return in == least })
	}
}

// findRepeats asks anew each time, since what began as one more repeat may have turned into something worse.
func (r *Recorder) findRepeats() {
	for i, in := range r.incidents {
		first := slices.IndexFunc(r.incidents[:i], func(earlier *incident) bool {
			return in.began.Sub(earlier.lastRepeat) <= repeatWithin && earlier.showsAllOf(in)
		})
		in.repeats = first >= 0
		if in.repeats && in.began.After(r.incidents[first].lastRepeat) {
			r.incidents[first].lastRepeat = in.began
		}
	}
}

func (in *incident) showsAllOf(other *incident) bool {
	return in.pool == other.pool && !slices.ContainsFunc(other.findings, func(f model.Finding) bool {
		return !slices.ContainsFunc(in.findings, func(own model.Finding) bool {
			return own.Kind == f.Kind && (own.Cause == f.Cause || f.Cause == model.Undetermined) && own.Severity.Compare(f.Severity) >= 0
		})
	})
}

type worth int

const (
	endedRepeat worth = iota
	activeRepeat
	ended
	active
	firstOfFlapping
)

func (in *incident) worth(now time.Time) worth {
	switch {
	case in.repeats && !in.ended.IsZero():
		return endedRepeat
	case in.repeats:
		return activeRepeat
	case in.lastRepeat.After(in.began) && now.Sub(in.lastRepeat) <= repeatWithin:
		return firstOfFlapping
	case in.ended.IsZero():
		return active
	default:
		return ended
	}
}

// incidentBytes counts once the segments that incidents share.
func (r *Recorder) incidentBytes() (bytes int) {
	counted := map[*recording.Segment]bool{}
	for _, in := range r.incidents {
		for _, segment := range in.segments {
			if !counted[segment] {
				counted[segment], bytes = true, bytes+segment.Bytes
			}
		}
	}
	return bytes
}
