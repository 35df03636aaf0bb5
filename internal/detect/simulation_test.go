package detect_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sort"
	"sync"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

var (
	firstSeed    = flag.Uint64("seed", 0, "first seed of the long simulations")
	healthyHours = flag.Int("hours", 1000, "how many healthy hours to simulate")
	untold       = flag.Bool("untold", false, "never tell kvscope the router's threshold")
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
	if r.showPrefill = d.chance(0.5); d.chance(0.7) {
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

func TestNoFalseFindingInHealthyEngineHours(t *testing.T) {
	hours := *healthyHours
	if testing.Short() {
		hours = 20
	}
	var mu sync.Mutex
	var requests float64
	eachSeed(hours, func(seed uint64) {
		d := newDice(seed)
		r := d.scenario(seed)
		r.Workload.DirectShare = pick(d, 0, 0, 0.01, 0.1)
		// A new engine cannot know a router's threshold above the default, so it is set.
		if limits := &r.decode.Policy.Thresholds; float64(r.Workload.SkipBelow) > limits.ShortPromptTokens && !*untold {
			limits.ShortPromptTokens, limits.ShortPromptSet = float64(r.Workload.SkipBelow), true
		}
		usual, story, served := r.Workload, "", 0.0
		for end := epoch.Add(time.Hour); r.Now().Before(end) && len(r.raised) == 0; {
			next := pick(d, traps...)
			r.Workload, story = usual, fmt.Sprintf("%s, %s %s", story, r.Now().Sub(epoch), next.name)
			next.spring(r, d)
			phase := d.seconds(20, 600)
			r.run(phase)
			served += r.Workload.Rate * phase.Seconds()
		}
		if len(r.raised) > 0 {
			f := r.raised[0]
			t.Errorf("seed %d: false %s on %s at %s: %q\n%s\n%s", seed, f.Kind, f.Engine, f.RaisedAt.Sub(epoch), f.Evidence, r, story)
		}
		mu.Lock()
		defer mu.Unlock()
		requests += served
	})
	t.Logf("%d hours of one decode engine each, %.0f million requests", hours, requests/1e6)
}

// stopAndCount stops all transfers to a healthy decode. It returns how many long
// prompts had been served, and how many begun, at the last look that came two
// intervals or more into the stop and raised nothing.
func stopAndCount(r *rig, d dice) (served, begun int) {
	// The stop begins once the transfers in flight have landed, anywhere between two looks.
	const inFlight = 7 * simulate.Tick
	offset := time.Duration(d.IntN(int((interval-inFlight)/simulate.Tick))) * simulate.Tick
	r.Advance(offset)
	r.SetFault(pick(d, simulate.ParamsNotIssued, simulate.ParamsNotForwarded, simulate.PrefillBypassed), 1)
	r.Advance(interval - offset)
	for looks := 1; served < 1000 || looks < 24; looks++ {
		if r.look(); r.active(model.TransferStopped) != nil {
			return served, begun
		}
		if looks >= 2 {
			served, begun = r.Harmed.Finished, r.Harmed.Started
		}
		r.Advance(interval)
	}
	return math.MaxInt, math.MaxInt
}

// stopClass names what, in a scenario, hides a stop from vLLM's metrics.
func stopClass(r *rig) string {
	load, bounds := r.Workload, r.Decode.PromptSizes.Bounds
	sameBucket := sort.SearchFloat64s(bounds, float64(load.SkipBelow-1)) == sort.SearchFloat64s(bounds, float64(load.MinTokens))
	switch {
	case r.Decode.Release == simulate.V011:
		return "no histogram of computed tokens"
	case r.Decode.Offload && load.OffloadShare > 0:
		return "offload hits"
	case load.ShortShare > 0 && sameBucket:
		return "short and long prompts share a bucket"
	case load.CacheShare > 0:
		return "prefix-cache hits"
	case load.ShortShare > 0:
		return "short prompts skip prefill"
	default:
		return "every prompt is transferred"
	}
}

// lateShares bound, by class, the stops that take more than ten requests. The
// aim is none; docs/figures.md says why these classes miss it.
var lateShares = map[string]float64{
	"short prompts skip prefill": 0.04, "prefix-cache hits": 0.04,
	"short and long prompts share a bucket": 0.22, "offload hits": 0.3, "no histogram of computed tokens": 0.3,
}

func TestFullStopIsRaisedWithinTenRequests(t *testing.T) {
	if testing.Short() {
		t.Skip("a long simulation")
	}
	type outcome struct{ trials, late, lateByStart, over100, never int }
	var mu sync.Mutex
	outcomes := map[string]*outcome{}
	eachSeed(2000, func(seed uint64) {
		d := newDice(seed)
		r := d.scenario(seed)
		r.Workload.OffloadShare = pick(d, 0, 0.4)
		// Either of these would keep some long prompts from being transferred in good health.
		r.Workload.SkipByUncached, r.Decode.OffloadFirst = false, false
		if r.decode.Settings != nil {
			r.withSettings(r.decode.Settings.Role != "")
		}
		for r.run(2 * time.Minute); r.Decode.TransferBytes.Count+r.Prefill.TransferBytes.Count < float64(100*r.Decode.Ranks); {
			r.run(time.Minute)
		}
		served, begun := stopAndCount(r, d)

		mu.Lock()
		defer mu.Unlock()
		o := cmp.Or(outcomes[stopClass(r)], &outcome{})
		outcomes[stopClass(r)] = o
		for count, applies := range map[*int]bool{
			&o.trials: true, &o.late: served >= 10, &o.lateByStart: begun >= 10, &o.over100: served >= 100, &o.never: served == math.MaxInt,
		} {
			if applies {
				*count++
			}
		}
	})
	for _, class := range slices.Sorted(maps.Keys(outcomes)) {
		o := outcomes[class]
		t.Logf("%-40s %+v", class, *o)
		if allowed := lateShares[class]; float64(o.late) > allowed*float64(o.trials) {
			t.Errorf("%s: %d of %d stops were raised late; at most %.0f%% may be", class, o.late, o.trials, 100*allowed)
		}
	}
}
