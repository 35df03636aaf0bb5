package statuspage

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
)

func TestBreaksAreNeitherZeroNorSpikes(t *testing.T) {
	// Each changes the engine in round 3, or from then on; false takes it away.
	for name, test := range map[string]struct {
		change         func(round int, m *model.Reading[model.Metrics]) bool
		runs, restarts int
	}{
		"steady": {func(int, *model.Reading[model.Metrics]) bool { return true }, 1, 0},
		"a late reading": {func(round int, m *model.Reading[model.Metrics]) bool {
			if round == 3 {
				*m = healthy("e", model.RoleDecode, 2, 1e6+1000).Engine.Metrics
			}
			return true
		}, 1, 0},
		"a failed scrape": {func(round int, m *model.Reading[model.Metrics]) bool {
			if round == 3 {
				m.Failure = model.Failf(model.ReasonTimeout, "slow")
			}
			return true
		}, 2, 0},
		"away": {func(round int, _ *model.Reading[model.Metrics]) bool { return round != 3 }, 2, 0},
		"a counter falls": {func(_ int, m *model.Reading[model.Metrics]) bool {
			m.Value.Counters[model.ExternalTokens] -= 1e6
			return true
		}, 2, 0},
		"a restart with more tokens": {func(_ int, m *model.Reading[model.Metrics]) bool {
			m.Value.Counters[model.ExternalTokens] += 1e6
			return true
		}, 2, 1},
		"a series appears": {func(_ int, m *model.Reading[model.Metrics]) bool {
			m.Value.Counters[model.CachedTokens] = 1e6
			return true
		}, 2, 0},
	} {
		p := New(Options{Interval: interval})
		for round := range 7 {
			status := &model.Status{Time: roundTime(round)}
			a := healthy("e", model.RoleDecode, round, 1e6+500*float64(round))
			a.Restarted = round == 3 && test.restarts > 0
			if round < 3 || test.change(round, &a.Engine.Metrics) {
				status.Engines = append(status.Engines, a)
			}
			p.Record(status, nil)
		}
		track := p.history.engines["e"]
		if slices.ContainsFunc(track.tokens, func(s sample) bool { return s.values != layers{100} }) {
			t.Errorf("%s: not all is 100 tokens a second: %v", name, track.tokens)
		}
		c := chartsOf(model.Assessment{}, track, nil, p.history.span())[0]
		if strings.Count(c.Seen, "M") != test.runs || len(c.Marks) != test.restarts {
			t.Errorf("%s: got the runs %q and the restarts %q", name, c.Seen, c.Marks)
		}
	}
}

func TestRestartBetweenSamplesIsDrawn(t *testing.T) {
	p := New(Options{Interval: interval})
	for i, after := range []time.Duration{0, time.Second, interval} {
		a := healthy("e", model.RoleDecode, i, 500*float64(i))
		a.Restarted = i == 1
		p.Record(&model.Status{Time: epoch.Add(after), Engines: []model.Assessment{a}}, nil)
	}
	if track := p.history.engines["e"]; len(track.restarts) != 1 || len(track.tokens) != 0 {
		t.Errorf("got the restarts %v and the samples %v", track.restarts, track.tokens)
	}
}

const interval = 5 * time.Second

var epoch = time.Date(2026, 1, 1, 3, 0, 0, 0, time.UTC)

func roundTime(round int) time.Time { return epoch.Add(time.Duration(round) * interval) }

func TestChartStacksItsLayers(t *testing.T) {
	samples := []sample{{roundTime(0), roundTime(3), layers{0, 5}}, {roundTime(9), roundTime(12), layers{5, 5}}}
	c := chartOf("Held", []series{{class: "overdue"}, {class: "held"}}, samples, nil, span{roundTime(12), 12 * interval})
	want := []layer{{"held", "M0 56V28H90V56ZM270 56V0H360V56Z"}, {"overdue", "M0 56V56H90V56ZM270 56V28H360V56Z"}}
	if !slices.Equal(c.Layers, want) || c.Top != "10" {
		t.Errorf("got %v up to %s, want %v", c.Layers, c.Top, want)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	p := New(Options{Interval: interval})
	for round := range 3 * keptSteps {
		status := &model.Status{Time: roundTime(round), Engines: []model.Assessment{healthy("e", model.RoleDecode, round, float64(round))}}
		var events []detect.Event
		for i := range 10 {
			name := fmt.Sprint(round, "-", i)
			left := finding("gone-"+name, model.Critical)
			left.Pool, left.EngineLeft, left.ClearedAt = "other", true, new(status.Time)
			status.Engines, events = append(status.Engines, healthy(name, model.RoleDecode, round, 0)), append(events, detect.Event{Change: detect.Cleared, Finding: left})
			status.Findings = append(status.Findings, finding(name, model.Critical))
		}
		p.Record(status, events)
	}
	h := &p.history
	if e := h.engines["e"]; len(e.tokens) != keptSteps || len(e.held) != keptSteps || len(h.engines) > 11+keptDeparted || len(h.departures.awaited) > mostAwaited || len(h.departures.roles) > 10 {
		t.Errorf("it keeps %d and %d samples, %d engines and %d findings", len(e.tokens), len(e.held), len(h.engines), len(h.departures.awaited))
	}
}

func TestTicksAreFewAndRound(t *testing.T) {
	for length, want := range map[time.Duration]string{
		time.Minute: "02:59:15 02:59:30 02:59:45", 10 * time.Minute: "02:51 02:54 02:57", 2 * time.Hour: "01:30 02:00 02:30",
	} {
		var got []string
		for _, tick := range ticksOf(span{epoch.Add(time.Second), length}) {
			got = append(got, tick.Text)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("over %s: got %q, want %q", length, got, want)
		}
	}
}
