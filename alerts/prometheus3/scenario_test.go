package prometheus3

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"time"

	"github.com/kvscope/kvscope/internal/simulate"
)

// dice draws the parts of a scenario.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 1))} }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// between draws evenly on a log scale.
func (d dice) between(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }

func (d dice) seconds(low, high float64) time.Duration {
	return time.Duration(d.between(low, high) * float64(time.Second)).Truncate(simulate.Tick)
}

func (d dice) phase(interval time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(interval))).Truncate(simulate.Tick)
}

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }

const slowestRate, fastestRate = 0.1, 1000

// scenario is a pool, its usual traffic, and how it is watched.
type scenario struct {
	Deployment        simulate.Deployment
	Workload          simulate.Workload
	Prefills, Decodes int
	// Age is how long the engines have served when kvscope and Prometheus start.
	Age time.Duration

	// Nodes is how many a side has at most. Mixed puts both sides on the same ones.
	Nodes int
	Mixed bool
	// OneHostName gives the nth prefill and the nth decode one name, as when their nodes are namespaces of one machine.
	OneHostName bool
	// Arguments is set if kvscope sees the engines' arguments, and not only their addresses.
	Arguments, RolesDeclared bool
	ScrapeInterval           time.Duration
}

var zeroField = regexp.MustCompile(`\b\w+:(0|0s|false)( |(}))`)

func (s scenario) String() string {
	type fields scenario
	return zeroField.ReplaceAllString(fmt.Sprintf("%+v", fields(s)), "$3")
}

// anyPool draws from all that a healthy pool may be.
func (d dice) anyPool() scenario {
	s := scenario{
		Deployment: d.deployment(), Workload: d.workload(), Prefills: pick(d, 1, 1, 2, 3, 4), Decodes: pick(d, 1, 1, 2, 3, 4),
		Age: pick(d, 0, 10*time.Minute), Nodes: pick(d, 1, 2, 4), Mixed: d.chance(0.25),
		Arguments: d.chance(0.6), RolesDeclared: d.chance(0.6), ScrapeInterval: evaluationInterval,
	}
	if d.chance(0.25) {
		s.routeByLoad()
	}
	s.fitCache()
	return s
}

func (d dice) deployment() simulate.Deployment {
	deployment := simulate.Deployment{
		Release: pick(d, simulate.Current, simulate.Current, simulate.Current, simulate.Current, simulate.V017, simulate.V014, simulate.V011),
		Ranks:   pick(d, 1, 1, 2, 4, 8), PrefillRanks: pick(d, 0, 0, 0, 0, 0, 1, 2, 4),
	}
	deployment.Push = deployment.Release == simulate.Current && d.chance(0.25)
	deployment.Offload = deployment.Release <= simulate.V017 && d.chance(0.2)
	deployment.OffloadFirst = deployment.Offload && d.chance(0.5)
	return deployment
}

func (d dice) workload() simulate.Workload {
	load := simulate.Workload{
		Rate: d.between(slowestRate, fastestRate), Chat: d.chance(0.5), ComputeSpeed: pick(d, 0, 20_000.0),
		Generation: d.seconds(0.5, 30), Queue: d.seconds(0.01, 0.5), QueueBeforeRead: d.chance(0.5),
		DirectShare: pick(d, 0, 0, 0.01, 0.1), HangUpShare: pick(d, 0, 0.05, 0.2), OffloadShare: pick(d, 0.1, 0.5),
		CancelShare: pick(d, 0, 0, 0, 0.01, 0.01, 0.03, 0.05, 0.1, 0.1, 0.3),
	}
	if d.chance(0.6) {
		load.SkipBelow, load.SkipByUncached = pick(d, 64, 256, 512, 1024, 2048), d.chance(0.5)
		load.ShortShare = pick(d, 0, 0, 0.4, 0.8)
	}
	if load.Chat || d.chance(0.5) {
		load.MedianTokens, load.Spread = int(float64(max(300, load.SkipBelow))*d.between(0.5, 4)), pick(d, 0.5, 0.8, 1.2)
	} else {
		load.MinTokens = max(load.SkipBelow, int(d.between(50, 20_000)))
		load.MaxTokens = min(100_000, int(float64(load.MinTokens)*d.between(1, 100)))
	}
	if !load.Chat {
		load.CacheShare = pick(d, 0, 0, 0.3, 0.9)
	}
	if d.chance(0.2) {
		load.ParallelShare, load.Samples, load.PrefillKeepsN = pick(d, 0.05, 0.15, 0.5), pick(d, 2, 4), d.chance(0.5)
	}
	if d.chance(0.5) {
		load.HealthEvery, load.HealthTokens = pick(d, 2*time.Second, 10*time.Second), pick(d, 6, 35)
	}
	return load
}

// routeByLoad sets the router's limit to half of a decode's usual load, counting one
// that may be added. So only a phase of low traffic keeps all prompts from prefill.
// A pool too quiet for such a limit keeps the router that it has.
func (s *scenario) routeByLoad() {
	load := &s.Workload
	inFlight := load.Rate * (1 - load.CancelShare) * load.Generation.Seconds() / float64(s.Decodes+1)
	load.PrefillFromLoad = int(inFlight / 2)
}

// fitCache gives the engines room for their healthy traffic at its peak, as an operator would.
func (s *scenario) fitCache() {
	load := &s.Workload
	tokens := max(float64(load.MedianTokens)*math.Exp(load.Spread*load.Spread/2), float64(load.MinTokens+load.MaxTokens)/2)
	if load.Chat {
		tokens = 3*tokens + 1000
	}
	siblings := load.ParallelShare * float64(load.Samples)
	held := (load.CancelShare + siblings) * s.Deployment.EffectiveLease().Seconds() / float64(s.Prefills)
	running := (1 + siblings) * load.Generation.Seconds() / float64(s.Decodes)
	needed := min(fastestRate, peakFactor*load.Rate) * tokens * (1 + max(held, running))
	s.Deployment.Blocks = max(simulate.CacheBlocks, int(2*needed/simulate.BlockTokens))
}

// traits are what may make a fault harder to see in this pool.
func (s scenario) traits() (traits []string) {
	load, deployment := s.Workload, s.Deployment
	for trait, has := range map[string]bool{
		"chat": load.Chat, "plain prompts": !load.Chat,
		"router by size": load.SkipBelow > 0 && !load.SkipByUncached, "router by uncached size": load.SkipByUncached,
		"router by load": load.PrefillFromLoad > 0, "cancellations": load.CancelShare > 0,
		"n > 1": load.ParallelShare > 0, "health checks": load.HealthEvery > 0,
		"rate under 1": load.Rate < 1, "rate 1 to 30": load.Rate >= 1 && load.Rate < 30, "rate over 30": load.Rate >= 30,
		"push": deployment.Push, "offload first": deployment.OffloadFirst, "offload second": deployment.Offload && !deployment.OffloadFirst,
		"ranks differ":           deployment.PrefillRanks > 0 && deployment.PrefillRanks != deployment.Ranks,
		"release 0.17":           deployment.Release == simulate.V017,
		"release 0.14-":          deployment.Release >= simulate.V014,
		"several engines a side": s.Prefills+s.Decodes > 2, "by address": !s.Arguments, "no roles": !s.RolesDeclared,
	} {
		if has {
			traits = append(traits, trait)
		}
	}
	return traits
}
