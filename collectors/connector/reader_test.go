package connector

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/connector/connectortest"
	"github.com/kvscope/kvscope/internal/engine/vllm"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

// These are the bounds of vLLM's adapter.
const (
	maxLease = 24 * time.Hour
	maxHeld  = 20_000
	maxPeers = 256
)

type options = connectortest.Options

func newReader(t testing.TB) *Reader {
	reader := NewReader("/proc")
	t.Cleanup(reader.Close)
	return reader
}

func mustRead(t testing.TB, reader *Reader, processes ...model.Worker) []model.RankState {
	t.Helper()
	ranks, failure := reader.Read(t.Context(), vllm.Adapter, processes)
	if failure != nil {
		t.Fatalf("%s: %v", failure.Reason, failure)
	}
	return ranks
}

func mustFail(t *testing.T, reader *Reader, reason model.Reason, detail string, processes ...model.Worker) {
	t.Helper()
	ranks, failure := reader.Read(t.Context(), vllm.Adapter, processes)
	if ranks != nil || failure == nil || failure.Reason != reason || !strings.Contains(failure.Detail, detail) {
		t.Fatalf("got %d ranks and %#v, want %s: %s", len(ranks), failure, reason, detail)
	}
}

func pullDetails(pid int) *model.ConnectorDetails {
	return &model.ConnectorDetails{
		PID: pid, EngineID: "stand-in", CompatHash: strings.Repeat("c0ffee00", 8), EnforcesCompatHash: new(true),
		Kind: model.ConnectorPull, KVRole: "kv_producer", FailurePolicy: "fail", Lease: 30 * time.Second,
		TensorParallel: 1, BlockSize: 16, Blocks: 4096, Layout: "HND", AttentionBackend: "FLASH_ATTN", BufferDevice: "cuda",
		PeerCount: new(0), Handshakes: new(0), Receiving: new(0), ToProcess: new(0),
	}
}

func TestReadsEveryShapeOnEveryPython(t *testing.T) {
	shapes := map[connectortest.Shape]func(*model.ConnectorDetails){
		connectortest.Pull:  func(*model.ConnectorDetails) {},
		connectortest.Push:  func(d *model.ConnectorDetails) { d.Kind, d.Sending = model.ConnectorPush, new(0) },
		connectortest.Multi: func(d *model.ConnectorDetails) { d.FailurePolicy = "recompute" },
		connectortest.Old: func(d *model.ConnectorDetails) {
			d.CompatHash, d.EnforcesCompatHash, d.FailurePolicy, d.Lease = "", nil, "", 0
		},
	}
	for _, version := range testenv.PythonVersions {
		t.Run(version, func(t *testing.T) {
			worker, reader := connectortest.Start(t, options{Command: []string{testenv.Python(t, version)}}), newReader(t)
			for shape, adjust := range shapes {
				worker.Load(options{Shape: shape})
				worker.Hold(-time.Second, "overdue", "renewed")
				worker.Hold(time.Hour, "released", "waiting")
				worker.Renew(time.Hour, "renewed")
				worker.Release("released")
				worker.Run(`worker._remote_agents["b"], worker._remote_agents["a"], worker._recving_transfers["r"]`)
				// NIXL gives names as bytes, whatever vLLM's type hints say.
				worker.Run(`worker._remote_agents["a"].update({(0, 0): b"a0", 1: "a1", 2: None})`)
				worker.Run(`worker._handshake_futures.update(c=1, d=2, e=3, f=4)`)

				want := model.RankState{Rank: "0", Held: worker.Held(), HeldCount: 3, Overdue: 1, Details: pullDetails(worker.PID)}
				d := want.Details
				d.Agents = map[string]string{"a0": "a", "a1": "a"}
				d.Peers, d.PeerCount, d.Receiving, d.Handshakes, d.ToProcess = []string{"a", "b"}, new(2), new(1), new(4), new(3)
				adjust(d)
				got := readWithinClock(t, reader, worker, worker.Process())
				want.Clock = got.Clock
				if diff := cmp.Diff(want, got); diff != "" {
					t.Errorf("%s: %s", shape, diff)
				}
			}
		})
	}
}

// readWithinClock checks that a reading's clock lies between two of the worker's own.
func readWithinClock(t *testing.T, reader *Reader, worker *connectortest.Worker, process model.Worker) model.RankState {
	t.Helper()
	var before, after float64
	worker.Eval(&before, "time.perf_counter()")
	got := mustRead(t, reader, process)[0]
	worker.Eval(&after, "time.perf_counter()")
	if got.Clock < before || got.Clock > after {
		t.Errorf("the clock is %f, between the worker's %f and %f", got.Clock, before, after)
	}
	return got
}

