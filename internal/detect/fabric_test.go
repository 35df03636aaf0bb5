package detect_test

import (
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

// fabric adds links to a wire. Each carries so many bytes for a byte of KV; one that is not listed cannot be seen.
type fabric struct {
	*wire
	carries map[model.Path]float64
	carried map[model.Path]uint64
	kv      float64
	gpu     model.GPU
	port    model.RDMAPort
	// sampled is the transport that the probes see, if any.
	sampled map[model.Transport]uint64
	hits    map[model.Transport]uint64
}

type carries = map[model.Path]float64

const (
	tcp    = model.PathTCP
	rdma   = model.PathRDMA
	nvlink = model.PathNVLink
	pcie   = model.PathPCIe
)

func newFabric(t *testing.T, links carries) *fabric {
	f := &fabric{
		wire: newWire(t, true), carries: links, carried: map[model.Path]uint64{}, hits: map[model.Transport]uint64{},
		gpu: model.GPU{
			UUID: "GPU-0", Links: []model.NVLink{{State: model.NVLinkActive, Rate: 25e9}, {State: model.NVLinkActive, Rate: 25e9}},
			NVLinkErrors: map[model.NVLinkError]uint64{model.NVLinkCRC: 7, model.NVLinkRecovery: 3}, XIDs: map[int]uint64{},
			PCIeReplays: new(uint64(5)), PCIeLink: model.PCIeLink{Generation: 1, Width: 16}, PCIeMax: model.PCIeLink{Generation: 5, Width: 16},
		},
		port: model.RDMAPort{
			Device: "mlx5_0", Port: 1, State: model.RDMAActive, Rate: 50e9,
			Counters: map[string]uint64{"link_downed": 2, "symbol_error": 900, "np_cnp_sent": 1e6},
		},
	}
	f.beforeLook = f.show
	return f
}

func (f *fabric) show() {
	now, moved := f.now.Add(interval), f.d.Metrics.Value.Histograms[model.TransferBytes].Sum
	traffic := func(path model.Path) model.Traffic {
		if _, seen := f.carries[path]; !seen {
			return model.Traffic{}
		}
		f.carried[path] += uint64(f.carries[path] * max(0, moved-f.kv))
		return model.Traffic{ReceiveBytes: new(f.carried[path]), TransmitBytes: new(uint64(0))}
	}
	f.gpu.NVLink, f.gpu.PCIe, f.port.Traffic = traffic(nvlink), traffic(pcie), traffic(rdma)
	f.d.Network = model.Reading[model.Network]{Time: now, Value: model.Network{Processes: []model.ProcessNetwork{{PID: 1, TCP: traffic(tcp)}}}}
	f.kv, f.d.Links = moved, model.Links{GPUsAt: now, PortsAt: now}
	if f.gpu.NVLink.ReceiveBytes != nil {
		f.d.Links.GPUs = []model.GPU{f.gpu}
	}
	if f.port.Traffic.ReceiveBytes != nil {
		f.d.Links.Ports, f.d.Links.NodeHasRDMA = []model.RDMAPort{f.port}, f.port.IsFast()
	}
	for transport, hits := range f.sampled {
		f.hits[transport] += hits
	}
	f.d.Trace.Value[0].Transports = f.hits
}

func (f *fabric) wantPath(want model.Path) {
	f.t.Helper()
	if got := f.status.Engines[0].Route; got == nil || got.Path != want {
		f.t.Fatalf("the route is %+v, want %s", got, want)
	}
}

func TestPath(t *testing.T) {
	type hits = map[model.Transport]uint64
	for _, test := range []struct {
		name      string
		carries   carries
		sampled   hits
		localPeer bool
		want      model.Path
		fallback  bool
	}{
		{name: "RDMA stays flat", carries: carries{tcp: 1.05, rdma: 0}, want: tcp, fallback: true},
		{name: "TCP beside storage on RDMA and busy NVLink", carries: carries{tcp: 1.05, rdma: 9, nvlink: 40}, want: tcp, fallback: true},
		{name: "TCP to a peer on a node with NVLink", carries: carries{tcp: 1, nvlink: 40}, localPeer: true, want: tcp, fallback: true},
		{name: "TCP with nothing better", carries: carries{tcp: 1, nvlink: 40}, want: tcp},
		{name: "RDMA, with TCP for control", carries: carries{tcp: 0.001, rdma: 1.02}, want: rdma},
		{name: "RDMA beside busy NVLink", carries: carries{tcp: 0.001, rdma: 1.02, nvlink: 40}, localPeer: true, want: rdma},
		{name: "RDMA that is busy with more", carries: carries{tcp: 0, rdma: 9, nvlink: 40}, want: rdma},
		{name: "RDMA beside a download", carries: carries{tcp: 5, rdma: 1}, want: rdma},
		{name: "both follow the KV", carries: carries{tcp: 1, rdma: 1}, want: model.PathUnknown},
		{name: "all are busy", carries: carries{tcp: 5, rdma: 9, nvlink: 40}, localPeer: true, want: model.PathUnknown},
		{name: "NVLink is all that is left", carries: carries{tcp: 0, rdma: 0, nvlink: 40}, localPeer: true, want: nvlink},
		{name: "busy NVLink proves nothing", carries: carries{tcp: 0, nvlink: 40}, want: model.PathUnknown},
		{name: "PCIe is all that is left", carries: carries{tcp: 0, rdma: 0, nvlink: 0, pcie: 1.2}, localPeer: true, want: pcie},
		{name: "TCP cannot be seen", carries: carries{rdma: 1}, want: model.PathUnknown},
		{name: "nothing can be seen", want: model.PathUnknown},
		{name: "traced RDMA", carries: carries{tcp: 5, rdma: 9}, sampled: hits{model.TransportRDMA: 20, model.TransportTCP: 40}, want: rdma},
		{name: "traced CUDA IPC", carries: carries{rdma: 9, nvlink: 40}, sampled: hits{model.TransportCUDAIPC: 50}, want: nvlink},
		{name: "traced CUDA IPC, idle NVLink", carries: carries{nvlink: 0}, sampled: hits{model.TransportCUDAIPC: 50}, want: pcie},
		{name: "traced shared memory", sampled: hits{model.TransportSharedMemory: 1000, model.TransportTCP: 28}, want: model.PathSharedMemory},
		{name: "traced TCP", carries: carries{tcp: 5, rdma: 9}, sampled: hits{model.TransportTCP: 900}, want: tcp, fallback: true},
		{name: "traced notices only", carries: carries{tcp: 0, rdma: 1}, sampled: hits{model.TransportTCP: 900}, want: rdma},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFabric(t, test.carries)
			f.sampled = test.sampled
			if test.localPeer {
				f.launch("p", routable+producer+" -tp 2")
			}
			f.run(10)
			f.wantPath(test.want)
			if test.fallback {
				f.want("d tcp_fallback warning").says("Bytes carried for each byte of KV: tcp")
			} else {
				f.wantNothingRaised()
			}
		})
	}
}

