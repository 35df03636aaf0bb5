package e2e

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kvscope/kvscope/collectors"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/join"
	"github.com/kvscope/kvscope/internal/web"
	"github.com/kvscope/kvscope/internal/web/statuspage"
)

// This file has the nodes that the dashboards are tested on. Each is kvscope's watcher, detectors
// and handler over simulated engines. It makes up what needs a GPU, an RDMA card or root.

const (
	ranks = 2
	// leaked is what each rank of a worn prefill holds past its deadline.
	leaked = 7
	// nvlinkRate is what each GPU receives, in bytes a second.
	nvlinkRate = 1e8
)

// pair is a prefill and a decode, which run on different nodes.
type pair struct {
	*simulate.Live
	pool, suffix string
	// worn gives it bad hardware, a leak and a source that is denied.
	worn bool
	// unwatchedDecode hides its decode from kvscope.
	unwatchedDecode bool
}

func (p pair) name(role model.Role) string { return p.pool + "/" + string(role) + "-" + p.suffix }

// node runs one side of every pair.
type node struct {
	role   model.Role
	pairs  []pair
	start  time.Time
	status atomic.Pointer[model.Status]
	// logged counts each pair's failures that are in the log already.
	logged map[int]int
}

func (n *node) Status() *model.Status { return n.status.Load() }
func (*node) Now() time.Time          { return time.Now() }
func (*node) Stalled() bool           { return false }
func (*node) Reload() error           { return nil }
func (*node) ConfigLoaded() bool      { return true }

