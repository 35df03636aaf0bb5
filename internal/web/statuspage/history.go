package statuspage

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// keptSteps make ten minutes at the default interval.
	keptSteps   = 120
	keptCleared = 100
	// keptDeparted bounds the tracks of engines that may come back.
	keptDeparted = 256
)

// tokenSeries are the layers of the chart of tokens, from the bottom. The last is for a vLLM that tells no sources.
var tokenSeries = [...]model.Series{model.ExternalTokens, model.CachedTokens, model.ComputedTokens, model.PromptTokens}

// layers are the values that a chart stacks.
type layers [len(tokenSeries)]float64

func (l layers) sum() (sum float64) {
	for _, value := range l {
		sum += value
	}
	return sum
}

// sample is a stretch of time that was seen. What no sample covers is unknown.
type sample struct {
	from, to time.Time
	values   layers
}

// history is the last minutes of each engine, and the findings that cleared in them.
type history struct {
	step          time.Duration
	first, latest time.Time
	engines       map[string]*track
	active        []model.Finding
	cleared       []model.Finding
}

// track is one engine's history.
type track struct {
	// tokens are a second; held has the overdue entries, then the others.
	tokens, held []sample
	restarts     []time.Time
	seen         time.Time
	last         counters
}

// counters are an engine's token counters at one reading.
type counters struct {
	// round is when the reading was recorded; zero if the next must not be compared with it.
	round, read time.Time
	values      layers
	present     [len(tokenSeries)]bool
	started     float64
}

func (h *history) record(status *model.Status) {
	h.noteCleared(status)
	now, before := status.Time, h.latest
	if now.Sub(before) < h.step*3/4 && !now.Before(before) {
		return // faster rounds would leave only seconds to look at
	}
	if h.latest = now; h.first.IsZero() || now.Before(before) {
		h.first, before = now, time.Time{}
		clear(h.engines)
	}
	for _, a := range status.Engines {
		t := h.engines[a.Engine.Name]
		if t == nil {
			t = &track{}
			h.engines[a.Engine.Name] = t
		}
		// Nothing is drawn across a time when the engine was away, or kvscope itself stood still.
		from := before
		if !t.seen.Equal(before) || now.Sub(before) > 3*h.step+maxLateness {
			from, t.last.round = now.Add(-h.step), time.Time{}
		}
		t.seen = now
		t.addTokens(now, a.Engine.Metrics)
		if held, overdue, known := heldBy(a.Engine); known {
			t.held = keep(t.held, sample{from, now, layers{float64(overdue), float64(max(0, held-overdue))}})
		}
	}
	crowded := len(h.engines) > len(status.Engines)+keptDeparted
	maps.DeleteFunc(h.engines, func(_ string, t *track) bool {
		return now.Sub(t.seen) > keptSteps*h.step || crowded && t.seen.Before(now)
	})
}

// maxLateness is how long a round may wait for a slow engine, with room to spare.
const maxLateness = 5 * time.Second

func keep[T any](list []T, item T) []T {
	return append(slices.Delete(list, 0, max(0, len(list)+1-keptSteps)), item)
}

func (t *track) addTokens(round time.Time, reading model.Reading[model.Metrics]) {
	if !reading.Up() {
		t.last.round = time.Time{}
		return
	}
	if !reading.Time.After(t.last.read) {
		return // the next reading covers this round too
	}
	last, now := t.last, counters{round: round, read: reading.Time, started: reading.Value.Gauges[model.StartTime]}
	for i, series := range tokenSeries {
		if series != model.PromptTokens || !slices.Contains(now.present[:], true) {
			now.values[i], now.present[i] = reading.Value.Counters[series]
		}
	}
	t.last = now

	// The start time is worked out from the boot time, which moves a little when the clock is set.
	const startJitter = 2
	restarted := last.started > 0 && now.started > 0 && math.Abs(now.started-last.started) > startJitter
	var rates layers
	for i := range rates {
		rates[i] = (now.values[i] - last.values[i]) / now.read.Sub(last.read).Seconds()
		restarted = restarted || now.present[i] && rates[i] < 0
	}
	switch {
	case restarted:
		t.restarts = keep(t.restarts, round)
	case !last.round.IsZero() && now.present == last.present && slices.Contains(now.present[:], true):
		t.tokens = keep(t.tokens, sample{last.round, round, rates})
	}
}

// heldBy gives the worst rank's entries: every rank holds the same requests.
func heldBy(e model.Engine) (held, overdue int, known bool) {
	for _, rank := range e.State.Value {
		held, overdue = max(held, rank.HeldCount), max(overdue, rank.Overdue)
	}
	return held, overdue, e.State.Up() && len(e.State.Value) > 0
}

func (h *history) noteCleared(status *model.Status) {
	type key struct {
		engine string
		kind   model.Kind
		cause  model.Cause
	}
	keyOf := func(f model.Finding) key {
		if f.Kind.PerCause() {
			return key{f.Engine, f.Kind, f.Cause}
		}
		return key{engine: f.Engine, kind: f.Kind}
	}
	active := map[key]bool{}
	for _, f := range status.Findings {
		active[keyOf(f)] = true
	}
	for _, f := range h.active {
		if !active[keyOf(f)] && f.Severity != model.Info {
			f.ClearedAt, f.Evidence, f.Unquoted = new(status.Time), nil, nil
			h.cleared = append(h.cleared, f)
		}
	}
	h.active = status.Findings
	h.cleared = slices.DeleteFunc(h.cleared[max(0, len(h.cleared)-keptCleared):], func(f model.Finding) bool {
		return status.Time.Sub(*f.ClearedAt) > keptSteps*h.step
	})
}

// span is the time that all charts cover.
type span struct {
	end    time.Time
	length time.Duration
}

// span grows by the minute, so that a young kvscope's charts are not mostly empty.
func (h *history) span() span {
	return span{h.latest, min(h.latest.Sub(h.first).Truncate(time.Minute)+time.Minute, keptSteps*h.step)}
}

func (s span) covers(t time.Time) bool { return s.end.Sub(t) < s.length }
