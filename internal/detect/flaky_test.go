package detect_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

// flaky makes a fabric's sources fail or repeat their last reading now and then, and its NVLink a rate that is a round behind.
func flaky(f *fabric, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 7))
	f.random = rand.New(rand.NewPCG(seed, 8))
	down := model.Failf(model.ReasonTimeout, "failed by the test")
	var roundsLeft, source int
	var nvlinkBytes, nvlinkStep uint64
	f.beforeLook = func() {
		network, links := f.d.Network, f.d.Links
		f.show()
		if gpus := f.d.Links.GPUs; len(gpus) > 0 {
			gpus[0].NVLink = model.Traffic{ReceiveRate: new(float64(nvlinkStep) / interval.Seconds())}
			nvlinkBytes, nvlinkStep = f.carried[nvlink], f.carried[nvlink]-nvlinkBytes
		}
		f.d.serving, f.d.Metrics.Failure = true, nil
		roundsLeft--
		if roundsLeft < 0 {
			roundsLeft, source = random.IntN(3), random.IntN(16)
		}
		switch source {
		case 0:
			f.d.serving, f.d.Metrics.Failure = false, down
		case 1:
			f.d.Trace.Failure = down
		case 2:
			f.d.Network, f.d.Network.Failure = network, down
		case 3:
			f.d.Network = network
		case 4:
			f.d.Links = links
		case 5:
			f.d.Links = model.Links{}
		}
	}
}

// live runs bursts of any size, pauses and restarts.
func (f *fabric) live(spells int) {
	for range spells {
		f.minTokens, f.perRound = 200<<f.random.IntN(6), 1<<f.random.IntN(4)
		f.run(1 + f.random.IntN(6))
		switch f.random.IntN(20) {
		case 0:
			f.kv = 0
			f.restart()
		case 1, 2, 3, 4, 5:
			f.idle(1 + f.random.IntN(5))
		}
	}
}

func TestHealthyPathsWithSourcesThatComeAndGo(t *testing.T) {
	for name, links := range map[string]carries{
		"RDMA":                       {tcp: 0.01, rdma: 1, nvlink: 40},
		"RDMA beside a download":     {tcp: 5, rdma: 1},
		"NVLink beside idle RDMA":    {tcp: 0.01, rdma: 0, nvlink: 1},
		"TCP, and nothing better":    {tcp: 1},
		"TCP through the GPU's PCIe": {tcp: 1, nvlink: 0, pcie: 1},
	} {
		for seed := range uint64(10) {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				f := newFabric(t, links)
				f.launch("p", routable+producer+" -tp 2")
				if links[tcp] == 1 {
					f.gpu.Links, f.d.Settings.Setup.BufferDevice = nil, "cpu"
				}
				if _, has := links[rdma]; has {
					f.d.Host.Value.Verbs = new(1)
				}
				flaky(f, seed)
				f.live(100)
				f.wantNothingRaised()
			})
		}
	}
}

func TestFallbackIsOneFindingWhileSourcesComeAndGo(t *testing.T) {
	for seed := range uint64(20) {
		f := newFabric(t, carries{tcp: 1, rdma: 0, nvlink: 40})
		flaky(f, seed)
		f.live(100)
		f.want("d tcp_fallback warning")
		if f.raised != 1 {
			t.Errorf("seed %d: it was raised %d times, want once", seed, f.raised)
		}
	}
}
