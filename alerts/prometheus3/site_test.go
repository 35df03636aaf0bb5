package prometheus3

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/simulate/simulatetest"
)

// site is one simulated pool with its nodes, and what its on-call has heard. A
// script drives it, and pauses inside wait whenever Prometheus evaluates.
type site struct {
	*simulate.Pool
	dice
	onCall
	seed     uint64
	name     string
	scenario scenario
	nodes    []*node
	story    []string

	scraper *scraper
	// pause returns once the rules have been evaluated.
	pause func()
}

// build creates the pool's engines and nodes. They serve for the scenario's Age before the epoch.
func (s *site) build(sc scenario) {
	s.scenario = sc
	s.Pool = simulate.NewPool(s.seed, epoch.Add(-sc.Age), sc.Deployment, sc.Workload)
	for range sc.Prefills {
		s.seat(s.AddPrefill(), model.RolePrefill, len(s.Prefills)-1)
	}
	for range sc.Decodes {
		s.addDecode()
	}
	s.Advance(sc.Age)
}

func (s *site) addDecode() *seat {
	engine := s.AddDecode()
	return s.seat(engine, model.RoleDecode, len(s.Decodes)-1)
}

func (s *site) seat(engine *simulate.Engine, role model.Role, index int) *seat {
	side := string(role)
	if s.scenario.Mixed {
		side = "mixed"
	}
	seen := model.Engine{
		Identity: model.Identity{Name: s.name + "/" + engine.Name, Pool: s.name},
		Model:    simulate.Model, Policy: model.Policy{Thresholds: model.DefaultThresholds()},
	}
	if s.scenario.OneHostName {
		seen.Name = fmt.Sprintf("%s/host:%d", s.name, 8000+index)
	}
	if !s.scenario.RolesDeclared {
		role = ""
	}
	if s.scenario.Arguments {
		seen.Settings = simulatetest.Settings(engine, role)
	} else {
		seen.Role = role
	}
	n := s.node(fmt.Sprintf("%s/%s-node-%d", s.name, side, index%s.scenario.Nodes))
	n.seats = append(n.seats, &seat{engine: engine, seen: seen})
	return n.seats[len(n.seats)-1]
}

func (s *site) node(instance string) *node {
	if i := slices.IndexFunc(s.nodes, func(n *node) bool { return n.instance == instance }); i >= 0 {
		return s.nodes[i]
	}
	n := &node{
		target:     target{instance: instance, series: map[string]*storedSeries{}},
		roundPhase: s.phase(roundInterval), scrapePhase: s.phase(s.scenario.ScrapeInterval),
	}
	n.start()
	s.nodes = append(s.nodes, n)
	return n
}

func (s *site) elapsed() time.Duration { return s.Now().Sub(epoch) }

func (s *site) tick() {
	s.Advance(simulate.Tick)
	now, elapsed := s.Now(), s.elapsed()
	for _, n := range s.nodes {
		if n.unlisted {
			continue
		}
		if elapsed%roundInterval == n.roundPhase {
			n.round(now)
		}
		if elapsed%s.scenario.ScrapeInterval == n.scrapePhase {
			families, err := n.serve(now)
			must(s.scraper, err)
			s.scraper.store(&n.target, now, families)
		}
	}
	if elapsed%evaluationInterval == 0 {
		s.pause()
	}
}

func (s *site) wait(duration time.Duration) { s.waitUntil(duration, func() bool { return false }) }

// waitUntil reports whether the condition came true within the limit.
func (s *site) waitUntil(limit time.Duration, condition func() bool) bool {
	for range limit / simulate.Tick {
		if condition() {
			return true
		}
		s.tick()
	}
	return condition()
}

// waitForKV lets each decode that the router uses receive so many more hand-overs.
func (s *site) waitForKV(limit time.Duration, handOvers int) bool {
	goals := map[*simulate.Engine]int{}
	for _, decode := range s.Decodes {
		goals[decode] = decode.Received + handOvers
	}
	return s.waitUntil(limit, func() bool {
		return !slices.ContainsFunc(s.Decodes, func(decode *simulate.Engine) bool { return decode.Received < goals[decode] })
	})
}

// restartKvscopes stops the nodes' kvscopes, and starts new ones that remember nothing.
func (s *site) restartKvscopes(down time.Duration, nodes ...*node) {
	for _, n := range nodes {
		s.note("kvscope on %s is down for %s", n.instance, down)
		n.stop()
	}
	s.wait(down)
	for _, n := range nodes {
		n.start()
	}
}

// note adds a line to the story that a failure prints.
func (s *site) note(format string, args ...any) {
	line := fmt.Sprintf("%s: %s", s.elapsed(), fmt.Sprintf(format, args...))
	s.story = append(s.story, line)
	if *timeline {
		s.scraper.Log(line)
	}
}

// errorf fails the test with all that is needed to understand the pool, and to run it again.
func (s *site) errorf(format string, args ...any) {
	s.scraper.Helper()
	s.scraper.Errorf("seed %d: %s\nscenario: %s\nstory: %s\nheard: %s",
		s.seed, fmt.Sprintf(format, args...), s.scenario, strings.Join(s.story, "; "), s.heard)
}