func TestPortGoesDownAndKVFallsBackUntilItIsMended(t *testing.T) {
	f := newFabric(t, carries{tcp: 0, rdma: 1})
	f.run(5).want()
	if route := f.status.Engines[0].Route; route.LinkRate != 50e9 || route.Speed < 10e9 || route.Speed > 20e9 {
		t.Errorf("got %+v, want about 15 GB/s of 50", route)
	}

	f.carries, f.port.State = carries{tcp: 1, rdma: 0}, "down"
	f.port.Counters["link_downed"]++
	f.speeds = map[string]float64{"a": gigabyte, "b": gigabyte, "c": gigabyte}
	f.run(4).want("d tcp_fallback warning", "d rdma_port_down warning")
	f.says("its path was rdma")
	f.says("Meanwhile a link has trouble (rdma_port_down). mlx5_0:1 is down")
	f.idle(50).want("d tcp_fallback warning", "d rdma_port_down warning")

	f.carries, f.port.State = carries{tcp: 0, rdma: 1}, model.RDMAActive
	f.speeds = map[string]float64{"a": 20 * gigabyte, "b": 20 * gigabyte, "c": 20 * gigabyte}
	f.run(2).want("d rdma_link_downed warning")
	f.run(80).want()
}

func TestLinkErrors(t *testing.T) {
	for _, test := range []struct {
		name string
		each func(f *fabric)
		want []string
	}{
		{"old counts, and an idle GPU's low generation", func(*fabric) {}, nil},
		{"a few symbol errors", func(f *fabric) { f.port.Counters["symbol_error"] += 3 }, nil},
		{"many symbol errors", func(f *fabric) { f.port.Counters["symbol_error"] += 500 }, []string{"d rdma_errors warning"}},
		{"counters that were reset", func(f *fabric) { clear(f.port.Counters); f.port.Counters["link_downed"] = 0 }, nil},
		{"a sleeping NVLink", func(f *fabric) { f.gpu.Links[0].State = model.NVLinkAsleep }, nil},
		{"a lost NVLink", func(f *fabric) { f.gpu.Links[0].State = model.NVLinkDown }, []string{"d nvlink_down warning"}},
		{"NVLink recoveries", func(f *fabric) { f.gpu.NVLinkErrors[model.NVLinkRecovery]++ }, []string{"d nvlink_errors warning"}},
		{"an application's XID", func(f *fabric) { f.gpu.XIDs[31]++ }, nil},
		{"an NVLink XID", func(f *fabric) { f.gpu.XIDs[74] = 1 }, []string{"d gpu_xid warning"}},
		{"PCIe replays", func(f *fabric) { *f.gpu.PCIeReplays += 1000 }, []string{"d pcie_replays warning"}},
		{"half the lanes", func(f *fabric) { f.gpu.PCIeLink.Width = 8 }, []string{"d pcie_narrow warning"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFabric(t, carries{tcp: 0, rdma: 1, nvlink: 40})
			f.run(4)
			for range 3 {
				test.each(f)
				f.run(1)
			}
			f.want(test.want...)
		})
	}
}

