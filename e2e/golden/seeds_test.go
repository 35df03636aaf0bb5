package golden

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/simulate/simulatetest"
)

const (
	seeds, seedsPerFile = 300, 50
	interval            = 5 * time.Second
)

// Each seed draws a pool, what kvscope sees of it, and a fault that comes and goes.
func TestSeededPoolsAreJudgedAsBefore(t *testing.T) {
	for first := uint64(0); first < seeds; first += seedsPerFile {
		name := fmt.Sprintf("seeds/%03d", first)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var text strings.Builder
			for seed := first; seed < first+seedsPerFile; seed++ {
				text.WriteString(drawSite(seed).tell(t, fmt.Sprintf("seeds/%03d", seed)))
			}
			compare(t, name, text.String())
		})
	}
}

// site is a simulated pool with a kvscope beside it.
type site struct {
	*simulate.Pool
	dice
	seesPrefill, seesDecode, seesArguments, seesRoles, seesMemory bool
}

type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// between draws evenly on a log scale.
func (d dice) between(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }

func drawSite(seed uint64) *site {
	d := dice{rand.New(rand.NewPCG(seed, 2))}
	deployment := simulate.Deployment{
		Release: pick(d, simulate.Current, simulate.Current, simulate.Current, simulate.V017, simulate.V014, simulate.V011),
		Ranks:   pick(d, 1, 1, 2, 4), Recompute: d.chance(0.5), Inspectable: true,
	}
	deployment.Push = deployment.Release == simulate.Current && d.chance(0.25)
	deployment.Offload = deployment.Release <= simulate.V017 && d.chance(0.2)
	deployment.OffloadFirst = deployment.Offload && d.chance(0.5)
	load := simulate.Workload{
		Rate: d.between(0.2, 10), MinTokens: 50, MaxTokens: int(d.between(200, 20_000)), Chat: d.chance(0.3),
		Generation: pick(d, time.Second, 5*time.Second, 20*time.Second), Queue: 200 * time.Millisecond,
		CancelShare: pick(d, 0, 0.01, 0.1), CacheShare: pick(d, 0, 0, 0.3, 0.9), DirectShare: pick(d, 0, 0, 0.1),
		OffloadShare: 0.3, HealthEvery: pick(d, 0, 2*time.Second, 10*time.Second),
	}
	if d.chance(0.4) {
		load.SkipBelow, load.ShortShare = pick(d, 64, 256, 1024), pick(d, 0.2, 0.6)
		load.MinTokens, load.MaxTokens = load.SkipBelow, load.MaxTokens+load.SkipBelow
	}
	if d.chance(0.1) {
		load.ParallelShare, load.Samples, load.PrefillKeepsN = 0.3, 3, d.chance(0.5)
	}
	s := &site{Pool: simulate.NewPool(seed, time.Date(2026, 12, 25, 8, 0, 0, 0, time.UTC), deployment, load), dice: d}
	for range pick(d, 1, 1, 2) {
		s.AddPrefill()
		s.AddDecode()
	}
	sides := pick(d, "both", "both", "both", "decode", "prefill")
	s.seesPrefill, s.seesDecode = sides != "decode", sides != "prefill"
	s.seesArguments, s.seesRoles, s.seesMemory = d.chance(0.8), d.chance(0.5), d.chance(0.5)
	return s
}

// tell runs five minutes of health, eight of a fault and five of health again.
func (s *site) tell(t *testing.T, name string) string {
	tr := newTranscript()
	watch := func(duration time.Duration) {
		for range duration / interval {
			s.Advance(interval)
			tr.round(t, s.Now(), model.Node{}, s.servers())
		}
	}
	watch(5 * time.Minute)
	story := s.breakSomething()
	watch(8 * time.Minute)
	s.SetFault(simulate.None, 0)
	for _, e := range append(s.Prefills[:1:1], s.Decodes[0]) {
		if e.Hung() || s.chance(0.2) {
			s.Restart(e)
		}
	}
	watch(5 * time.Minute)
	return tr.end(t, name+"-"+story)
}

func (s *site) breakSomething() (story string) {
	faults := map[string]simulate.Fault{
		"not-issued": simulate.ParamsNotIssued, "not-forwarded": simulate.ParamsNotForwarded, "bypassed": simulate.PrefillBypassed,
		"failing": simulate.TransferFails, "dropped": simulate.RequestDropped,
	}
	story = pick(s.dice, "not-issued", "not-forwarded", "not-forwarded", "bypassed", "failing", "dropped", "hung", "healthy")
	switch story {
	case "healthy":
		return story
	case "hung":
		pick(s.dice, s.Prefills[0], s.Decodes[0]).Hang()
		return story
	default:
		percent := pick(s.dice, 100, 100, 50, 25)
		s.SetFault(faults[story], float64(percent)/100)
		return fmt.Sprint(story, "-", percent)
	}
}

func (s *site) servers() (servers []model.Server) {
	if s.seesDecode {
		for _, e := range s.Decodes {
			servers = append(servers, s.server(e, model.RoleDecode))
		}
	}
	if s.seesPrefill {
		for _, e := range s.Prefills {
			server := s.server(e, model.RolePrefill)
			if s.seesMemory {
				server.State = model.Reading[[]model.RankState]{Value: simulatetest.Ranks(s.Pool, e), Time: s.Now()}
			}
			servers = append(servers, server)
		}
	}
	return servers
}

func (s *site) server(e *simulate.Engine, role model.Role) model.Server {
	server := model.Server{Identity: model.Identity{Name: e.Name}}
	server.Metrics = model.Reading[model.Page]{Value: model.Page{simulatetest.Metrics(e)}, Time: s.Now()}
	if !s.seesRoles {
		role = ""
	}
	if s.seesArguments {
		server.Settings = simulatetest.Settings(e, role)
	}
	return server
}
