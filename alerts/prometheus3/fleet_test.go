package prometheus3

import (
	"cmp"
	"flag"
	"fmt"
	"iter"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/rules"
	"github.com/prometheus/prometheus/tsdb"

	"github.com/kvscope/kvscope/alerts"
)

// A pool depends only on its seed, so one that fails can be run again alone:
//
//	go test -v -run TestHealthyPoolsSeldomPage -seed 17 -hours 1 -timeline
//	go test -v -run TestFullStops -seed 17 -pools 1 -timeline
//	go test -v -run TestStories/decode_hangs -seed 17 -pools 1 -timeline
var (
	firstSeed    = flag.Uint64("seed", 1, "the first pool's seed")
	healthyHours = flag.Int("hours", 20, "how many healthy pools to run, for an hour each")
	faultyPools  = flag.Int("pools", 0, "how many pools to run for the full stops and for each story, in place of their defaults")
	timeline     = flag.Bool("timeline", false, "log each pool's recorded series, findings and alerts at every evaluation")
)

const (
	evaluationInterval = 15 * time.Second
	// poolsPerServer spreads the fixed cost of a query, and bounds the memory.
	poolsPerServer = 100
)

var epoch = time.Date(2026, 12, 25, 8, 0, 0, 0, time.UTC)

// playPools runs a script on so many pools, from the first seed on.
func playPools(t *testing.T, count int, script func(*site)) {
	seeds := make([]uint64, count)
	for i := range seeds {
		seeds[i] = *firstSeed + uint64(i)
	}
	playSeeds(t, seeds, script)
}

// playSeeds runs a script on a pool for each seed, and returns when all have ended.
// The scripts of different servers run at the same time.
func playSeeds(t *testing.T, seeds []uint64, script func(*site)) {
	count := len(seeds)
	// Queries make much garbage, beside a small heap.
	defer debug.SetGCPercent(debug.SetGCPercent(300))
	cores := runtime.GOMAXPROCS(0)
	servers := min(count, cores*(1+(count-1)/(cores*poolsPerServer)))
	t.Run("servers", func(t *testing.T) {
		for server := range servers {
			t.Run(fmt.Sprint(server), func(t *testing.T) {
				t.Parallel()
				f := newFleet(t)
				for i := server; i < count; i += servers {
					f.add(seeds[i], script)
				}
				f.run()
			})
		}
	})
}

// fleet is one Prometheus, with the pools whose scripts have not ended.
type fleet struct {
	*server
	scraper *scraper
	players []player
}

type player struct {
	*site
	// resume runs the script up to the next evaluation, and reports whether it goes on.
	resume func() (struct{}, bool)
}

// newFleet leaves out the groups with an interval of their own, which hold no page.
func newFleet(t *testing.T) *fleet {
	o := alerts.Defaults()
	// A query decodes a chunk from its start, so short chunks are quicker to read.
	s := newServer(t, o, nil, evaluationInterval, func(db *tsdb.Options) { db.SamplesPerChunk, db.IsolationDisabled = 30, true })
	fast := slices.DeleteFunc(alerts.Groups(o), func(group alerts.Group) bool { return group.Interval != "" })
	s.groups = slices.DeleteFunc(s.groups, func(loaded *rules.Group) bool {
		return !slices.ContainsFunc(fast, func(group alerts.Group) bool { return group.Name == loaded.Name() })
	})
	return &fleet{server: s, scraper: &scraper{TB: t, wanted: namesIn(fast)}}
}

func (f *fleet) add(seed uint64, script func(*site)) {
	s := &site{dice: newDice(seed), seed: seed, name: fmt.Sprint("pool-", seed), scraper: f.scraper}
	resume, _ := iter.Pull(func(yield func(struct{}) bool) {
		s.pause = func() { yield(struct{}{}) }
		script(s)
		for _, n := range s.nodes {
			f.scraper.markStale(&n.target, s.Now().UnixMilli()+1)
		}
	})
	f.players = append(f.players, player{s, resume})
}

func (f *fleet) run() {
	for now := epoch.Add(evaluationInterval); len(f.players) > 0; now = now.Add(evaluationInterval) {
		f.scraper.appender = f.db.Appender(f.Context())
		var playing []player
		for _, p := range f.players {
			if _, goesOn := p.resume(); goesOn {
				playing = append(playing, p)
			}
		}
		f.players = playing
		must(f, f.scraper.appender.Commit())

		for _, group := range f.groups {
			f.evaluate(group, now.Sub(time.Unix(0, 0)))
		}
		byPool := f.alertsByPool()
		for _, p := range f.players {
			p.hear(now, slices.Concat(byPool[p.name], byPool[""]))
			if *timeline {
				f.logState(p.site, now)
			}
		}
	}
}

// alertsByPool gives an alert about a node to that node's pool. One about neither is under "".
func (f *fleet) alertsByPool() map[string][]*rules.Alert {
	all := map[string][]*rules.Alert{}
	for _, rule := range f.alertingRules() {
		for _, alert := range rule.ActiveAlerts() {
			ofNode, _, _ := strings.Cut(alert.Labels.Get("instance"), "/")
			pool := cmp.Or(alert.Labels.Get("pool"), ofNode)
			all[pool] = append(all[pool], alert)
		}
	}
	return all
}

func (f *fleet) logState(s *site, now time.Time) {
	samples, err := f.query(f.Context(), fmt.Sprintf(`{__name__=~"pool:.*|ALERTS", pool=%q}`, s.name), now)
	must(f, err)
	var lines []string
	for _, sample := range samples {
		rest := labels.NewBuilder(sample.Metric).Del("__name__", "pool").Labels()
		lines = append(lines, fmt.Sprintf("%s%s %.4g", sample.Metric.Get("__name__"), strings.TrimPrefix(rest.String(), "{}"), sample.F))
	}
	slices.Sort(lines)
	for _, n := range s.nodes {
		if n.status == nil {
			continue
		}
		for _, finding := range n.status.Findings {
			lines = append(lines, fmt.Sprintf("finding %s %s/%s %s %q", finding.Engine, finding.Kind, finding.Cause, finding.Severity, finding.Evidence))
		}
	}
	f.Logf("%s at %s, %d recomputed\n%s", s.name, s.elapsed(), s.Harmed.Started, strings.Join(lines, "\n"))
}
