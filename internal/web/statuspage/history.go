package statuspage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
)

const (
	// keptSteps make ten minutes at the default interval.
	keptSteps = 120
	// keptDeparted bounds the memory for engines that have gone and may come back.
	keptDeparted = 256
	// A chart bridges a few missed steps, and the time that a round may wait for a slow engine.
	bridgedSteps, maxLateness = 3, 5 * time.Second
)

// tokenSeries are the layers of the chart of tokens, from the bottom. The last is their total, and is used only where an engine has none of the others.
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

// history is the last minutes of each engine.
type history struct {
	// step is the time between samples.
	step time.Duration
	// latest is the round of the last sample, and now the last round.
	first, latest, now time.Time
	engines            map[string]*track
	departures         departures
}

// track is one engine's history.
type track struct {
	// tokens has prompt tokens a second, by tokenSeries. held has the overdue requests, then the others.
	tokens, held []sample
	restarts     []time.Time
	seen         time.Time
	last         counters
	activity     activity
}

// counters are an engine's token counters at one scrape.
type counters struct {
	// round is when the scrape was recorded; zero if the next must not be compared with it.
	round, scraped time.Time
	values         layers
	present        [len(tokenSeries)]bool
}

func (h *history) record(status *model.Status, events []detect.Event) {
	now := status.Time
	h.now = now
	for _, a := range status.Engines {
		if t := h.engines[a.Engine.Name]; t != nil && a.Restarted {
			t.restarts, t.last.round = keep(t.restarts, now), time.Time{}
		}
	}
	if h.first.IsZero() || now.Before(h.latest) { // the first round, or the clock was set back
		h.first, h.latest = now, time.Time{}
		clear(h.engines)
	}
	// With a sample of every round, a short interval would leave a history of seconds.
	// A round may come a little early, so most of a step is enough.
	if now.Sub(h.latest) >= h.step*3/4 {
		h.addSamples(status)
	}
	for _, a := range status.Engines {
		h.trackOf(a.Engine.Name).activity.note(now, a)
	}
	h.noteDepartures(status, events)
}

// trackOf returns an empty track for an engine that has come since the last sample.
func (h *history) trackOf(engine string) *track { return cmp.Or(h.engines[engine], &track{}) }

func (h *history) addSamples(status *model.Status) {
	now, before := status.Time, h.latest
	h.latest = now
	for _, a := range status.Engines {
		t := h.trackOf(a.Engine.Name)
		h.engines[a.Engine.Name] = t
		// Nothing is drawn across a time when the engine was away, or kvscope itself stood still.
		from := before
		if !t.seen.Equal(before) || now.Sub(before) > bridgedSteps*h.step+maxLateness {
			from, t.last.round = now.Add(-h.step), time.Time{}
		}
		t.seen = now
		t.addTokens(now, a.Engine.Metrics)
		if held, overdue, known := report.Held(a.Engine); known {
			t.held = keep(t.held, sample{from, now, layers{float64(overdue), float64(max(0, held-overdue))}})
		}
	}
	crowded := len(h.engines) > len(status.Engines)+keptDeparted
	maps.DeleteFunc(h.engines, func(_ string, t *track) bool {
		return now.Sub(t.seen) > keptSteps*h.step || crowded && t.seen.Before(now)
	})
}

// keep appends, and drops what is older than keptSteps.
func keep[T any](list []T, item T) []T {
	return append(slices.Delete(list, 0, max(0, len(list)+1-keptSteps)), item)
}

func (t *track) addTokens(round time.Time, reading model.Reading[model.Metrics]) {
	if !reading.Up() {
		t.last.round = time.Time{}
		return
	}
	if !reading.Time.After(t.last.scraped) {
		return // the scrape is late, and the next one covers this round too
	}
	last, now := t.last, counters{round: round, scraped: reading.Time}
	var rates layers
	for i, series := range tokenSeries {
		if series != model.PromptTokens || !slices.Contains(now.present[:], true) {
			now.values[i], now.present[i] = reading.Value.Counters[series]
		}
		rates[i] = (now.values[i] - last.values[i]) / now.scraped.Sub(last.scraped).Seconds()
	}
	t.last = now
	if !last.round.IsZero() && now.present == last.present && slices.Contains(now.present[:], true) && slices.Min(rates[:]) >= 0 {
		t.tokens = keep(t.tokens, sample{last.round, round, rates})
	}
}

// span is the time that all charts cover.
type span struct {
	end    time.Time
	length time.Duration
}

// span grows by the minute, so that a young kvscope's charts are not mostly empty.
func (h *history) span() span {
	return span{h.now, min(h.latest.Sub(h.first).Truncate(time.Minute)+time.Minute, keptSteps*h.step)}
}

func (s span) covers(t time.Time) bool { return s.end.Sub(t) < s.length }

// share is how far along the span a time is.
func (s span) share(t time.Time) float64 {
	return min(1, max(0, 1-s.end.Sub(t).Seconds()/s.length.Seconds()))
}
