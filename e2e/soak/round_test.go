package soak

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvscope/kvscope/e2e/soak/clock"
	"github.com/kvscope/kvscope/internal/model"
)

// round is what kvscope's pages show after one of its rounds.
type round struct {
	Number int
	// Elapsed is when it was seen, on kvscope's monotonic clock.
	Elapsed    time.Duration
	Goroutines int
	Findings   []finding
	Engines    map[string]sighting
}

type finding struct {
	Engine   string
	Kind     model.Kind
	Cause    model.Cause
	Severity model.Severity
}

// sighting is one engine in a round.
type sighting struct {
	PID int
	// Down has the reason of each of soakedSources that is not up.
	Down map[string]model.Reason
	// ReadAfter is a round.Elapsed after which all of its readings began.
	ReadAfter time.Duration
	// Receiving is set once a decode is known to get its KV.
	Receiving bool
}

var soakedSources = []string{model.SourceVLLM, model.SourceConnector, model.SourceLogs, model.SourceTrace, model.SourceSockets}

func (r *round) has(engine string, kind model.Kind) bool {
	return slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Engine == engine && f.Kind == kind && f.Severity != model.Info })
}

// poller turns kvscope's pages into rounds.
type poller struct {
	clock *clock.Clock
	began time.Time
	last  round
	stamp string
	reads map[engineSource]read
}

type engineSource struct{ engine, source string }

// read is the last of a source. No two take the same time to the nanosecond, so a new duration tells that one has
// ended. The next began after that: one source is read once at a time.
type read struct {
	duration               string
	beganAfter, endedAfter time.Duration
}

func newPoller(c *clock.Clock) *poller {
	return &poller{clock: c, began: c.Now(), reads: map[engineSource]read{}}
}

var sampleLine = regexp.MustCompile(`^(\w+)(?:\{(?:collector="(\w+)",)?engine="([^"]*)".*\})? (\S+)\n$`)

// next returns nil unless there has been a new round.
func (p *poller) next() *round {
	r := &round{Number: p.last.Number + 1, Elapsed: p.clock.Now().Sub(p.began), Engines: map[string]sighting{}}
	page, err := get("/metrics")
	_, stamp, _ := strings.Cut(page, "\nkvscope_last_round_timestamp_seconds ")
	stamp, _, _ = strings.Cut(stamp, "\n")
	if err != nil || stamp == p.stamp {
		return nil
	}
	var api struct {
		Findings []finding
		Engines  []struct {
			Engine  string
			PID     int
			Sources map[string]struct{ Reason model.Reason }
		}
	}
	if fetchJSON("http://"+exporterAddress+"/api/v1/engines", &api) != nil || fetchJSON("http://"+exporterAddress+"/api/v1/findings", &api) != nil {
		return nil
	}
	receiving := p.readMetrics(page, r)
	for _, e := range api.Engines {
		seen := sighting{PID: e.PID, Down: map[string]model.Reason{}, ReadAfter: r.Elapsed, Receiving: receiving[e.Engine]}
		for _, source := range soakedSources {
			seen.ReadAfter = min(seen.ReadAfter, p.reads[engineSource{e.Engine, source}].beganAfter)
			if reason := e.Sources[source].Reason; reason != "" {
				seen.Down[source] = reason
			}
		}
		r.Engines[e.Engine] = seen
	}
	r.Findings = api.Findings
	p.last, p.stamp = *r, stamp
	return r
}

func (p *poller) readMetrics(page string, r *round) (receiving map[string]bool) {
	receiving = map[string]bool{}
	wanted := []string{"go_goroutines", "kvscope_kv_receiving", "kvscope_scrape_collector_duration_seconds"}
	for line := range strings.Lines(page) {
		if !slices.ContainsFunc(wanted, func(name string) bool { return strings.HasPrefix(line, name) }) {
			continue
		}
		sample := sampleLine.FindStringSubmatch(line)
		switch name, key, value := sample[1], (engineSource{sample[3], sample[2]}), sample[4]; {
		case name == "go_goroutines":
			r.Goroutines, _ = strconv.Atoi(value)
		case name == "kvscope_kv_receiving":
			receiving[key.engine] = value == "1"
		case value != p.reads[key].duration:
			p.reads[key] = read{value, p.reads[key].endedAfter, p.last.Elapsed}
		}
	}
	return receiving
}
