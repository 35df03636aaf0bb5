package soak

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kvscope/kvscope/e2e/soak/clock"
	"github.com/kvscope/kvscope/ebpf/ebpftest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

var (
	seed   = flag.Uint64("seed", 1, "decides what happens to each engine, and in which order")
	length = flag.Duration("length", 0, "how long to go on; each fault and mishap comes at least once")
)

// longestGap is the most that kvscope's time moves at once. It outlasts the 5 minutes for which an engine that has left keeps its findings.
const longestGap = 7 * time.Minute

func TestSoak(t *testing.T) {
	if plan := os.Getenv(engineVariable); plan != "" {
		runStandIn(t, plan)
	}
	if testing.Short() {
		t.Skip("takes minutes")
	}
	if os.Getenv(binaryVariable) == "" {
		isolate(t)
		return
	}
	must(t, syscall.Sethostname([]byte("node")))
	s, began := newSoak(t), time.Now()

	// One kvscope lives through all the churn, since its death would hide a leak.
	s.startKvscope()
	alone := s.leastUsage()
	s.each("start", func(e *engine) { e.launch(0); e.awaitSight() })
	watching := s.leastUsage()
	if watching["links"] == 0 {
		t.Fatalf("no probe is counted: %v", watching)
	}
	delete(watching, "series") // a running engine keeps the counters of its failures and peers

	s.amidClockJumps(true, func() {
		for more := true; more; more = time.Since(began) < *length*7/10 {
			s.churn()
		}
	})
	s.outlastDeparted(t)
	s.awaitUsage("with the engines running", watching)
	s.each("stop", func(e *engine) { e.kill(); e.awaitDeparture() })
	s.outlastDeparted(t)
	s.awaitUsage("with no engine", alone)

	s.each("start", func(e *engine) { e.launch(0); e.awaitSight() })
	for more := true; more; more = time.Since(began) < *length*4/5 {
		s.killKvscopeAmidFaults()
	}
	s.pageAmidRestarts(*length / 5)
}

// soak is a node with kvscope and its engines.
type soak struct {
	t       *testing.T
	folder  string
	random  *rand.Rand
	clock   *clock.Clock
	engines []*engine
	pairs   []*pair
	// kvscope changes only while no story runs.
	kvscope *kvscope
	// openFaults has the kinds of finding that each engine may have now.
	openFaults sync.Map

	freezing, passing, counting sync.Mutex
	counts                      map[string]int
}

func newSoak(t *testing.T) *soak {
	s := &soak{t: t, folder: t.TempDir(), random: rand.New(rand.NewPCG(*seed, 0)), counts: map[string]int{}}
	var err error
	s.clock, err = clock.Open(s.folder)
	must(t, err)
	must(t, os.CopyFS(filepath.Join(s.folder, workerFolder), os.DirFS(ebpftest.Build(t, ""))))

	// Each engine has its peers on other nodes, so it is alone in its pool.
	config := []byte("engines:\n")
	for i, role := range []model.Role{model.RolePrefill, model.RoleDecode, model.RoleDecode, model.RolePrefill} {
		e := s.newEngine(i+1, role, i >= 2)
		s.engines = append(s.engines, e)
		config = fmt.Appendf(config, "- {match: {name: %q}, pool: pool-%d, thresholds: {hung_seconds: 3}}\n", e.name, i)
	}
	must(t, os.WriteFile(filepath.Join(s.folder, "kvscope.yml"), config, 0o600))
	s.servePairs()

	t.Cleanup(func() {
		if s.kvscope.kill(); t.Failed() {
			t.Logf("the last round: %s\nkvscope's log:\n%s", toJSON(t, s.kvscope.latest.Load()), endOf(filepath.Join(s.folder, "kvscope.log")))
		}
		for _, what := range slices.Sorted(maps.Keys(s.counts)) {
			t.Logf("%6d %s", s.counts[what], what)
		}
	})
	return s
}

func (s *soak) killKvscope() {
	s.kvscope.kill()
	s.count("kvscope killed")
	s.add("rounds seen", s.kvscope.latest.Load().Number)
}

// churn deals every fault and mishap to some engine, while kvscope's pages are being read.
func (s *soak) churn() {
	hands := map[*engine][]story{}
	deal := func(next story) {
		var emptiest *engine
		for _, i := range s.random.Perm(len(s.engines)) {
			if e := s.engines[i]; (next.role == "" || next.role == e.Role) && (emptiest == nil || len(hands[e]) < len(hands[emptiest])) {
				emptiest = e
			}
		}
		hands[emptiest] = slices.Insert(hands[emptiest], s.random.IntN(len(hands[emptiest])+1), next)
	}
	for _, f := range faults {
		deal(story{string(f.order), func(e *engine) { e.suffer(f) }, f.role})
	}
	for _, mishap := range mishaps {
		deal(story{mishap.name, func(e *engine) {
			mishap.tell(e)
			e.count(mishap.name)
		}, mishap.role})
	}

	defer s.meanwhile("reader", func(t *testing.T) {
		for _, path := range []string{"/metrics", "/", "/api/v1/findings", "/api/v1/engines", "/api/v1/incidents"} {
			_, err := get(path)
			must(t, err)
			s.awaitRounds(t, 1)
		}
	})()
	s.each("churn", func(e *engine) {
		for _, next := range hands[e] {
			e.run(next.name, func() {
				next.tell(e)
				e.awaitSight()
			})
		}
	})
}

