// Package flight is the flight recorder. It keeps the last minutes of what kvscope read, in
// memory. When a finding is raised, it keeps those and the minutes after as an incident.
package flight

import (
	"slices"
	"sync"
	"time"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
	"github.com/kvscope/kvscope/internal/watch"
)

const (
	// Lookback is how much is kept from before a finding.
	Lookback = 5 * time.Minute
	// The tape is cut this often. A longer segment packs better, but waits unpacked for longer.
	segmentSpan = 30 * time.Second

	// The lookback may take serverBytes for each server, as if there were at least fewestServers and at most
	// mostServers. Beyond that it gets shorter. At the default interval a server of one rank takes a quarter of that.
	serverBytes, fewestServers, mostServers = 512 << 10, 8, 40
	// The text that waits to be packed may take this part of the lookback's bytes, on top of them.
	uncutParts = 4

	// clockStep is the least jump of the wall clock that would mislead a replay, which has no other.
	clockStep = 2 * time.Second
)

// Recorder is safe for concurrent use.
type Recorder struct {
	mu   sync.Mutex
	tape *recording.Tape
	// recent are the segments of the lookback, the oldest first, and budget the bytes that they may take.
	recent []*recording.Segment
	budget int
	// incidents has the oldest first.
	incidents []*incident
	lastRound time.Time
}

// New returns the recorder of a node.
func New(node string) *Recorder { return &Recorder{tape: recording.NewTape(node)} }

// Record takes a round, the config in force, and what the detectors made of it. After an error, a part of the round is missing.
func (r *Recorder) Record(round watch.Round, cfg *config.Config, status *model.Status, events []detect.Event) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := round.Time
	if clockWasSet(r.lastRound, now) {
		r.beginAnew()
	}
	r.lastRound, r.budget = now, serverBytes*min(max(len(round.Servers), fewestServers), mostServers)

	err := r.tape.Round(round, cfg)
	r.follow(now, status.Findings, events)
	if span, bytes := r.tape.Uncut(); span >= segmentSpan || bytes >= r.budget/uncutParts {
		r.cut()
	}
	return err
}

func clockWasSet(before, now time.Time) bool {
	byWall := now.Round(0).Sub(before.Round(0)) // Round drops the monotonic reading
	return !before.IsZero() && (byWall < 0 || (byWall-now.Sub(before)).Abs() >= clockStep)
}

// beginAnew ends all recordings, so that none has the times of two clocks.
func (r *Recorder) beginAnew() {
	r.cut()
	r.recent = nil
	for _, in := range r.incidents {
		in.recording = false
	}
}

// cut packs the latest rounds, and gives them to the lookback and to each incident that is being recorded.
func (r *Recorder) cut() {
	segment := r.tape.Cut()
	if segment == nil {
		return
	}
	for _, in := range r.incidents {
		in.add(segment, incidentBudgets*r.budget)
	}
	r.recent = append(r.recent, segment)
	for len(r.recent) > 1 && (segment.To.Sub(r.recent[1].From) >= Lookback || bytesOf(r.recent) > r.budget) {
		r.recent = slices.Delete(r.recent, 0, 1)
	}
	r.makeRoom()
}

func bytesOf(segments []*recording.Segment) (bytes int) {
	for _, segment := range segments {
		bytes += segment.Bytes
	}
	return bytes
}
