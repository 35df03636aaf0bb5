//go:build cgo

package nvml

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/gpu/nvml/nvmltest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

type rig struct {
	*nvmltest.Driver
	t      *testing.T
	reader *Reader
}

// withDriver runs a test that has yet to install the library.
func withDriver(t *testing.T, gpus []nvmltest.GPU, test func(rig)) {
	testenv.Alone(t, func(libraries string) {
		driver := nvmltest.Absent(t, libraries, gpus...)
		reader := NewReader(driver.Path, time.Millisecond)
		defer reader.Close()
		test(rig{driver, t, reader})
	})
}

func hoppers() []nvmltest.GPU {
	return []nvmltest.GPU{nvmltest.NewGPU(0, nvmltest.Hopper), nvmltest.NewGPU(1, nvmltest.Hopper)}
}

func (r rig) read() []model.GPU {
	r.t.Helper()
	gpus, failure := r.reader.Read(r.t.Context())
	if failure != nil {
		r.t.Fatal(failure)
	}
	return gpus
}

func (r rig) await(what string, done func([]model.GPU, *model.Failure) bool) {
	r.t.Helper()
	testenv.Eventually(r.t, what, func() bool { return done(r.reader.Read(testenv.Briefly(r.t))) })
}

func down(reason model.Reason) func([]model.GPU, *model.Failure) bool {
	return func(gpus []model.GPU, failure *model.Failure) bool {
		return gpus == nil && failure != nil && failure.Reason == reason
	}
}

func healthy(count int) func([]model.GPU, *model.Failure) bool {
	return func(gpus []model.GPU, _ *model.Failure) bool {
		return len(gpus) == count && !slices.ContainsFunc(gpus, func(gpu model.GPU) bool { return gpu.Failure != nil })
	}
}