func TestErrorsOfAPortThatTheEngineDoesNotUse(t *testing.T) {
	f := newFabric(t, carries{tcp: 0, rdma: 0, nvlink: 1})
	f.run(4)
	f.port.Counters["link_downed"]++
	f.port.State = "down"
	f.run(4).want()
}

func TestCongestionIsAWarningOnlyIfTransfersAreSlow(t *testing.T) {
	f := newFabric(t, carries{tcp: 0, rdma: 1})
	congested := func(notices uint64) *node {
		for range 5 {
			f.port.Counters["np_cnp_sent"] += notices
			f.run(1)
		}
		return f.node
	}
	congested(1000).want()
	congested(1e6).want("d link_congested info")
	f.speeds = map[string]float64{"a": gigabyte, "b": gigabyte, "c": gigabyte}
	congested(1e6).want("d link_congested warning").says("1,000,000 requests to a sender to slow down")
	f.speeds = map[string]float64{"a": 20 * gigabyte, "b": 20 * gigabyte, "c": 20 * gigabyte}
	congested(0).want()
}

func TestCongestionThatNoLongerSlowsEndsItsWarning(t *testing.T) {
	f := newFabric(t, carries{tcp: 0, rdma: 1})
	congested := func(speed float64) *node {
		f.speeds = map[string]float64{"a": speed, "b": speed, "c": speed}
		for range 8 {
			f.port.Counters["np_cnp_sent"] += 1e6
			f.run(1)
		}
		return f.node
	}
	congested(20 * gigabyte).want("d link_congested info")
	congested(gigabyte).want("d link_congested warning")
	congested(20 * gigabyte).want("d link_congested info")
}

