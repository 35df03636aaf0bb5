package alertstest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	prom "github.com/prometheus/common/model"
)

// Fleet returns the engines as they are at a minute of the story.
type Fleet func(minute float64) []Engine

// Firing is an alert that must fire exactly once. Times are in minutes.
type Firing struct {
	Alert string
	// It is quiet at After, fires at By and at Until, and is quiet at Over. Zero skips a check.
	After, By, Until, Over float64
	// Says are parts of its description at By, and Omits must not be. promtool can only compare whole texts, and skips both.
	Says, Omits []string
	// Others is how many more alerts of that name begin after the last of those times.
	Others float64
}

// scenario is a story of a fleet. Alerts that it does not list must never fire.
type scenario struct {
	name    string
	minutes float64
	// step is the time between scrapes and between evaluations; 30 s unless set.
	step  time.Duration
	fleet Fleet
	fires []Firing
	// others are series that are not kvscope's.
	others []Series
	// holds has queries that must have a result at the end.
	holds []string
}

// Scenarios returns the tests that are told as stories of a fleet.
func Scenarios() []Test {
	var tests []Test
	for _, s := range slices.Concat(
		quietScenarios, incidentScenarios, ledgerScenarios, suspicionScenarios, holdScenarios, muteScenarios,
		comparisonScenarios, probeScenarios, nodeScenarios, clockScenarios, legScenarios, rootScenarios,
	) {
		tests = append(tests, s.test())
	}
	return tests
}

// Minute returns the time of a minute of a story.
func Minute(minute float64) prom.Duration { return prom.Duration(minute * float64(time.Minute)) }

func (s scenario) test() Test {
	step, end := prom.Duration(cmp.Or(s.step, 30*time.Second)), Minute(s.minutes)
	test := Test{Name: s.name, Interval: step, Every: step, Input: s.fleet.Scrape(s.minutes, time.Duration(step)), Fires: s.fires}
	test.Input = append(test.Input, s.others...)
	check := func(at prom.Duration, value float64, format string, args ...any) {
		test.Queries = append(test.Queries, QueryCheck{at, fmt.Sprintf(format, args...), []Sample{{"{}", value}}})
	}
	ever := QueryCheck{At: end, Expr: fmt.Sprintf(`count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[%s]))`, end)}
	for _, f := range s.fires {
		ever.Want = append(ever.Want, Sample{fmt.Sprintf("{alertname=%q}", f.Alert), 1 + f.Others})
		firing := fmt.Sprintf(`(count(ALERTS{alertname=%q, alertstate="firing"}) or vector(0))`, f.Alert)
		check(end, 1+f.Others, "resets((-%s)[%s:%s])", firing, end+step, step) // the times that it began
		for i, minute := range []float64{f.After, f.By, f.Until, f.Over} {
			if minute > 0 {
				check(Minute(minute), flag(i == 1 || i == 2), "%s", firing)
			}
		}
	}
	for _, query := range s.holds {
		check(end, 1, "group(%s)", query)
	}
	test.Queries = append(test.Queries, ever)
	return test
}

// scrapes collects samples; NaN where a series is absent.
type scrapes struct {
	values       map[string][]float64
	index, count int
	step         time.Duration
}

func (s *scrapes) gauge(series string, value float64) {
	if s.values[series] == nil {
		s.values[series] = slices.Repeat([]float64{math.NaN()}, s.count)
	}
	s.values[series][s.index] = value
}

func (s *scrapes) counter(series string, rate float64) {
	total := rate * s.step.Seconds()
	for _, earlier := range slices.Backward(s.values[series][:min(s.index, len(s.values[series]))]) {
		if !math.IsNaN(earlier) {
			total += earlier
			break
		}
	}
	s.gauge(series, total)
}

func (s *scrapes) streak(series string, rate float64, broken bool) {
	if broken {
		s.gauge(series, 0)
		return
	}
	s.counter(series, rate)
}

func (s *scrapes) has(series string) bool { return s.values[series] != nil }

// Scrape returns what Prometheus would have stored of the fleet.
func (fleet Fleet) Scrape(minutes float64, step time.Duration) []Series {
	s := &scrapes{values: map[string][]float64{}, count: int(minutes/step.Minutes()) + 1, step: step}
	for ; s.index < s.count; s.index++ {
		minute := float64(s.index) * step.Minutes()
		for _, engine := range fleet(minute) {
			engine.scrape(s, 60*minute)
		}
	}
	var all []Series
	for _, series := range slices.Sorted(maps.Keys(s.values)) {
		values := s.values[series]
		words := make([]string, len(values))
		for i, value := range values {
			switch {
			case !math.IsNaN(value):
				words[i] = strconv.FormatFloat(value, 'f', -1, 64)
			case i > 0 && !math.IsNaN(values[i-1]):
				words[i] = "stale"
			default:
				words[i] = "_"
			}
		}
		all = append(all, Series{series, strings.Join(words, " ")})
	}
	return all
}

// Side returns engines named prefix0, prefix1 and so on, that share the requests.
func Side(prefix, role string, count int, requests float64) []Engine {
	engines := make([]Engine, count)
	for i := range engines {
		engines[i] = Engine{Name: fmt.Sprint(prefix, i), Role: role, Requests: requests / float64(count), Hash: "aaa"}
	}
	return engines
}

// Mesh has every decode read alike from every prefill.
func Mesh(prefills, decodes []Engine) {
	for i, d := range decodes {
		for _, p := range prefills {
			decodes[i].Flows = append(decodes[i].Flows, Flow{Peer: p.Name, Transfers: d.Requests / float64(len(prefills))})
		}
	}
}

// pool returns a healthy pool that serves 20 requests a second.
func pool(prefills, decodes int) (p, d []Engine) {
	return Side("p", "prefill", prefills, 20), Side("d", "decode", decodes, 20)
}

func each(engines []Engine, changes ...func(*Engine)) []Engine {
	for i := range engines {
		for _, change := range changes {
			change(&engines[i])
		}
	}
	return engines
}

func finds(finding string) func(*Engine) {
	return func(e *Engine) { e.Findings = append(e.Findings, finding) }
}

func loads(e *Engine) { e.Loading = true }
func fails(e *Engine) { e.Failing = 1 }
func idles(e *Engine) { e.Requests = 0 }

func neverReceived(e *Engine) { e.Cold, e.Computed = true, 1 }

// strands holds the blocks of every request for a lease of 30 s.
func strands(e *Engine) { e.Expiring, e.Held, e.CacheUsage = e.Requests, 30*e.Requests, 0.8 }

// recomputes has a decode compute a share of its prompts.
func recomputes(share float64) func(*Engine) { return func(e *Engine) { e.Computed = share } }

// goesWithout has a decode compute all its prompts, with the finding that its node has after so many minutes of that.
func goesWithout(minutes float64) func(*Engine) {
	return func(e *Engine) {
		e.Computed = 1
		switch {
		case minutes >= 5:
			finds(stopped)(e)
		case minutes >= 0.5:
			finds(maybeStopped)(e)
		}
	}
}

// moves gives the engine's kvscope another address.
func moves(e *Engine) { e.Node = "moved-" + e.Name }

const (
	stopped      = "transfer_stopped/undetermined/critical"
	maybeStopped = "transfer_stopped/undetermined/warning"
	mismatched   = "handshake_failed/compat_hash_mismatch/critical"
	hung         = "engine_hung/undetermined/critical"
	stranded     = "blocks_stranded/never_claimed/critical"
	readLate     = "blocks_stranded/read_after_expiry/critical"
)