func (r rig) check(what string, got, want any) {
	r.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestEachGeneration(t *testing.T) {
	type counts = map[model.NVLinkError]uint64
	older := counts{model.NVLinkCRC: 6, model.NVLinkReplay: 8, model.NVLinkRecovery: 10}
	cases := []struct {
		generation nvmltest.Generation
		rate       float64
		errors     counts
	}{
		{nvmltest.Ampere, 25e9, older},
		{nvmltest.Hopper, 26.562e9, older},
		{nvmltest.Blackwell, 53.125e9, counts{
			model.NVLinkCRC: 6, model.NVLinkRecovery: 10, model.NVLinkRecoveryFailed: 12, model.NVLinkSymbol: 14, model.NVLinkPacket: 16, model.NVLinkDiscard: 18,
		}},
	}
	var gpus []nvmltest.GPU
	var want []model.GPU
	for i, c := range cases {
		busy := nvmltest.Link{
			State: nvmltest.Active, Transmit: 5 << 40, Receive: 7 << 10, CRC: 3, Replays: 4, Recoveries: 5, FailedRecoveries: 6, Symbols: 7, Packets: 8, Discards: 9,
		}
		gpu := nvmltest.NewGPU(i, c.generation)
		gpu.Links, gpu.PIDs, gpu.MPSClients = []nvmltest.Link{busy, {}, busy}, []int{30, 10, 30}, []int{20}
		gpu.PCIeGeneration, gpu.PCIeWidth, gpu.PCIeReplays, gpu.PCIeRate = 1, 8, 2, 1000
		gpus = append(gpus, gpu)
		want = append(want, model.GPU{
			UUID: gpu.UUID, Name: gpu.Name, PCIAddress: []string{"0000:18:00.0", "0000:19:00.0", "0000:1a:00.0"}[i], Source: model.SourceNVML,
			PIDs: []int{10, 20, 30}, XIDs: map[int]uint64{},
			Links:  []model.NVLink{{Index: 0, State: model.NVLinkActive, Rate: c.rate}, {Index: 1, State: model.NVLinkDown}, {Index: 2, State: model.NVLinkActive, Rate: c.rate}},
			NVLink: model.Traffic{TransmitBytes: new(uint64(10 << 40)), ReceiveBytes: new(uint64(14 << 10))}, NVLinkErrors: c.errors,
			PCIe: model.Traffic{TransmitRate: new(1_024_000.0), ReceiveRate: new(2_048_000.0)}, PCIeReplays: new(uint64(2)),
			PCIeLink: model.PCIeLink{Generation: 1, Width: 8}, PCIeMax: model.PCIeLink{Generation: 5, Width: 16},
		})
	}
	withDriver(t, gpus, func(r rig) {
		r.Install()
		r.check("first reading", r.read(), want)
		r.check("second reading", r.read(), want)
		r.check("tries of a field that Blackwell lacks", r.Calls("refuse 138"), []string{"refuse 138"})
		r.reader.Close()
		r.check("shutdowns", len(r.Calls("shutdown")), 1)
	})
}

func TestLinksThatSleepGoAndReturn(t *testing.T) {
	withDriver(t, hoppers(), func(r rig) {
		r.Install()
		for _, step := range []struct {
			first, second nvmltest.Link
			state         model.NVLinkState
			kibibytes     uint64
		}{
			{nvmltest.Link{Transmit: 1 << 10}, nvmltest.Link{State: nvmltest.Asleep, Transmit: 100 << 10}, model.NVLinkAsleep, 101},
			{nvmltest.Link{Transmit: 2 << 10}, nvmltest.Link{State: nvmltest.Down}, model.NVLinkDown, 102},
			{nvmltest.Link{Transmit: 3 << 10}, nvmltest.Link{State: nvmltest.Disabled, Transmit: 100 << 10}, model.NVLinkDisabled, 103},
			{nvmltest.Link{Transmit: 4 << 10}, nvmltest.Link{State: nvmltest.Active}, model.NVLinkActive, 104},
			{nvmltest.Link{Transmit: 4 << 10}, nvmltest.Link{State: nvmltest.Active, Transmit: 5 << 10}, model.NVLinkActive, 109},
		} {
			step.first.State = nvmltest.Active
			r.Update(func(n *nvmltest.Node) { n.GPUs[0].Links = []nvmltest.Link{step.first, step.second} })
			gpu := r.read()[0]
			r.check("state and bytes", []any{gpu.Links[1].State, *gpu.NVLink.TransmitBytes}, []any{step.state, step.kibibytes << 10})
		}
	})
}

func TestAPCIeCounterThatWrapsUnseenIsNotPassedOn(t *testing.T) {
	withDriver(t, hoppers(), func(r rig) {
		r.Install()
		for _, sent := range []uint64{5<<32 - 1, 9<<32 + 7} {
			r.Update(func(n *nvmltest.Node) {
				n.GPUs[0].PCIeTransmit, n.GPUs[0].PCIeRate = sent, 1
				n.GPUs[1].PCIeTransmit, n.GPUs[1].PCIeReceive, n.GPUs[1].WidePCIe = sent, 3, true
			})
			gpus := r.read()
			r.check("32 bits", gpus[0].PCIe, model.Traffic{TransmitRate: new(1024.0), ReceiveRate: new(2048.0)})
			r.check("64 bits", gpus[1].PCIe, model.Traffic{TransmitBytes: &sent, ReceiveBytes: new(uint64(3))})
		}
	})
}

func TestBlanksMIGAndNoNVLink(t *testing.T) {
	gpus := append(hoppers(), nvmltest.NewGPU(2, nvmltest.Hopper))
	gpus[0].Blank = true
	gpus[1].MIG, gpus[1].PIDs, gpus[1].Links = true, []int{7, 5}, nil
	gpus[2].Denied = true
	withDriver(t, gpus, func(r rig) {
		r.Install()
		got := r.read()
		r.check("GPUs that may be read", len(got), 2)
		blank, split := got[0], got[1]
		r.check("blanks", []any{blank.NVLink, len(blank.NVLinkErrors), blank.PCIe.TransmitBytes == nil, blank.Links[17]},
			[]any{model.Traffic{}, 0, true, model.NVLink{Index: 17, State: model.NVLinkActive}})
		r.check("MIG", []any{split.MIG, split.PIDs, len(split.Links), split.NVLink}, []any{true, []int{5, 7}, 0, model.Traffic{}})
		r.Update(func(n *nvmltest.Node) { n.GPUs[2].Denied = false })
		r.await("the third GPU", healthy(3))
	})
}

func TestAnOldDriverThatLacksSymbols(t *testing.T) {
	gpus := hoppers()[:1]
	gpus[0].PIDs, gpus[0].Links = []int{1, 2, 3}, gpus[0].Links[:1]
	withDriver(t, gpus, func(r rig) {
		r.Install("nvmlDeviceGetUUID")
		r.await("a library that is no use", down(model.ReasonUnsupported))
		r.Install("nvmlDeviceGetFieldValues", "nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetMPSComputeRunningProcesses_v3",
			"nvmlDeviceGetMigMode", "nvmlEventSetWait_v2", "nvmlDeviceGetPcieThroughput", "nvmlDeviceGetPcieReplayCounter", "nvmlDeviceGetName",
			"nvmlDeviceGetPciInfo_v3", "nvmlDeviceGetCurrPcieLinkGeneration", "nvmlDeviceGetCurrPcieLinkWidth",
			"nvmlDeviceGetMaxPcieLinkGeneration", "nvmlDeviceGetMaxPcieLinkWidth")
		r.await("the old driver", healthy(1))
		r.check("what it has", r.read(), []model.GPU{{UUID: "GPU-0", Source: model.SourceNVML, PIDs: []int{1, 2, 3}, Links: []model.NVLink{{State: model.NVLinkActive}}}})
	})
}

func TestADriverThatComesLaterGoesAndReturns(t *testing.T) {
	withDriver(t, nil, func(r rig) {
		r.await("no library", down(model.ReasonNoDriver))
		r.Update(func(n *nvmltest.Node) { n.HungInit = true })
		r.Install()
		r.await("a start that hangs", func([]model.GPU, *model.Failure) bool { return len(r.Calls("hang")) > 0 })
		r.await("another reading", down(model.ReasonNoDriver))
		r.check("hung calls", len(r.Calls("hang")), 1)
		r.Update(func(n *nvmltest.Node) { n.HungInit, n.GPUs = false, hoppers()[:1] })
		r.await("one GPU", healthy(1))
		r.Update(func(n *nvmltest.Node) { n.GPUs = hoppers() })
		r.await("a second", healthy(2))
		r.Update(func(n *nvmltest.Node) { n.NoDriver = true })
		r.await("no kernel module", down(model.ReasonNoDriver))
		r.Update(func(n *nvmltest.Node) { n.NoDriver = false })
		r.await("its return", healthy(2))
	})
}

func TestAHungGPUCostsOnlyItself(t *testing.T) {
	gpus := hoppers()
	gpus[0].PIDs = []int{42}
	withDriver(t, gpus, func(r rig) {
		r.Install()
		r.read()
		r.Update(func(n *nvmltest.Node) { n.GPUs[0].Hung = true })
		r.await("the hang", func([]model.GPU, *model.Failure) bool { return len(r.Calls("hang")) > 0 })
		// With no deadline, these return only because they do not wait for it again.
		testenv.Eventually(t, "the other GPU", func() bool {
			got, _ := r.reader.Read(context.Background())
			return got[1].Failure == nil
		})
		for range 3 {
			got := r.read()
			r.check("the hung GPU", []any{got[0].Failure.Reason, got[0].PIDs, got[0].NVLink}, []any{model.ReasonTimeout, []int{42}, model.Traffic{}})
			r.check("the other's links", len(got[1].Links), 18)
		}
		r.check("hung calls", len(r.Calls("hang")), 1)
		r.Update(func(n *nvmltest.Node) { n.GPUs[0].Hung = false })
		r.await("its return", healthy(2))

		r.Update(func(n *nvmltest.Node) { n.GPUs[0].Hung = true })
		r.await("another hang", func([]model.GPU, *model.Failure) bool { return len(r.Calls("hang")) > 1 })
		r.reader.Close()
		r.check("shutdowns under a running call", len(r.Calls("shutdown")), 0)
	})
}

func TestXIDsAndAGPUThatFallsOffTheBus(t *testing.T) {
	withDriver(t, hoppers(), func(r rig) {
		r.Install()
		r.read()
		r.Update(func(n *nvmltest.Node) {
			n.XIDs = []nvmltest.XID{{GPU: 1, Code: 74}, {GPU: 0, Code: 13}, {GPU: 1, Code: 74}, {GPU: 1, Code: 1 << 40}, {GPU: 1, Code: 79}}
			n.GPUs[1].Lost = true
		})
		for range 2 {
			got := r.read()
			r.check("the healthy GPU", got[0].XIDs, map[int]uint64{13: 1})
			r.check("the lost one", got[1], model.GPU{
				UUID: "GPU-1", Name: "NVIDIA H100", PCIAddress: "0000:19:00.0", Source: model.SourceNVML, XIDs: map[int]uint64{74: 2, 79: 1},
				Failure: &model.Failure{Reason: model.ReasonUnreachable, Detail: "NVML: GPU is lost"},
			})
		}
	})
}