func TestBusyTCPBesideAPortThatCannotBeReadIsNoFallback(t *testing.T) {
	f := newFabric(t, carries{tcp: 5})
	f.d.Host.Value.Verbs = new(1)
	f.beforeLook = func() {
		f.show()
		f.d.Links.Ports, f.d.Links.NodeHasRDMA = []model.RDMAPort{f.port}, true
	}
	f.run(10)
	f.wantPath(model.PathUnknown)
	f.wantNothingRaised()
}

func TestPathHoldsBetweenTheProbesWindows(t *testing.T) {
	f := newFabric(t, nil)
	f.sampled = map[model.Transport]uint64{model.TransportSharedMemory: 100}
	f.run(1)
	f.sampled = nil
	f.run(8)
	f.wantPath(model.PathSharedMemory)
}

func TestPortThatWasDownBeforeKvscopeLooked(t *testing.T) {
	for _, test := range []struct {
		name     string
		named    bool
		received uint64
		want     []string
	}{
		{"never cabled", false, 0, nil},
		{"once in use", false, 1e9, []string{"d rdma_port_down warning"}},
		{"named in UCX_NET_DEVICES", true, 0, []string{"d rdma_port_down warning"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			n := newNode(t)
			port := model.RDMAPort{Device: "mlx5_0", Port: 1, State: "down", Traffic: model.Traffic{ReceiveBytes: &test.received}}
			n.launch("d", routable+consumer).Links = model.Links{Ports: []model.RDMAPort{port}, PortsAt: epoch, Tied: true, Named: test.named}
			n.look(1).want(test.want...)
			if blind := n.status.Engines[0].Verdict(model.LinkUnhealthy).Judgement == model.Blind; blind != (test.want == nil) {
				t.Errorf("blind: %t", blind)
			}
		})
	}
}

func TestGPUThatAlwaysHadHalfItsLanes(t *testing.T) {
	f := newFabric(t, carries{nvlink: 0})
	f.gpu.PCIeLink.Width = 8
	f.run(2).want("d pcie_narrow info")
	f.gpu.PCIeLink.Width = 4
	f.run(1).want("d pcie_narrow warning")
}

func TestXIDsThatCannotBeHeardForAMomentAreNotCountedAgain(t *testing.T) {
	f := newFabric(t, carries{nvlink: 0})
	for _, xids := range []map[int]uint64{{74: 1}, nil, {74: 1}} {
		f.gpu.XIDs = xids
		f.run(1).want()
	}
}

func TestTCPBytesOfWorkersAndPodAreNotAddedUp(t *testing.T) {
	n := newNode(t)
	d := n.launch("d", routable+consumer)
	for i, scope := range []string{"workers", "workers", "pod", "pod", "workers"} {
		traffic := model.Traffic{ReceiveBytes: new(uint64(100 * i))}
		d.Network = model.Reading[model.Network]{Time: n.now, Value: model.Network{PodTCP: traffic}}
		if scope == "workers" {
			d.Network.Value = model.Network{Processes: []model.ProcessNetwork{{PID: 1, TCP: traffic}}}
		}
		n.look(1)
	}
	if got, want := n.status.Engines[0].TCP, (model.TCPBytes{Scope: "workers", Received: 400}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestFallbackOfAnEngineThatSpansNodesWithoutProbes(t *testing.T) {
	f := newFabric(t, carries{tcp: 0.25, rdma: 0})
	f.d.Settings.PipelineParallel, f.d.Trace.Failure, f.traced = 4, model.Failf(model.ReasonDenied, "denied"), false
	f.d.State = model.Reading[[]model.RankState]{Time: epoch, Value: []model.RankState{{Rank: "pp0-tp0"}, {Rank: "pp0-tp1"}}}
	f.run(10).want("d tcp_fallback warning").says("tcp 1.00")
}
