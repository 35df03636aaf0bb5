package detect_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

var (
	firstSeed    = flag.Uint64("seed", 0, "first seed of the long simulations")
	healthyHours = flag.Int("hours", 120, "how many healthy hours to simulate")
)

// dice draws the parts of a scenario.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 1))} }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// between draws evenly on a log scale.
func (d dice) between(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }

func (d dice) seconds(low, high float64) time.Duration {
	return time.Duration(d.between(low, high) * float64(time.Second))
}

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }

// scenario draws a deployment, its traffic, and how much of it kvscope sees.
func (d dice) scenario(seed uint64) *rig {
	deployment := simulate.Deployment{
		Release: pick(d, simulate.Current, simulate.Current, simulate.Current, simulate.V017, simulate.V014, simulate.V011),
		Ranks:   pick(d, 1, 1, 2, 4, 8),
	}
	deployment.Push = deployment.Release == simulate.Current && d.chance(0.3)
	deployment.Offload = deployment.Release <= simulate.V017 && d.chance(0.2)

	load := simulate.Workload{Rate: d.between(0.1, 1000), Generation: d.seconds(0.2, 30), Queue: d.seconds(0.01, 0.3)}
	if d.chance(0.5) {
		load.SkipBelow, load.ShortShare = pick(d, 64, 128, 256, 512, 1024, 2048), pick(d, 0, 0.2, 0.4, 0.8)
		load.SkipByUncached = d.chance(0.5)
	}
	load.MinTokens = max(load.SkipBelow, int(d.between(50, 100_000)))
	if d.chance(0.5) {
		load.MinTokens = max(load.SkipBelow, 50)
	}
	load.MaxTokens = min(100_000, int(float64(load.MinTokens)*pick(d, 1, d.between(1, 10), d.between(10, 2000))))
	load.CancelShare, load.CacheShare = pick(d, 0, 0.01, 0.05), pick(d, 0, 0, 0.3, 0.9)
	load.OffloadShare, load.HealthEvery = pick(d, 0.1, 0.5), pick(d, 0, 2*time.Second, 10*time.Second)

	deployment.OffloadFirst = deployment.Offload && seed%2 == 0

	r := newRig(seed, deployment, load)
	r.showPrefill = d.chance(0.5)
	if d.chance(0.7) {
		r.withSettings(d.chance(0.5))
	} else if d.chance(0.5) {
		r.decode.Role = model.RoleDecode
	}
	return r
}

func (r *rig) String() string {
	return fmt.Sprintf("%+v %+v settings=%t prefill=%t", r.Decode.Deployment, r.Workload, r.decode.Settings != nil, r.showPrefill)
}

// eachSeed shares the seeds among the cores.
func eachSeed(count int, run func(seed uint64)) {
	seeds := make(chan uint64)
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := range seeds {
				run(seed)
			}
		})
	}
	for i := range uint64(count) {
		seeds <- *firstSeed + i
	}
	close(seeds)
	workers.Wait()
}

// trap is something that looks like a fault and is none. It may change the
// workload for the next phase.
type trap struct {
	name   string
	spring func(r *rig, d dice)
}

var traps = []trap{
	{"usual traffic", func(*rig, dice) {}},
	{"usual traffic", func(*rig, dice) {}},
	{"idle", func(r *rig, _ dice) { r.Workload.Rate = 0 }},
	{"another rate", func(r *rig, d dice) { r.Workload.Rate = min(1000, max(0.1, r.Workload.Rate*d.between(0.02, 5))) }},
	{"short prompts only", func(r *rig, _ dice) {
		if r.Workload.SkipBelow > 0 {
			r.Workload.ShortShare = 1
		}
	}},
	{"more short prompts", func(r *rig, _ dice) {
		if r.Workload.SkipBelow > 0 {
			r.Workload.ShortShare = 0.9
		}
	}},
	{"repeated prompts", func(r *rig, _ dice) { r.Workload.CacheShare, r.Workload.Repeated = 1, true }},
	{"long queue", func(r *rig, d dice) { r.Workload.Queue = d.seconds(5, 60) }},
	{"decode restarts", func(r *rig, d dice) {
		rate := r.Workload.Rate
		r.Workload.Rate, r.hideDecode = 0, true
		r.run(d.seconds(5, 400))
		r.RestartDecode()
		r.Workload.Rate, r.hideDecode = rate, false
	}},
	{"decode is replaced", func(r *rig, _ dice) {
		r.RestartDecode()
		r.decode.Name += "+"
	}},
	{"prefill restarts, failing the transfers in flight", func(r *rig, _ dice) {
		r.SetFault(simulate.TransferFails, 1)
		r.Advance(3 * simulate.Tick)
		r.SetFault(simulate.None, 0)
		r.RestartPrefill()
	}},
	{"kvscope restarts", func(r *rig, _ dice) { r.restartKvscope() }},
	{"scrapes fail", func(r *rig, d dice) {
		r.hideDecode = true
		r.run(d.seconds(5, 120))
		r.hideDecode = false
	}},
}

// A decode alone may warn when the mix of sizes changes, or before any KV has shown it the router's threshold.
// Where short prompts are just like those that used to arrive, five minutes of them pass for a stop. Nothing else may be found.
func TestHealthyEngineHoursRaiseOnlySuspicionsAndSeldomCritically(t *testing.T) {
	hours := *healthyHours
	if testing.Short() {
		hours = 20
	}
	var mu sync.Mutex
	var requests float64
	warned, critical := map[model.Kind]int{}, 0
	eachSeed(hours, func(seed uint64) {
		d := newDice(seed)
		r := d.scenario(seed)
		r.Workload.DirectShare = pick(d, 0, 0, 0.01, 0.1)
		usual, story, served := r.Workload, "", 0.0
		for end := epoch.Add(time.Hour); r.Now().Before(end) && !r.isCritical(); {
			next := pick(d, traps...)
			r.Workload, story = usual, fmt.Sprintf("%s, %s %s", story, r.Now().Sub(epoch), next.name)
			next.spring(r, d)
			phase := d.seconds(20, 600)
			r.run(phase)
			served += r.Workload.Rate * phase.Seconds()
		}
		mu.Lock()
		defer mu.Unlock()
		requests += served
		if r.isCritical() {
			critical++
		}
		kinds := map[model.Kind]bool{}
		for _, f := range slices.Concat(r.raised, r.status.Findings) {
			if f.Severity == model.Critical && r.Workload.ShortShare < 1 || f.Kind != model.TransferStopped && f.Kind != model.TransferPartial {
				t.Errorf("seed %d: false %s %s on %s at %s: %q\n%s\n%s", seed, f.Severity, f.Kind, f.Engine, f.RaisedAt.Sub(epoch), f.Evidence, r, story)
			}
			kinds[f.Kind] = true
		}
		for kind := range kinds {
			warned[kind]++
		}
	})
	t.Logf("%d hours of one decode engine each, %.0f million requests. Hours with a warning: %v; critical: %d", hours, requests/1e6, warned, critical)
	if critical > 1+hours/50 {
		t.Errorf("%d of %d hours had a critical finding", critical, hours)
	}
	for kind, count := range warned {
		if count > 2+hours/5 {
			t.Errorf("%d of %d hours had a %s", count, hours, kind)
		}
	}
}

func (r *rig) isCritical() bool {
	return r.status != nil && len(r.status.Findings) > 0 && r.status.Findings[0].Severity == model.Critical
}
