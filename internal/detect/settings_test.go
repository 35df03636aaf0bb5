package detect_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/simulate/simulatetest"
)

const (
	producer = `--kv-transfer-config {"kv_connector":"NixlConnector","kv_role":"kv_producer"}`
	consumer = `--kv-transfer-config {"kv_connector":"NixlConnector","kv_role":"kv_consumer"}`
	both     = `--kv-transfer-config {"kv_connector":"NixlConnector","kv_role":"kv_both"}`
	routable = "VLLM_NIXL_SIDE_CHANNEL_HOST=10.0.0.7 "
	inPod    = "KUBERNETES_SERVICE_HOST=example "
)

// node shows engines as discovery would, without traffic.
type node struct {
	t       *testing.T
	judge   *detect.Judge
	now     time.Time
	engines []*launched
	status  *model.Status
	raised  int
}

type launched struct {
	model.Engine
	serving bool
}

func newNode(t *testing.T) *node { return &node{t: t, judge: detect.New(), now: epoch} }

// launch takes a shell's line of variables and flags. The engine is still loading, in a network of its own.
func (n *node) launch(name, line string) *launched {
	environ, argv := []string{"HOME=/"}, strings.Fields(line)
	for ; len(argv) > 0 && strings.Contains(argv[0], "=") && argv[0][0] != '-'; argv = argv[1:] {
		environ = append(environ, argv[0])
	}
	e := &launched{Engine: model.Engine{Policy: model.Policy{Thresholds: model.DefaultThresholds()}}}
	e.Name, e.Pool, e.PID = name, "pool", 100*(1+len(n.engines))
	e.Settings = engines.Parse(append([]string{"vllm", "serve", "qwen"}, argv...), environ, nil).Settings
	e.Host.Value = model.Host{Network: name, Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.7")}, Devices: []string{"eth0", "lo"}, Verbs: new(0)}
	e.Metrics.Value.Rank = "0"
	n.engines = append(n.engines, e)
	return e
}

func (e *launched) listen(addresses ...string) *launched {
	e.Sockets.Value.Listening = nil
	for _, address := range addresses {
		e.Sockets.Value.Listening = append(e.Sockets.Value.Listening, netip.MustParseAddrPort(address))
	}
	return e
}

func (e *launched) serve() *launched {
	rank := e.Metrics.Value.Rank
	e.serving, e.Metrics.Failure, e.Metrics.Value = true, nil, simulatetest.Metrics(simulate.NewPair(1, epoch, simulate.Deployment{}, simulate.Workload{}).Decode)
	e.Metrics.Value.Rank = rank
	return e
}

func (e *launched) stop() {
	e.serving, e.Metrics.Failure = false, model.Failf(model.ReasonUnreachable, "stopped by the test")
}

func (n *node) look(rounds int) *node {
	for range rounds {
		n.now = n.now.Add(interval)
		snapshot := model.Snapshot{Time: n.now}
		for _, e := range n.engines {
			e.Sockets.Time, e.Sockets.Value.PID, e.Host.Time = n.now, e.PID, n.now
			if e.serving {
				e.Metrics.Time = n.now
			}
			snapshot.Engines = append(snapshot.Engines, e.Engine)
			e.Log.Value = nil
		}
		var events []detect.Event
		n.status, events = n.judge.Next(snapshot)
		for _, event := range events {
			if event.Change == detect.Raised {
				n.raised++
			}
		}
	}
	return n
}

// want checks the active findings, each as "engine cause severity".
func (n *node) want(findings ...string) *node {
	n.t.Helper()
	var got []string
	for _, f := range n.status.Findings {
		got = append(got, fmt.Sprintf("%s %s %s", f.Engine, f.Cause, f.Severity))
		if f.Remedy == "" || len(f.Evidence) == 0 {
			n.t.Errorf("%s lacks evidence or a remedy", f.Cause)
		}
	}
	if diff := cmp.Diff(findings, got); diff != "" {
		n.t.Fatalf("findings (-want +got):\n%s\n%+v", diff, n.status.Findings)
	}
	return n
}

func (n *node) says(part string) {
	n.t.Helper()
	if evidence := strings.Join(n.status.Findings[0].Evidence, " "); !strings.Contains(evidence, part) {
		n.t.Errorf("%q is not in %q", part, evidence)
	}
}

func TestSettingsOfOneEngine(t *testing.T) {
	card := func(h *model.Host) { h.RDMA = []model.RDMACard{{Name: "mlx5_0"}} }
	rdma := func(h *model.Host) { card(h); h.Verbs, h.Devices = new(1), append(h.Devices, "mlx5_0") }
	gpu := func(h *model.Host) { h.CUDA = true }
	lock := func(bytes uint64, and func(*model.Host)) func(*model.Host) {
		return func(h *model.Host) { and(h); h.LockLimit = &bytes }
	}
	plain := func(*model.Host) {}
	for _, test := range []struct {
		line string
		host func(*model.Host)
		want string
	}{
		{routable + inPod + producer, rdma, ""},
		{inPod + "UCX_TLS=cuda_copy", card, ""}, // aggregated

		{inPod + producer, plain, "side_channel_on_loopback warning"},
		{inPod + both, plain, "side_channel_on_loopback warning"},
		{inPod + consumer, plain, "side_channel_on_loopback info"},
		{inPod + strings.Replace(consumer, "Nixl", "NixlPush", 1), plain, "side_channel_on_loopback warning"},
		{inPod + "VLLM_NIXL_SIDE_CHANNEL_HOST=0.0.0.0 " + producer, plain, "side_channel_on_loopback info"},
		{"VLLM_NIXL_SIDE_CHANNEL_HOST=::1 " + producer, func(h *model.Host) { h.Isolated = true }, "side_channel_on_loopback warning"},
		{producer, plain, "side_channel_on_loopback info"},
		{"VLLM_NIXL_SIDE_CHANNEL_HOST=10.0.0.8 " + producer, plain, "side_channel_address_not_local warning"},
		{"VLLM_NIXL_SIDE_CHANNEL_HOST=10.0.0.8 " + producer, func(h *model.Host) { h.Addresses = nil }, ""},
		{"VLLM_NIXL_SIDE_CHANNEL_HOST=prefill.example " + inPod + producer, plain, ""},
		{routable + "VLLM_NIXL_SIDE_CHANNEL_PORT=5557 " + producer + ` --kv-events-config {"enable_kv_cache_events":true}`, plain, "side_channel_port_in_use warning"},
		{routable + producer + ` --kv-events-config {"enable_kv_cache_events":true}`, plain, ""},

		{routable + producer + " --kv-offloading-size 8", plain, "connector_replaced warning"},
		{"--kv-offloading-size 8", plain, ""},

		{routable + producer, lock(8<<20, rdma), "memlock_too_low warning"},
		{routable + producer, lock(64<<10, plain), "memlock_too_low info"},
		{routable + producer, lock(8<<20, plain), ""},
		{routable + producer, lock(64<<30, rdma), ""},
		{routable + producer, card, "rdma_not_in_container warning"},
		{routable + producer, func(h *model.Host) { card(h); h.Verbs = nil }, ""},
		{routable + producer, func(h *model.Host) { rdma(h); h.RDMA[0].EFA = true }, "efa_with_ucx info"},

		{routable + "UCX_TLS=cuda_copy,cuda_ipc " + producer, gpu, "ucx_no_control_channel warning"},
		{routable + "UCX_TLS=tcp,self " + producer, plain, ""},
		{routable + "UCX_TLS=tcp,self " + producer, gpu, "ucx_no_cuda warning"},
		{routable + "UCX_TLS=tcp,cuda_copy " + producer, gpu, "ucx_excludes_cuda_ipc info"},
		{routable + "UCX_TLS=^cuda_ipc " + producer, gpu, "ucx_excludes_cuda_ipc info"},
		{routable + "UCX_TLS=tcp,cuda " + producer, gpu, ""},
		{routable + "UCX_TLS=tcp " + producer, rdma, "ucx_excludes_rdma warning"},
		{routable + "UCX_TLS=^ib " + producer, rdma, "ucx_excludes_rdma warning"},
		{routable + "UCX_TLS=^tcp " + producer, rdma, ""},
		{routable + "UCX_TLS=rc_x,tcp " + producer, rdma, ""},
		{routable + "UCX_TLS=all UCX_NET_DEVICES=all " + producer, rdma, ""},
		{routable + "UCX_NET_DEVICES=eth0 " + producer, rdma, "ucx_excludes_rdma warning"},
		{routable + "UCX_NET_DEVICES=mlx5_0:1 " + producer, rdma, ""},
		{routable + "UCX_NET_DEVICES=mlx5_* " + producer, rdma, ""},
		{routable + "UCX_NET_DEVICES=mlx5_1:1 " + producer, rdma, "ucx_device_unavailable warning"},
		{routable + "UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1 " + producer, rdma, "ucx_device_unavailable info"},
		{routable + `UCX_TLS=cuda --kv-transfer-config {"kv_connector":"NixlConnector","kv_connector_extra_config":{"backends":["LIBFABRIC"]}}`, rdma, ""},
		{routable + "NCCL_IB_HCA=mlx5_0 " + producer, rdma, "nccl_settings_ignored info"},
		{routable + "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True " + producer, gpu, "expandable_segments warning"},
		{routable + "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True " + producer + " --enable-sleep-mode", gpu, ""},

		{routable + `--kv-transfer-config {"kv_connector":"NixlConnector","kv_load_failure_policy":"recompute"}`, plain, "recompute_policy info"},
		{routable + `--kv-transfer-config {"kv_connector":"NixlConnector","kv_connector_extra_config":{"enforce_handshake_compat":false}}`, plain, "hash_check_off info"},
	} {
		t.Run(test.line, func(t *testing.T) {
			n := newNode(t)
			test.host(&n.launch("e", test.line).Host.Value)
			n.look(2)
			if test.want == "" {
				n.want()
			} else {
				n.want("e " + test.want)
			}
		})
	}
}

func TestDeclaredRoleWithoutConnector(t *testing.T) {
	n := newNode(t)
	n.launch("d", "").Role = model.RoleDecode
	n.launch("lmcache", `--kv-transfer-config {"kv_connector":"LMCacheConnectorV1","kv_role":"kv_consumer"}`).Role = model.RoleDecode
	n.look(1).want("d connector_missing warning")
}

func TestEachMistakeIsItsOwnFindingAndEndsAlone(t *testing.T) {
	n := newNode(t)
	e := n.launch("p", inPod+"UCX_TLS=cuda "+producer)
	n.look(1).want("p side_channel_on_loopback warning", "p ucx_no_control_channel warning")
	e.Settings.Setup.UCXTransports = ""
	n.look(1).want("p side_channel_on_loopback warning")
	if n.raised != 2 {
		t.Errorf("%d findings were raised, want 2", n.raised)
	}
}

func TestLoopbackIsFineForPeersInOnePod(t *testing.T) {
	n := newNode(t)
	n.launch("p", inPod+producer).Host.Value.Network = "d"
	n.launch("d", inPod+"VLLM_NIXL_SIDE_CHANNEL_PORT=5601 "+consumer)
	n.look(2).want()
}

func TestPortClash(t *testing.T) {
	t.Run("of two engines falls on the one that lost", func(t *testing.T) {
		n := newNode(t)
		n.launch("p", producer).Host.Value.Network = "d"
		d := n.launch("d", consumer)
		n.look(2).want("d side_channel_port_in_use warning", "p side_channel_port_in_use warning")
		d.listen("127.0.0.1:5600").serve()
		n.look(1).want("p side_channel_port_in_use warning").says("that of d both want port 5600")
	})
	t.Run("is none between pods", func(t *testing.T) {
		n := newNode(t)
		n.launch("p", routable+producer)
		n.launch("d", routable+consumer)
		n.look(2).want()
	})
	t.Run("with a stranger counts only on an address that it needs", func(t *testing.T) {
		n := newNode(t)
		p := n.launch("p", routable+producer)
		p.Sockets.Value.Taken = []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:5600")}
		n.look(2).want()
		p.Sockets.Value.Taken = []netip.AddrPort{netip.MustParseAddrPort("0.0.0.0:5600")}
		n.look(2).want("p side_channel_port_in_use warning").says("0.0.0.0:5600")
	})
}

func TestPairs(t *testing.T) {
	for _, test := range []struct{ prefill, decode, want, says string }{
		{"--dtype half", "--dtype float16", "", ""},
		{"", "--dtype float16", "", ""}, // auto may be float16
		{"--dtype bfloat16", "--dtype float16", "hashed_settings_differ warning", "--dtype (float16 here, bfloat16 there)"},
		{"--block-size 16", "--block-size 32", "", ""},
		{"--block-size 32", "--block-size 16", "topology_differs warning", "block size (16 here, 32 there)"},
		{"-tp 8", "-tp 2", "", ""},
		{"-tp 4", "-tp 6", "topology_differs warning", "tensor-parallel size (6 here, 4 there)"},
		{"--revision a", "--revision b", "revision_differs warning", "--revision (b here, a there)"},
	} {
		t.Run(test.prefill+" "+test.decode, func(t *testing.T) {
			n := newNode(t)
			n.launch("p", routable+producer+" "+test.prefill)
			n.launch("d", routable+consumer+" "+test.decode)
			n.look(1)
			if test.want == "" {
				n.want()
				return
			}
			n.want("d " + test.want).says(test.says)
			n.launch("fitting", routable+producer+" "+test.decode)
			n.look(1).want()
		})
	}
}

func TestHashesDecideAndSettingsExplain(t *testing.T) {
	n := newNode(t)
	hashed := func(e *launched, hash string) *launched {
		details := &model.ConnectorDetails{EngineID: e.Name + "-id", CompatHash: hash}
		e.State = model.Reading[[]model.RankState]{Value: []model.RankState{{Rank: "0", Details: details}}, Time: epoch}
		return e.listen("10.0.0.7:5600").serve()
	}
	hashed(n.launch("p", routable+producer), "aaa")
	d := hashed(n.launch("d", routable+consumer+" --dtype float16"), "aaa")
	n.look(1).want()
	hashed(d, "bbb")
	n.look(1).want("d hashed_settings_differ warning").says("--dtype (float16 here, auto there), compatibility hash (bbb here, aaa there)")

	failure := model.LogEvent{Kind: model.HandshakeFailed, Cause: catalogue.CompatHashMismatch, Count: 1, Peer: model.LogPeer{EngineID: "p-id"}}
	d.Log = model.Reading[[]model.LogBatch]{Value: []model.LogBatch{{Events: []model.LogEvent{failure}}}, Time: n.now}
	n.look(1).want("d compat_hash_mismatch warning", "d hashed_settings_differ info").says("differs from p in --dtype")
}

func TestHostFactsThatComeLateDoNotExcuseLoopback(t *testing.T) {
	n := newNode(t)
	p, d := n.launch("p", inPod+producer), n.launch("d", routable+consumer)
	p.Sockets.Value.PID = p.PID
	n.judge.Next(model.Snapshot{Time: n.now, Engines: []model.Engine{p.Engine, d.Engine}})
	n.look(1).want("p side_channel_on_loopback warning")
}

func TestLowMemlockIsNoWarningOnAPrefillThatServes(t *testing.T) {
	r := newRig(1, simulate.Deployment{}, simulate.Workload{Rate: 2, MinTokens: 500, MaxTokens: 1000}).withSettings(true)
	r.showPrefill, r.prefillAlone = true, true
	r.prefill.Host = model.Reading[model.Host]{Time: epoch, Value: model.Host{Verbs: new(1), LockLimit: new(uint64(8 << 20))}}
	r.run(0)
	r.want(t, "prefill misconfigured/memlock_too_low warning")
	r.run(time.Minute)
	r.want(t, "prefill misconfigured/memlock_too_low info")
}