// startNode returns the address of the node's kvscope.
func startNode(t *testing.T, role model.Role, pairs []pair) string {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	n, quiet := &node{role: role, pairs: pairs, start: time.Now(), logged: map[int]int{}}, slog.New(slog.DiscardHandler)
	options := watch.Options{
		Interval: 500 * time.Millisecond, Timeout: time.Minute, Logger: quiet,
		Sources: collectors.All(&collectors.Options{}),
		Off:     map[string]bool{model.SourceSockets: true, model.SourceHost: true, model.SourceLogs: true, model.SourceTrace: true, model.SourceRDMA: true},
	}
	listen := func(handler http.Handler) string {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	for _, p := range pairs {
		engine := map[model.Role]http.Handler{model.RolePrefill: p.Prefill(), model.RoleDecode: p.Decode()}[role]
		spec, err := watch.ParseSpec(listen(engine)+",name="+p.name(role)+",pool="+p.pool+",role="+string(role), "node")
		check(err)
		options.Specs = append(options.Specs, spec)
	}
	watcher, err := watch.New(options)
	check(err)
	settings, err := config.Open("")
	check(err)
	handler := web.Handler(n, web.Options{Page: statuspage.New(statuspage.Options{Interval: options.Interval})}, quiet)

	ctx, stop := context.WithCancel(t.Context())
	done, judge := make(chan struct{}), detect.New()
	t.Cleanup(func() { stop(); <-done })
	go func() {
		defer close(done)
		_ = watcher.Run(ctx, func(round watch.Round) error { // it fails only if this does
			n.complete(&round)
			status, _ := judge.Next(join.Snapshot(round.Time, round.Node, round.Readings(), settings.Current()))
			n.status.Store(status)
			return nil
		})
	}()
	return listen(handler)
}

// startCanary returns the address of a sidecar with one good target, and one that hangs.
func startCanary(t *testing.T) string {
	rounds := new(metrics.ProbeCollector)
	rounds.Add(model.ProbeResult{Check: model.ProbeNIXL, Target: "far:1", Outcome: model.ProbeHung})
	rounds.Add(model.ProbeResult{Check: model.ProbeNIXL, Target: "near:1", Outcome: model.ProbeOK, HandshakeSeconds: 0.1, Transfers: []model.ProbeTransfer{
		{Bytes: 1 << 10, BytesPerSecond: 1e6, Transport: "rc_mlx5/mlx5_0:1"}, {Bytes: 1 << 24, BytesPerSecond: 9e9, Transport: "rc_mlx5/mlx5_0:1"},
	}})
	server := httptest.NewServer(promhttp.HandlerFor(rounds, promhttp.HandlerOpts{}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func reading[T any](round *watch.Round, value T) model.Reading[T] {
	return model.Reading[T]{Value: value, Time: round.Time}
}

// complete gives each engine its own GPU and port, and its workers' memory, probes, sockets and log.
func (n *node) complete(round *watch.Round) {
	var gpus []model.GPU
	var ports []model.RDMAPort
	age := round.Time.Sub(n.start).Seconds()
	for i, p := range n.pairs {
		server, pid, device := &round.Servers[i], 100+i, "mlx5_"+strconv.Itoa(i)
		p.Do(func(sim *simulate.Pair) {
			server.State = reading(round, n.workers(p, sim, pid))
			server.Trace = reading(round, n.traces(sim, pid))
			server.Log = reading(round, n.log(i, sim, round.Time))
			server.Network = reading(round, model.Network{Processes: []model.ProcessNetwork{{PID: pid, Devices: []string{device}, TCP: n.traffic(sim.TCPBytes)}}})
			gpus = append(gpus, n.gpu(p, sim, pid, age))
			ports = append(ports, n.port(p, sim, device, age))
		})
		if p.worn && n.role == model.RolePrefill {
			server.Log = model.Reading[[]model.LogBatch]{Failure: model.Failf(model.ReasonDenied, "made up")}
		}
	}
	round.GPUs, round.Ports = reading(round, gpus), reading(round, ports)
	round.Sources = map[string]*model.Failure{model.SourceNVML: nil, model.SourceRDMA: nil, model.SourceDCGM: model.Failf(model.ReasonNoDriver, "made up")}
}

// traffic flows from prefill to decode.
func (n *node) traffic(bytes float64) model.Traffic {
	if n.role == model.RolePrefill {
		return model.Traffic{TransmitBytes: new(uint64(bytes)), ReceiveBytes: new(uint64(0))}
	}
	return model.Traffic{TransmitBytes: new(uint64(0)), ReceiveBytes: new(uint64(bytes))}
}

func (n *node) peerOf(p pair) string {
	return "id-" + p.name(map[model.Role]model.Role{model.RolePrefill: model.RoleDecode, model.RoleDecode: model.RolePrefill}[n.role])
}

func (n *node) workers(p pair, sim *simulate.Pair, pid int) (states []model.RankState) {
	state := model.RankState{Clock: sim.Clock(), Details: &model.ConnectorDetails{
		PID: pid, EngineID: "id-" + p.name(n.role), CompatHash: "5f3a9c", Lease: sim.Prefill.EffectiveLease(),
		ToProcess: new(n.engineOf(sim).ReqsToProcess()), PeerCount: new(1), Handshakes: new(0), Agents: map[string]string{"agent": n.peerOf(p)},
	}}
	if n.role == model.RolePrefill {
		for _, held := range sim.ReqsToSend() {
			state.Held = append(state.Held, model.HeldRequest(held))
		}
		if p.worn {
			for i := range leaked {
				state.Held = append(state.Held, model.HeldRequest{ID: "leaked-" + strconv.Itoa(i), Deadline: 1})
			}
			state.Overdue = leaked
		}
		state.HeldCount = len(state.Held)
	}
	for rank := range ranks {
		state.Rank = strconv.Itoa(rank)
		states = append(states, state)
	}
	return states
}

func (n *node) engineOf(sim *simulate.Pair) *simulate.Engine {
	if n.role == model.RolePrefill {
		return sim.Prefill
	}
	return sim.Decode
}

func (n *node) traces(sim *simulate.Pair, pid int) []model.Trace {
	e := n.engineOf(sim)
	all := model.SizeClass{Transfers: uint64(e.TransferBytes.Count), Bytes: uint64(e.TransferBytes.Sum), Time: time.Duration(e.TransferSeconds.Sum * 1e9)}
	flow := model.Flow{
		Agent: "agent", Operation: map[bool]model.Operation{false: model.Read, true: model.Write}[e.Push],
		Transfers: all.Transfers, Bytes: all.Bytes, Time: all.Time,
		Descriptors: all.Bytes >> 16, Merged: 64 * all.Transfers, Failures: uint64(e.FailedTransfers),
	}
	flow.BySize[model.SizeClassOf(64<<20)] = all
	return []model.Trace{{PID: pid, Since: n.start, Flows: []model.Flow{flow}}}
}

// log has one of the simulated failures as a handshake's, and the others as transfers'.
func (n *node) log(i int, sim *simulate.Pair, now time.Time) []model.LogBatch {
	failures := int(n.engineOf(sim).FailedTransfers) / ranks
	event := model.LogEvent{
		Kind: model.TransferFailed, Cause: model.Undetermined, Peer: model.LogPeer{EngineID: n.peerOf(n.pairs[i])},
		Count: failures - n.logged[i], First: now, Last: now,
	}
	if n.logged[i] == 0 {
		event.Kind, event.Cause = model.HandshakeFailed, catalogue.CompatHashMismatch
	}
	n.logged[i] = failures
	if event.Count == 0 {
		return nil
	}
	return []model.LogBatch{{Events: []model.LogEvent{event}}}
}

func (n *node) gpu(p pair, sim *simulate.Pair, pid int, age float64) model.GPU {
	link, lanes := model.NVLink{State: model.NVLinkActive, Rate: 25e9}, model.PCIeLink{Generation: 5, Width: 16}
	gpu := model.GPU{
		UUID: "GPU-" + string(n.role) + strconv.Itoa(pid), Name: "H100", PCIAddress: "0000:" + strconv.FormatInt(int64(pid), 16) + ":00.0", PIDs: []int{pid},
		Links: []model.NVLink{link, link}, NVLinkErrors: map[model.NVLinkError]uint64{model.NVLinkCRC: 0, model.NVLinkRecovery: 0},
		PCIe: n.traffic(sim.RDMABytes + sim.TCPBytes), PCIeReplays: new(uint64(0)), PCIeLink: lanes, PCIeMax: lanes,
		NVLink: model.Traffic{TransmitBytes: new(uint64(age * nvlinkRate)), ReceiveBytes: new(uint64(age * nvlinkRate))},
	}
	// One node has counters, and the other only DCGM's rates.
	if n.role == model.RolePrefill {
		gpu.NVLink = model.Traffic{TransmitRate: new(nvlinkRate), ReceiveRate: new(nvlinkRate), CombinedRate: new(2 * nvlinkRate)}
	}
	if p.worn && n.role == model.RoleDecode {
		gpu.Links[1].State, gpu.NVLinkErrors[model.NVLinkCRC], gpu.XIDs = model.NVLinkDown, uint64(3*age), map[int]uint64{74: 1}
	}
	return gpu
}

func (n *node) port(p pair, sim *simulate.Pair, device string, age float64) model.RDMAPort {
	port := model.RDMAPort{
		Device: device, Port: 1, Fabric: model.FabricInfiniBand, State: model.RDMAActive, Rate: 50e9, Traffic: n.traffic(sim.RDMABytes),
		Counters: map[string]uint64{"symbol_error": 0, "port_xmit_wait": 0, "port_rcv_remote_physical_errors": 0, "port_xmit_discards": 0, "req_cqe_error": 0},
	}
	if p.worn && n.role == model.RoleDecode {
		port.Counters["symbol_error"], port.Saturated = uint64(2*age), []string{"link_downed"}
	}
	return port
}