func TestSettingsAndOddAttributes(t *testing.T) {
	const extra = "worker.vllm_config.kv_transfer_config.kv_connector_extra_config"
	type details = model.ConnectorDetails
	worker, reader := connectortest.Start(t, options{}), newReader(t)
	for change, adjust := range map[string]func(*details){
		extra + `["kv_lease_duration"] = 7`:                                                       func(d *details) { d.Lease = 7 * time.Second },
		extra + `["kv_lease_duration"] = 1e300`:                                                   func(d *details) { d.Lease = maxLease },
		extra + `["kv_lease_duration"] = float("nan")`:                                            func(d *details) { d.Lease = 0 },
		`worker._bidirectional_kv_xfer_enabled = "False"`:                                         func(d *details) { d.Bidirectional = true },
		"del worker._bidirectional_kv_xfer_enabled;" + extra + `["bidirectional_kv_xfer"] = True`: func(d *details) { d.Bidirectional = true },
		"worker.enforce_compat_hash = 0":                                                          func(d *details) { d.EnforcesCompatHash = new(false) },
		"worker.compat_hash = None":                                                               func(d *details) { d.CompatHash = "" },
		`worker.engine_id = "a\x1b[2J\nb"`:                                                        func(d *details) { d.EngineID = "a\ufffd[2J\ufffdb" },
		`worker.num_blocks = "many"`:                                                              func(d *details) { d.Blocks = 0 },
		"worker.block_size = 10**30":                                                              func(d *details) { d.BlockSize = 0 },
		"worker._remote_agents = [1]":                                                             func(d *details) { d.PeerCount = nil },
		"worker._handshake_futures = object()":                                                    func(d *details) { d.Handshakes = nil },
		"del worker._reqs_to_process":                                                             func(d *details) { d.ToProcess = nil },
		"worker.vllm_config = 3":                                                                  func(d *details) { d.KVRole, d.FailurePolicy = "", "" },
	} {
		worker.Load(options{})
		worker.Run("%s", change)
		want := pullDetails(worker.PID)
		adjust(want)
		if diff := cmp.Diff(want, mustRead(t, reader, worker.Process())[0].Details); diff != "" {
			t.Errorf("after %s: %s", change, diff)
		}
	}
}

func TestLargeTablesAreCutShort(t *testing.T) {
	worker := connectortest.Start(t, options{})
	worker.Run(`hold([f"id-{i}" for i in range(%d)], -1)`, maxHeld+5)
	worker.Run(`worker._remote_agents.update((str(i), {}) for i in range(%d))`, maxPeers+5)
	got := mustRead(t, newReader(t), worker.Process())[0]
	if got.HeldCount != maxHeld+5 || got.Overdue != maxHeld || !cmp.Equal(got.Held, worker.Held()[:maxHeld]) {
		t.Errorf("%d of %d entries, %d overdue", len(got.Held), got.HeldCount, got.Overdue)
	}
	if len(got.Details.Peers) != maxPeers || *got.Details.PeerCount != maxPeers+5 {
		t.Errorf("%d of %d peers", len(got.Details.Peers), *got.Details.PeerCount)
	}
}

func TestRanksAreNamed(t *testing.T) {
	const parallel = "worker.vllm_config.parallel_config"
	worker, reader := connectortest.Start(t, options{}), newReader(t)
	for _, test := range []struct {
		options             options
		change, title, want string
	}{
		{options{TensorRank: 3, TensorSize: 4}, "", "", "/3"},
		{options{TensorRank: 1, TensorSize: 2, PipelineRank: 2, PipelineSize: 3}, "", "ray::RayWorkerWrapper", "/pp2-tp1"},
		{options{TensorSize: 2}, parallel + ".rank = 2;" + parallel + ".prefill_context_parallel_size = 2", "", "/pcp1-tp0"},
		{options{DataSize: 2}, "", "", "0/0"},
		{options{Shape: connectortest.Old, DataRank: 5, DataSize: 8, EngineID: "e_dp1"}, "", "", "5/0"},
		// A dense model's ranks.
		{options{}, parallel + ".data_parallel_index = 3", "", "3/0"},
		{options{EngineID: "e_dp0"}, "", "VLLM::Worker", "0/0"},
		{options{}, "del worker.vllm_config, worker.tp_rank", "VLLM::Worker_DP2_PP1_TP3_EP7", "2/pp1-tp3"},
	} {
		worker.Load(test.options)
		worker.Run("%s", test.change)
		got := mustRead(t, reader, model.Worker{PID: worker.PID, Title: test.title})[0]
		if name := got.DataParallelRank + "/" + got.Rank; name != test.want {
			t.Errorf("got %s, want %s", name, test.want)
		}
	}
}

