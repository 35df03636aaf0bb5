//go:build cgo

package dcgm

import (
	"maps"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/gpu/dcgm/dcgmtest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

type (
	fields = map[int]int64
	counts = map[model.NVLinkError]uint64
)

// The ids are spelled out, so that a wrong name in the collector shows.
func ampere() dcgmtest.GPU {
	return dcgmtest.GPU{Links: []int{1, 0, 2}, PIDs: []int{9, 8}, EndedPIDs: []int{7, 8}, Fields: fields{
		67: 0, 202: 2, 235: 5, 236: 16, 237: 1, 238: 8, 843: 10, 897: 20, 409: 1, 419: 2, 429: 4, 439: 5, 497: 1000, 1009: 30, 1010: 40, 1011: 50, 1012: 60,
	}}
}

func hopper() dcgmtest.GPU {
	gpu := ampere()
	maps.Copy(gpu.Fields, fields{1091: 70, 1092: 80})
	return gpu
}

func blackwell() dcgmtest.GPU {
	gpu := hopper()
	maps.DeleteFunc(gpu.Fields, func(id int, _ int64) bool { return id > 400 && id < 900 })
	// The first is int32's blank, and an ordinary count of bytes.
	maps.Copy(gpu.Fields, fields{1201: 0x7ffffff0, 1203: 1 << 50, 1204: 1, 1205: 2, 1206: 4, 1207: 8, 1208: 16, 1209: 32, 1210: 64, 1211: 2, 1212: 3, 1213: 5, 1214: 6, 1219: 7})
	return gpu
}

var threeLinks = []model.NVLink{{Index: 0, State: model.NVLinkActive}, {Index: 1, State: model.NVLinkDown}, {Index: 2, State: model.NVLinkAsleep}}

type rig struct {
	*dcgmtest.Engine
	t      *testing.T
	reader *Reader
}

// withEngine runs a test whose library is installed, without the functions named.
func withEngine(t *testing.T, options Options, gpus []dcgmtest.GPU, test func(rig), without ...string) {
	testenv.Alone(t, func(libraries string) {
		if options.Interval == 0 {
			options.Interval = 10 * time.Millisecond
		}
		if options.Address+options.ProcPath == "" {
			options.Address = "localhost:5555"
		}
		r := rig{dcgmtest.Absent(t, libraries, gpus...), t, NewReader(options)}
		r.Install(without...)
		defer r.reader.Close()
		test(r)
	})
}

// when returns the first reading that has count GPUs and is as wanted.
func (r rig) when(count int, wanted func([]model.GPU) bool) (gpus []model.GPU) {
	r.t.Helper()
	testenv.Eventually(r.t, "the GPUs", func() bool {
		gpus, _ = r.reader.Read(testenv.Briefly(r.t))
		return len(gpus) == count && (wanted == nil || wanted(gpus))
	})
	return gpus
}

func (r rig) whenDown(reason model.Reason) {
	r.t.Helper()
	testenv.Eventually(r.t, string(reason), func() bool {
		gpus, failure := r.reader.Read(testenv.Briefly(r.t))
		return gpus == nil && failure.Reason == reason
	})
}

func (r rig) equal(got, want any) {
	r.t.Helper()
	if !cmp.Equal(want, got) {
		r.t.Error("-want +got:\n" + cmp.Diff(want, got))
	}
}

func hasRates(gpus []model.GPU) bool {
	return gpus[0].NVLink.TransmitRate != nil && gpus[0].NVLink.ReceiveRate != nil
}

func TestEachGeneration(t *testing.T) {
	withEngine(t, Options{}, []dcgmtest.GPU{ampere(), hopper(), blackwell()}, func(r rig) {
		var want []model.GPU
		for i, address := range []string{"0000:18:00.0", "0000:19:00.0", "0000:1a:00.0"} {
			want = append(want, model.GPU{
				UUID: "GPU-" + "012"[i:i+1], Name: "NVIDIA GPU", PCIAddress: address, Source: model.SourceDCGM, PIDs: []int{8, 9}, Links: threeLinks,
				NVLink:       model.Traffic{TransmitRate: new(10_240_000.0), ReceiveRate: new(20_480_000.0)},
				NVLinkErrors: counts{model.NVLinkCRC: 3, model.NVLinkReplay: 4, model.NVLinkRecovery: 5},
				PCIeReplays:  new(uint64(2)), PCIeLink: model.PCIeLink{Generation: 1, Width: 8}, PCIeMax: model.PCIeLink{Generation: 5, Width: 16},
				XIDs: map[int]uint64{},
			})
		}
		want[2].NVLink = model.Traffic{TransmitBytes: new(uint64(0x7ffffff0)), ReceiveBytes: new(uint64(1 << 50))}
		want[2].NVLinkErrors = counts{
			model.NVLinkCRC: 7, model.NVLinkRecovery: 5, model.NVLinkRecoveryFailed: 3, model.NVLinkSymbol: 6, model.NVLinkPacket: 61, model.NVLinkDiscard: 66,
		}
		r.equal(r.when(3, func(gpus []model.GPU) bool { return hasRates(gpus) && hasRates(gpus[1:]) }), want)
		r.equal(r.Calls("connect"), []string{"connect localhost:5555 0"})
		r.equal(r.Calls("watch 843 "), []string{"watch 843 10000"})
		r.equal(len(r.Calls("watch 10"))+len(r.Calls("embed")), 0)
		r.reader.Close()
		r.equal(len(r.Calls("shutdown")), 1)
	})
}

func TestProfilingAndEmbeddingOnRequest(t *testing.T) {
	withEngine(t, Options{Profiling: true, Embedded: true}, []dcgmtest.GPU{blackwell(), ampere()}, func(r rig) {
		gpus := r.when(2, func(gpus []model.GPU) bool {
			return hasRates(gpus) && gpus[0].PCIe.TransmitRate != nil && gpus[0].PCIe.ReceiveRate != nil
		})
		r.equal(gpus[0].PCIe, model.Traffic{TransmitBytes: new(uint64(70)), ReceiveBytes: new(uint64(80)), TransmitRate: new(30.0), ReceiveRate: new(40.0)})
		r.equal([]float64{*gpus[0].NVLink.TransmitRate, *gpus[0].NVLink.ReceiveRate}, []float64{50, 60})
		r.equal(gpus[1].PCIe.TransmitBytes == nil, true)
		r.equal([]int{len(r.Calls("embed")), len(r.Calls("connect"))}, []int{1, 0})

		r.Update(func(n *dcgmtest.Node) { n.NoProfiling, n.Restarts = true, 1 })
		gpus = r.when(2, func(gpus []model.GPU) bool { return gpus[0].PCIe == model.Traffic{} && gpus[0].Failure == nil })
		r.equal(*gpus[0].NVLink.ReceiveBytes, uint64(1<<50))
	})
}

func TestBlanksMIGAndTheFirstRate(t *testing.T) {
	const blank = 0x7ffffffffffffff0
	gpu := dcgmtest.GPU{Unnamed: true, Statuses: map[int]int{429: -14}, Fields: fields{
		67: 1, 843: 10, 897: 20, 1201: blank, 1203: blank + 3, 202: blank + 1, 237: blank + 2, 429: 4, 439: -1,
	}}
	withEngine(t, Options{Interval: time.Hour}, []dcgmtest.GPU{gpu}, func(r rig) {
		r.equal(r.when(1, nil), []model.GPU{{UUID: "GPU-0", PCIAddress: "0000:18:00.0", Source: model.SourceDCGM, MIG: true, XIDs: map[int]uint64{}}})

		// A part of a sum that is blank for a while is no new error when it returns.
		for _, step := range [][3]int64{{100, 1, 101}, {blank, 2, 102}, {100, 3, 103}} {
			r.Update(func(n *dcgmtest.Node) { n.GPUs[0].Fields[409], n.GPUs[0].Fields[419] = step[0], step[1] })
			r.equal(r.when(1, nil)[0].NVLinkErrors, counts{model.NVLinkCRC: uint64(step[2])})
		}
	})
}

func TestOlderLibrariesAndHostEngines(t *testing.T) {
	withEngine(t, Options{Address: "unix:///run/dcgm.sock"}, []dcgmtest.GPU{blackwell()}, func(r rig) {
		r.whenDown(model.ReasonUnsupported)
		r.Update(func(n *dcgmtest.Node) { n.Release = dcgmtest.Release41 })
		r.Install()
		gpu := r.when(1, nil)[0]
		r.equal([]any{gpu.NVLink, len(gpu.Links), gpu.NVLinkErrors[model.NVLinkSymbol], gpu.PIDs}, []any{model.Traffic{}, 0, uint64(6), []int{8, 9}})
		r.equal(r.Calls("connect")[0], "connect /run/dcgm.sock 1")

		r.Update(func(n *dcgmtest.Node) { n.Release, n.Restarts = dcgmtest.Release45, 1 })
		gpu = r.when(1, func(gpus []model.GPU) bool { return gpus[0].Links != nil })[0]
		r.equal([]any{gpu.NVLink, gpu.Links}, []any{model.Traffic{}, threeLinks})
	}, "dcgmGetValuesSince_v2")
}

func TestAHostEngineThatIsLostAndComesBack(t *testing.T) {
	withEngine(t, Options{}, []dcgmtest.GPU{hopper()}, func(r rig) {
		xid := func(n *dcgmtest.Node, code int) {
			n.XIDs = append(n.XIDs, dcgmtest.XID{Code: code, Time: time.Now().UnixMicro()})
		}
		r.Update(func(n *dcgmtest.Node) { xid(n, 13); n.Stopped = true })
		r.whenDown(model.ReasonUnreachable)
		r.Update(func(n *dcgmtest.Node) { n.Stopped = false })
		r.equal(r.when(1, nil)[0].XIDs, map[int]uint64{})
		r.Update(func(n *dcgmtest.Node) { xid(n, 74); xid(n, 74) })
		r.equal(r.when(1, nil)[0].XIDs, map[int]uint64{74: 2})

		r.Update(func(n *dcgmtest.Node) { n.Stopped, n.Restarts = true, 1; xid(n, 145) })
		r.whenDown(model.ReasonUnreachable)
		r.Update(func(n *dcgmtest.Node) { n.Stopped = false })
		r.equal(r.when(1, hasRates)[0].XIDs, map[int]uint64{74: 2, 145: 1})

		r.Update(func(n *dcgmtest.Node) { n.Hung = true })
		for len(r.Calls("hang")) == 0 {
			r.whenDown(model.ReasonTimeout)
		}
		r.whenDown(model.ReasonTimeout)
		r.equal(len(r.Calls("hang")), 1)
		r.Update(func(n *dcgmtest.Node) { n.Hung, n.GPUs = false, append(n.GPUs, hopper()) })
		r.when(2, hasRates)
	})
}

func TestAHungOrLostGPUCostsOnlyItself(t *testing.T) {
	gpus := []dcgmtest.GPU{hopper(), hopper()}
	gpus[0].NoStateField, gpus[0].Links = true, []int{1, 0}
	withEngine(t, Options{}, gpus, func(r rig) {
		r.equal(r.when(2, func(gpus []model.GPU) bool { return gpus[0].Links != nil })[0].Links, threeLinks[:2])

		r.Update(func(n *dcgmtest.Node) { n.GPUs[1].Hung = true })
		r.when(2, func([]model.GPU) bool { return len(r.Calls("hang")) > 0 })
		got := r.when(2, hasRates)
		r.equal([]any{got[1].Failure.Reason, got[1].NVLink, got[1].PIDs, len(r.Calls("hang"))}, []any{model.ReasonTimeout, model.Traffic{}, []int{8, 9}, 1})

		r.Update(func(n *dcgmtest.Node) {
			n.GPUs[1].Hung, n.GPUs[1].Lost, n.XIDs = false, true, []dcgmtest.XID{{GPU: 1, Code: 79, Time: time.Now().UnixMicro()}}
		})
		got = r.when(2, hasRates)
		r.equal([]any{got[1].UUID, got[1].Failure.Reason, got[1].XIDs}, []any{"GPU-1", model.ReasonUnreachable, map[int]uint64{79: 1}})
	})
}

func TestAddresses(t *testing.T) {
	for address, want := range map[string][]string{
		"dcgm:5555": {"dcgm:5555", "0"}, "tcp://dcgm:5555": {"dcgm:5555", "0"}, "/run/d": {"/run/d", "1"}, "vsock://3:5555": {"vsock://3:5555", "0"},
	} {
		if got := connectArguments(address); !cmp.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}