func (s *soak) killKvscopeAmidFaults() {
	broken := map[*engine]fault{}
	for _, e := range s.engines {
		broken[e] = e.anyFault()
	}
	s.each("break", func(e *engine) { e.inject(broken[e]); e.awaitFinding(broken[e]) })

	// The second dies young, perhaps while it attaches its probes.
	s.killKvscope()
	s.startKvscope()
	time.Sleep(time.Duration(s.random.Int64N(int64(3 * interval))))
	s.killKvscope()
	s.each("survive", func(e *engine) {
		e.tell(ping)
		s.eventually(e.t, "the probes to go with kvscope", func() bool { return !probed(e.t, e.workerPID) })
	})

	s.startKvscope()
	s.each("find again", func(e *engine) {
		e.awaitFinding(broken[e])
		s.count("fault found again by a new kvscope")
	})
	s.amidClockJumps(false, func() { s.each("mend", func(e *engine) { e.mend(broken[e]) }) })
}

// amidClockJumps runs work while kvscope's time has gaps, as on a virtual machine that is paused. With setWall,
// the wall clock is also set by hours, alone; forwards, that is how a suspended machine wakes up.
func (s *soak) amidClockJumps(setWall bool, work func()) {
	random := rand.New(rand.NewPCG(s.random.Uint64(), 0))
	defer s.clock.Wall.Store(0)
	defer s.meanwhile("clock", func(t *testing.T) {
		if setWall {
			offset := random.Int64N(int64(24*time.Hour)) - int64(12*time.Hour)
			s.count(map[bool]string{true: "wall clock set forwards", false: "wall clock set back"}[offset > s.clock.Wall.Swap(offset)])
		}
		s.awaitRounds(t, 2+random.IntN(4))
		s.pass(t, time.Duration(random.Int64N(int64(longestGap))))
		s.count("gap in kvscope's time")
	})()
	work()
}

// pass lets kvscope's time jump ahead.
func (s *soak) pass(t *testing.T, gap time.Duration) {
	s.passing.Lock()
	defer s.passing.Unlock()
	s.clock.Monotonic.Add(int64(gap))
	s.awaitRounds(t, 2)
}

func (s *soak) outlastDeparted(t *testing.T) { s.pass(t, longestGap) }

func (s *soak) whileKvscopeIsFrozen(t *testing.T, work func()) {
	s.freezing.Lock()
	defer s.freezing.Unlock()
	must(t, s.kvscope.Process.Signal(syscall.SIGSTOP))
	defer func() { must(t, s.kvscope.Process.Signal(syscall.SIGCONT)) }()
	s.count("kvscope frozen")
	work()
}

// each does something to all engines at once.
func (s *soak) each(name string, do func(*engine)) {
	var all sync.WaitGroup
	for _, e := range s.engines {
		all.Go(func() { e.run(name+" "+e.name, func() { do(e) }) })
	}
	if all.Wait(); s.t.Failed() {
		s.t.FailNow()
	}
}

// run gives the engine a subtest, so that a failure can end it on any goroutine.
func (e *engine) run(name string, do func()) {
	outer := e.t
	defer func() { e.t = outer }()
	if !e.soak.t.Failed() {
		outer.Run(name, func(t *testing.T) {
			e.t = t
			do()
		})
	}
}

// meanwhile repeats step until stop is called.
func (s *soak) meanwhile(name string, step func(*testing.T)) (stop func()) {
	var running sync.WaitGroup
	stopped := make(chan struct{})
	running.Go(func() {
		s.t.Run(name, func(t *testing.T) {
			for {
				select {
				case <-stopped:
					return
				default:
					step(t)
				}
			}
		})
	})
	return func() {
		close(stopped)
		running.Wait()
	}
}

// eventually gives up, too, once any part of the soak has failed.
func (s *soak) eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if testenv.Eventually(t, what, func() bool { return s.t.Failed() || done() }); s.t.Failed() {
		t.Fatalf("was waiting for %s", what)
	}
}

// awaitRound returns a round, later than the call, of which done is true.
func (s *soak) awaitRound(t *testing.T, what string, done func(*round) bool) (r *round) {
	t.Helper()
	before := s.kvscope.latest.Load()
	s.eventually(t, what, func() bool {
		r = s.kvscope.latest.Load()
		return r != before && done(r)
	})
	return r
}

func (s *soak) awaitRounds(t *testing.T, n int) (r *round) {
	t.Helper()
	for range n {
		r = s.awaitRound(t, "another round", func(*round) bool { return true })
	}
	return r
}

func (s *soak) count(what string) { s.add(what, 1) }

func (s *soak) add(what string, n int) {
	s.counting.Lock()
	defer s.counting.Unlock()
	s.counts[what] += n
}
