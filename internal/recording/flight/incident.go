package flight

import (
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
)

const (
	// joinWithin is how soon after an incident began a finding in its pool is taken for a part of it.
	// Symptoms follow their cause by up to a lease, and the lookback's length is ample for that.
	joinWithin = Lookback
	// Recording ends afterEnd after the last finding has cleared, and at the latest afterChange after one was last raised or changed.
	afterEnd, afterChange = 2 * time.Minute, 30 * time.Minute
	// incidentBudgets is how many times the lookback's bytes one incident may take.
	incidentBudgets = 2
)

// incident is findings that were raised together, with the recording of their time.
type incident struct {
	id       string
	pool     string
	findings []model.Finding
	// began, changed and ended are by the rounds' clock. ended is zero while a finding is active.
	began, changed, ended time.Time

	segments  []*recording.Segment
	recording bool

	// repeats is set if an earlier one shows all that it does. lastRepeat is when it, or its latest repeat, began.
	repeats    bool
	lastRepeat time.Time
}

// follow brings the incidents up to date. Remarks and muted findings begin none.
func (r *Recorder) follow(now time.Time, current []model.Finding, events []detect.Event) {
	for _, event := range events {
		f, recorded := event.Finding, false
		for _, in := range r.incidents {
			if in.update(f) {
				in.note(now, event.Change)
				recorded = recorded || in.recording
			}
		}
		// A finding that changes after its recording has ended, as when a ticket turns into a page, gets a new one.
		if !recorded && event.Change != detect.Cleared && f.Severity != model.Info {
			in := r.incidentFor(now, f)
			in.findings, in.changed = append(in.findings, f), now
			r.makeRoom()
		}
	}
	// Evidence changes without an event.
	for _, in := range r.incidents {
		for i := 0; i < len(current) && in.ended.IsZero(); i++ {
			in.update(current[i])
		}
	}
}

// update reports whether the finding is one of the incident's.
func (in *incident) update(f model.Finding) bool {
	i := slices.IndexFunc(in.findings, f.Continues)
	if i >= 0 {
		in.findings[i] = f
	}
	return i >= 0
}

func (in *incident) note(now time.Time, change detect.Change) {
	if change != detect.Cleared {
		in.changed = now
	} else if !slices.ContainsFunc(in.findings, func(f model.Finding) bool { return f.ClearedAt == nil }) {
		in.ended = now
	}
}

// incidentFor returns the incident that a new finding belongs to, which may be a new one.
func (r *Recorder) incidentFor(now time.Time, f model.Finding) *incident {
	for _, in := range slices.Backward(r.incidents) {
		if in.takes(now, f) {
			return in
		}
	}
	fresh := &incident{id: newID(now), pool: f.Pool, began: now, lastRepeat: now, segments: slices.Clone(r.recent), recording: true}
	r.incidents = append(r.incidents, fresh)
	return fresh
}

// newID has a random part, which keeps the downloads from several nodes apart.
func newID(now time.Time) string {
	const randomLetters = 6
	return now.UTC().Format("20060102T150405Z") + "-" + strings.ToLower(rand.Text()[:randomLetters])
}

// takes reports whether a new finding is part of the incident. A setting that is wrong
// stays so for its engine's life, and must not tie together the faults of that time.
func (in *incident) takes(now time.Time, f model.Finding) bool {
	goesOn := func(other model.Finding) bool {
		return other.ClearedAt == nil && (other.Kind != model.Misconfigured || f.Kind == model.Misconfigured)
	}
	comesAgain := func(other model.Finding) bool {
		return other.ClearedAt != nil && other.Engine == f.Engine && other.Kind == f.Kind
	}
	return in.recording && in.pool == f.Pool && now.Sub(in.began) <= joinWithin &&
		slices.ContainsFunc(in.findings, goesOn) && !slices.ContainsFunc(in.findings, comesAgain)
}

// add takes the next segment, if the incident is still being recorded.
func (in *incident) add(segment *recording.Segment, mostBytes int) {
	if !in.recording {
		return
	}
	in.segments = append(in.segments, segment)
	now, limit := segment.To, afterChange
	if !slices.ContainsFunc(in.findings, func(f model.Finding) bool { return f.Kind != model.Misconfigured }) {
		limit = afterEnd // a setting has no course to follow
	}
	over := !in.ended.IsZero() && now.Sub(in.ended) >= afterEnd
	in.recording = !over && now.Sub(in.changed) < limit && bytesOf(in.segments) < mostBytes
}
