package flight

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
)

// script raises and clears findings without any engine.
type script struct {
	*Recorder
	t      *testing.T
	now    time.Time
	active []model.Finding
	// scrape, if set, gives the text of one server in each round.
	scrape func() []byte
}

var noConfig = &config.Config{}

func newScript(t *testing.T) *script { return &script{Recorder: New("node"), t: t, now: start} }

func (s *script) round(events ...detect.Event) {
	s.now = s.now.Add(interval)
	round := watch.Round{Time: s.now}
	if s.scrape != nil {
		round.Servers = []watch.Server{{Scrape: s.scrape()}}
		round.Servers[0].Name, round.Servers[0].Metrics.Time = "engine", s.now
	}
	must(s.t, s.Record(round, noConfig, &model.Status{Findings: s.active}, events))
}

func (s *script) wait(length time.Duration) {
	for range length / interval {
		s.round()
	}
}

func (s *script) raise(engine string, kind model.Kind, severity model.Severity) {
	pool, _, _ := strings.Cut(engine, "-")
	s.active = append(s.active, model.Finding{Engine: engine, Pool: pool, Kind: kind, Severity: severity, RaisedAt: s.now})
	s.round(detect.Event{Change: detect.Raised, Finding: s.active[len(s.active)-1]})
}

// clear ends the finding that was raised last.
func (s *script) clear() {
	f := s.active[len(s.active)-1]
	s.active, f.ClearedAt = s.active[:len(s.active)-1], new(s.now)
	s.round(detect.Event{Change: detect.Cleared, Finding: f})
}

func (s *script) flap(engine string, kind model.Kind, times int) {
	for range times {
		s.raise(engine, kind, model.Warning)
		s.clear()
		s.wait(time.Minute)
	}
}

// engines lists each incident's, the oldest incident first.
func (s *script) engines() (all []string) {
	for _, in := range slices.Backward(s.Incidents()) {
		var names []string
		for _, f := range in.Findings {
			names = append(names, f.Engine)
		}
		slices.Sort(names)
		all = append(all, strings.Join(names, "+"))
	}
	return all
}

func TestFindingsShareAnIncidentOnlyIfTheyOverlapInOnePool(t *testing.T) {
	s := newScript(t)
	s.raise("a-remark", model.Misconfigured, model.Info)
	s.raise("a-setting", model.Misconfigured, model.Warning)
	s.raise("a-1", model.TransferStopped, model.Critical)
	s.raise("a-2", model.BlocksStranded, model.Warning)
	s.raise("b-1", model.TransferStopped, model.Critical)
	s.clear()
	s.clear()
	s.clear()
	s.raise("a-3", model.TransferStopped, model.Critical)
	s.wait(joinWithin)
	s.raise("a-4", model.TransferStopped, model.Critical)
	if diff := cmp.Diff([]string{"a-setting", "a-1+a-2", "b-1", "a-3", "a-4"}, s.engines()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestLongFindingIsFollowedAndRecordedAgainWhenItWorsens(t *testing.T) {
	s := newScript(t)
	s.raise("a-1", model.BlocksStranded, model.Warning)
	s.wait(time.Hour)
	s.active[0].Evidence = []string{"the latest"}
	s.round()
	if in := s.Incidents()[0]; in.Recording || in.To.Sub(in.From) > afterChange+2*segmentSpan || in.Findings[0].Evidence == nil {
		t.Errorf("after an hour: %+v", in)
	}
	s.active[0].Severity = model.Critical
	s.round(detect.Event{Change: detect.Updated, Finding: s.active[0]})
	s.clear()
	incidents := s.Incidents()
	if len(incidents) != 2 || !incidents[0].Recording || incidents[0].Findings[0].ClearedAt == nil || incidents[1].Findings[0].ClearedAt == nil {
		t.Errorf("after it has turned critical and cleared: %+v", incidents)
	}
}

func TestWrongSettingIsRecordedOnlyBriefly(t *testing.T) {
	s := newScript(t)
	s.raise("a-1", model.Misconfigured, model.Warning)
	s.wait(afterEnd + 2*segmentSpan)
	if in := s.Incidents()[0]; in.Recording {
		t.Errorf("got %+v", in)
	}
}

func TestFlappingPushesOutNeitherItsFirstIncidentNorOthers(t *testing.T) {
	s := newScript(t)
	s.flap("a-before", model.EngineHung, 1)
	s.flap("a-first", model.TransferFailed, 1)
	s.flap("a-again", model.TransferFailed, 100)
	s.raise("a-again", model.TransferFailed, model.Warning)
	s.raise("a-worse", model.HandshakeFailed, model.Critical)
	s.clear()
	s.clear()
	s.flap("a-again", model.TransferFailed, 100)
	s.flap("a-last", model.TransferFailed, 1)
	got := s.engines()
	if len(got) != MostIncidents || !slices.Equal(got[:3], []string{"a-before", "a-first", "a-again+a-worse"}) || got[len(got)-1] != "a-last" {
		t.Errorf("got %q", got)
	}
}

func TestFirstOfAFlappingFindingStaysWhenItIsTheOldestOfAFullList(t *testing.T) {
	s := newScript(t)
	s.flap("a-first", model.TransferFailed, 1)
	for i := range MostIncidents - 1 {
		s.flap(fmt.Sprint("pool", i), model.TransferFailed, 1)
	}
	s.flap("a-again", model.TransferFailed, 50)
	if got := s.engines(); len(got) != MostIncidents || got[0] != "a-first" || got[1] != "pool1" {
		t.Errorf("got %q", got)
	}
}

func TestTextThatDoesNotPackStaysWithinTheBounds(t *testing.T) {
	s := newScript(t)
	s.scrape = func() []byte {
		text := make([]byte, 256<<10)
		_, _ = rand.Read(text)
		return text
	}
	for i := range MostIncidents {
		s.flap(fmt.Sprint("pool", i), model.TransferFailed, 1)
		s.wait(time.Minute)
		_, uncut := s.tape.Uncut()
		if held := bytesOf(s.recent) + uncut; held > 6<<20 || s.incidentBytes() > mostBytes {
			t.Fatalf("the lookback takes %d bytes, and the incidents %d", held, s.incidentBytes())
		}
	}
	if kept := len(s.Incidents()); kept == MostIncidents || kept < 4 {
		t.Errorf("%d incidents are kept", kept)
	}
}