func TestAWholeServer(t *testing.T) {
	processes := []model.Worker{{PID: os.Getpid()}}
	for _, o := range []options{
		{Shape: connectortest.None}, {Shape: connectortest.Importing},
		{DataRank: 10, DataSize: 11}, {DataRank: 2, DataSize: 11, TensorRank: 10}, {DataRank: 2, DataSize: 11, TensorRank: 9},
	} {
		processes = append(processes, connectortest.Start(t, o).Process())
	}
	var got []string
	for _, rank := range mustRead(t, newReader(t), processes...) {
		got = append(got, rank.DataParallelRank+"/"+rank.Rank)
	}
	if diff := cmp.Diff([]string{"2/9", "2/10", "10/0"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestWhatCannotBeReadFailsTheWholeReading(t *testing.T) {
	healthy, broken := connectortest.Start(t, options{TensorRank: 1}), connectortest.Start(t, options{})
	const agent = "state._KV_CONNECTOR_AGENT"
	for _, test := range []struct {
		change string
		reason model.Reason
		detail string
	}{
		{"worker._reqs_to_send = []", model.ReasonMalformed, "_reqs_to_send"},
		{`worker._reqs_to_send["a"] = "soon"`, model.ReasonMalformed, "ids to deadlines"},
		{`worker._reqs_to_send["a"] = float("inf")`, model.ReasonMalformed, "ids to deadlines"},
		{"del worker._reqs_to_send", model.ReasonUnsupported, "version of vLLM"},
		{"del worker.tp_rank", model.ReasonMalformed, "tp_rank"},
		{agent + " = loop = MultiConnector(None); loop._connectors += [loop] * 99", model.ReasonMalformed, "cycle"},
		// As if the worker were held up in the middle of an insertion.
		{"import ctypes; kept = worker; ctypes.c_int64.from_address(id(kept._reqs_to_send) + 16).value = 1", model.ReasonUnstable, "no two passes"},
	} {
		broken.Load(options{})
		broken.Run("%s", test.change)
		mustFail(t, newReader(t), test.reason, test.detail, healthy.Process(), model.Worker{PID: broken.PID})
	}
}

func TestAnUnknownPython(t *testing.T) {
	known := connectortest.Start(t, options{}).Process()
	unknown := connectortest.Start(t, options{Command: []string{testenv.Python(t, "3.14t")}}).Process()
	helper := model.Worker{PID: unknown.PID}
	mustFail(t, newReader(t), model.ReasonUnsupported, "3.14.", helper)
	mustFail(t, newReader(t), model.ReasonUnsupported, "free-threaded", known, unknown)
	if got := mustRead(t, newReader(t), known, helper); len(got) != 1 {
		t.Errorf("beside a process that is no rank: got %v", got)
	}
}

func TestTimeout(t *testing.T) {
	ctx, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	worker := connectortest.Start(t, options{})
	if _, failure := newReader(t).Read(ctx, vllm.Adapter, []model.Worker{worker.Process()}); failure == nil || failure.Reason != model.ReasonTimeout {
		t.Errorf("got %#v", failure)
	}
}

// BenchmarkRead is a server in steady state: a launcher, an engine core and a worker, each with 5,000 modules.
func BenchmarkRead(b *testing.B) {
	var processes []model.Worker
	var worker *connectortest.Worker
	for _, shape := range []connectortest.Shape{connectortest.Importing, connectortest.None, connectortest.Pull} {
		worker = connectortest.Start(b, options{Shape: shape})
		worker.Run(`sys.modules.update((f"package.module_{i}", ModuleType("m")) for i in range(5000))`)
		processes = append(processes, worker.Process())
	}
	b.Run("first", func(b *testing.B) {
		for b.Loop() {
			reader := NewReader("/proc")
			mustRead(b, reader, processes...)
			reader.Close()
		}
	})
	for _, held := range []int{0, 1000, 10_000} {
		worker.Run(`hold([f"cmpl-{i:047}" for i in range(%d)], 30)`, held)
		b.Run(fmt.Sprint(held), func(b *testing.B) {
			reader := newReader(b)
			mustRead(b, reader, processes...)
			for b.Loop() {
				mustRead(b, reader, processes...)
			}
		})
	}
}
