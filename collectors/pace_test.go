package collectors

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/simulate/simulatetest"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/join"
)

const paceInterval = 5 * time.Second

// simulated keeps a source's pace, and takes its values from the simulator.
func simulated[S watch.Server | watch.Node, T any](source watch.Source, live *simulate.Live, value func(*simulate.Pair, S) T) watch.Source {
	s := source.(watch.SourceOf[S, T])
	s.WithoutProcess, s.Open = true, nil
	s.Read = func(_ context.Context, _ *watch.Env, subject S) (got T, _ *model.Failure) {
		live.Do(func(p *simulate.Pair) { got = value(p, subject) })
		return got, nil
	}
	return s
}

// finding is how a fault was found.
type finding struct {
	after time.Duration
	// expired counts prefill's leases that had run out by then.
	expired float64
	// rested counts the rounds before the fault in which TCP bytes were not read.
	rested int
}

// find breaks a pair after some rounds of good health, and runs until the cause is named. Unless paced, nothing rests.
func find(t *testing.T, seed uint64, fault simulate.Fault, cause model.Cause, paced bool) (found finding) {
	synctest.Test(t, func(t *testing.T) {
		live := simulate.NewLive(seed, simulate.Deployment{Inspectable: true}, simulate.Workload{Rate: float64(3 + 4*seed), MinTokens: 1000, MaxTokens: 4000})
		var networkReads atomic.Int64
		watcher, err := watch.New(watch.Options{
			Sources: pairSources(live, &networkReads), Specs: specs(t, "127.0.0.1:1,name=p,role=prefill 127.0.0.1:2,name=d,role=decode"),
			Interval: paceInterval, Timeout: time.Second, Logger: slog.New(slog.DiscardHandler),
		})
		must(t, err)
		judge, rounds, healthyRounds, done := detect.New(), 0, 30+int(seed), errors.New("found")
		breaks := time.Now().Add(time.Duration(healthyRounds-1) * paceInterval)
		err = watcher.Run(t.Context(), func(round watch.Round) error {
			status, _ := judge.Next(join.Snapshot(round.Time, round.Node, round.Readings(), &config.Config{}))
			if paced {
				watcher.Heed(status)
			}
			rounds++
			found.after = time.Since(breaks)
			live.Do(func(p *simulate.Pair) {
				found.expired = p.Prefill.Expired
				if found.after == 0 {
					found.rested = rounds - int(networkReads.Load())/len(round.Servers)
					p.SetFault(fault, 1)
				}
			})
			switch {
			case found.after <= 0 && len(status.Findings) > 0, found.after > 5*time.Minute:
				t.Fatalf("seed %d, %s after the fault: %+v", seed, found.after, status.Findings)
			case slices.ContainsFunc(status.Findings, func(f model.Finding) bool { return f.Cause == cause }):
				return done
			}
			return nil
		})
		if !errors.Is(err, done) {
			t.Fatal(err)
		}
	})
	return found
}

func pairSources(live *simulate.Live, networkReads *atomic.Int64) watch.Sources {
	return watch.Sources{
		simulated(Metrics(), live, func(p *simulate.Pair, s watch.Server) scrape {
			engines := map[model.Role]*simulate.Engine{model.RolePrefill: p.Prefill, model.RoleDecode: p.Decode}
			return scrape{page: model.Page{simulatetest.Metrics(engines[s.Role])}}
		}),
		simulated(Connector(), live, func(p *simulate.Pair, s watch.Server) []model.RankState {
			if s.Role == model.RoleDecode {
				return []model.RankState{{Rank: "0"}}
			}
			return simulatetest.Ranks(p.Pool, p.Prefill)
		}),
		simulated(Network(&Options{}), live, func(p *simulate.Pair, _ watch.Server) model.Network {
			networkReads.Add(1)
			tcp := model.Traffic{TransmitBytes: new(uint64(p.TCPBytes)), ReceiveBytes: new(uint64(p.TCPBytes))}
			return model.Network{Processes: []model.ProcessNetwork{{PID: 1, Devices: []string{"mlx5_0"}, TCP: tcp}}}
		}),
		simulated(RDMA(&Options{}), live, func(p *simulate.Pair, _ watch.Node) []model.RDMAPort {
			return []model.RDMAPort{{
				Device: "mlx5_0", Port: 1, Fabric: model.FabricInfiniBand, State: model.RDMAActive, PhysicalState: "linkup", Rate: 50e9,
				Traffic: model.Traffic{TransmitBytes: new(uint64(p.RDMABytes)), ReceiveBytes: new(uint64(p.RDMABytes))},
			}}
		}),
	}
}

// The seeds put the fault in each round of a rest.
const paceSeeds = 9

func TestALeakDuringARestIsRaisedAsSoonAndBeforeItsFirstLeaseExpires(t *testing.T) {
	for seed := range uint64(paceSeeds) {
		paced := find(t, seed, simulate.RequestDropped, catalogue.NeverClaimed, true)
		unpaced := find(t, seed, simulate.RequestDropped, catalogue.NeverClaimed, false)
		if paced.rested == 0 || unpaced.rested > 0 || paced.expired > 0 || paced.after > unpaced.after {
			t.Errorf("seed %d: %+v with rests, and %+v without", seed, paced, unpaced)
		}
	}
}

func TestAFallToTCPDuringARestIsRaisedAsSoon(t *testing.T) {
	for seed := range uint64(paceSeeds) {
		paced := find(t, seed, simulate.OverTCP, catalogue.TCPFallback, true)
		unpaced := find(t, seed, simulate.OverTCP, catalogue.TCPFallback, false)
		if paced.rested == 0 || paced.after > unpaced.after {
			t.Errorf("seed %d: %+v with rests, and %+v without", seed, paced, unpaced)
		}
	}
}
