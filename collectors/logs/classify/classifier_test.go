package classify

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

var epoch = time.Date(2026, 8, 1, 12, 0, 0, 0, time.UTC)

func classify(text string) model.LogBatch {
	c := New(builtin.Rules(), false)
	c.Feed([]byte(text), epoch)
	return c.End()
}

// brief lists a batch's events as cause×count.
func brief(batch model.LogBatch) string {
	var events []string
	for _, e := range batch.Events {
		name := string(e.Cause)
		if e.Cause == model.Undetermined {
			name = string(e.Kind)
		}
		if e.Old {
			name = "old " + name
		}
		events = append(events, fmt.Sprintf("%s×%d", name, e.Count))
	}
	return strings.Join(events, ", ")
}

func expect(t *testing.T, batch model.LogBatch, want string) {
	t.Helper()
	if got := brief(batch); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// logged formats a record as vLLM does.
func logged(pid int, level string, lines ...string) string {
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "(Worker_TP0 pid=%d) %s 08-01 12:00:00 [worker.py:%d] %s\n", pid, level, len(lines[0]), line)
	}
	return text.String()
}

func failed(pid int, heading, function, exception string) string {
	return logged(pid, "ERROR", heading, "Traceback (most recent call last):", `  File "/x/worker.py", line 1, in `+function, "    raise RuntimeError(", exception)
}

func failureLine(failureType, peer, request, host string) string {
	context := "'request_id': None"
	if request != "" {
		context = fmt.Sprintf("'request_id': 'local-%s', 'remote_request_id': '%[1]s', 'remote_host': '%s', 'remote_port': 5600", request, host)
	}
	return fmt.Sprintf("NIXL transfer failure: %s | Context: {'failure_type': '%[1]s', 'remote_engine_id': '%s', %s}", failureType, peer, context)
}

func expired(id string) string {
	return logged(1, "WARNING", "Releasing expired KV blocks for request "+id+" which were retrieved by 0 remote worker(s) before lease expired.")
}

func readLate(id string) string {
	return logged(1, "ERROR", "Potentially invalid KV blocks for unrecognized request "+id+" were retrieved by a decode worker. They may have expired.")
}

const (
	again        = "zmq.error.Again: Resource temporarily unavailable"
	listenerDied = "Exception in thread nixl_handshake_listener:\nTraceback (most recent call last):\n  File \"s.py\", line 3, in _nixl_handshake_listener\n"
	ucx          = "[1787206529.118204] [node-1:87   :0]  ib_md.c:307  UCX  "
	glog         = "E0820 06:15:29.119630      87 nixl_agent.cpp:404] "
)

func sample(t testing.TB, name string) []byte {
	text, err := os.ReadFile("testdata/" + name)
	must(t, err)
	return text
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wordings are logs of one failure each, by the event that they give.
func wordings() map[string][]string {
	errs := func(messages ...string) (logs []string) {
		for _, message := range messages {
			logs = append(logs, logged(1, "ERROR", message), message+"\n")
		}
		return logs
	}
	inHandshake := func(function, exception string) string {
		return failed(1, "Handshake with p failed", function, exception)
	}
	table := func(title, row string) string {
		return "[1781256093.771045] [n:8812 :1]   | ucp_context_0 inter-node cfg#2 | " + title + " |\n[1781256093.771045] [n:8812 :1]   | " + row + " |\n"
	}
	timeout := func(host string) string {
		return failed(1, failureLine("handshake_failed", "p", "r", host), "_nixl_handshake", again)
	}
	metrics := "KV Transfer metrics: Num successful transfers=6, Avg MB per transfer=%v, Throughput (MB/s)=%v, Avg number of descriptors=8.0"
	return map[string][]string{
		"side_channel_port_in_use×1":       {listenerDied + "zmq.error.ZMQError: Address already in use (addr='tcp://localhost:5557')"},
		"side_channel_address_not_local×1": {listenerDied + "zmq.error.ZMQError: Cannot assign requested address (addr='tcp://10.0.0.1:5600')"},
		"side_channel_listener_died×1": {
			listenerDied + "msgspec.DecodeError: MessagePack data is malformed", listenerDied, "Exception in thread nixl_handshake_listener:",
			listenerDied + "INFO:     10.0.0.1:1 - \"GET /health HTTP/1.1\" 200 OK\nKeyError: (0, 1)",
		},
		"memlock_too_low×1": {
			ucx + "ERROR ibv_reg_mr(address=0x7f, length=1, access=0xf) failed: Cannot allocate memory : Please set max locked memory (ulimit -l) to 'unlimited' (current: 64 kbytes)\n" +
				glog + "registerMem: registration failed for the specified or all potential backends\n" + logged(1, "ERROR", "nixl._bindings.nixlBackendError: NIXL_ERR_BACKEND"),
		},
		"ucx_no_cuda×1": {
			glog + "8 NVIDIA GPU(s) were detected, but UCX CUDA support was not found! GPU memory is not supported.",
			glog + "VRAM memory is detected as host by UCX.\n" + glog + "registerMem: registration failed for the specified or all potential backends",
		},
		"memory_registration_failed×1": {
			ucx + "ERROR ibv_reg_dmabuf_mr(address=0x7f, length=1) failed: Bad address\n" + ucx + "ERROR failed to register address 0x7f (cuda)\n" + glog + "Failed to ucp_mem_map: Input/output error",
			"Traceback (most recent call last):\n    self.agent.registerMem(reg_descs, handle_list)\nnixl._bindings.nixlBackendError: NIXL_ERR_BACKEND",
		},
		"ucx_device_unavailable×1":  {ucx + "WARN  network devices 'mlx5_0:1','mlx5_1:1' are not available, please use one or more of: 'lo'(tcp)"},
		"connector_missing×1":       errs("Got kv_transfer_params, but no KVConnector found. Disabling KVTransfer for this request."),
		"invalid_transfer_params×1": errs("Got invalid KVTransferParams: {'do_remote_prefill': True}. This request will not utilize KVTransfer"),
		"nixl_missing×1":            {logged(1, "ERROR", "NIXL is not available"), "RuntimeError: NIXL is not available"},
		"backend_init_failed×1":     {glog + "createBackend: backend creation failed for 'UCX'", "self.agent.createBackend(backend, params)\nnixlBackendError: NIXL_ERR_BACKEND"},
		"compat_hash_mismatch×1":    errs("RuntimeError: NIXL compatibility hash mismatch. Local: a, Remote: b.", "RuntimeError('NIXL compatibility hash mismatch."),
		"engine_id_mismatch×1":      errs("RuntimeError: Remote NIXL agent engine ID mismatch. Expected a,received b."),
		"topology_mismatch×1": append(errs(
			"AssertionError: Remote tensor parallel size 3 is not divisible by local tensor parallel size 2.",
			"RuntimeError: Heterogeneous TP expects same kv_cache_layout.", "RuntimeError: Heterogeneous TP head-dimension splitting requires contiguous heads.",
			"AssertionError: KV cache sizes must match between P and D", "AssertionError: Remote P worker KV layer cache must be of shape [2, N]",
			"AssertionError: SPLIT region 0: remote P KV block_len 1 must equal local 2", "AssertionError: Number of KV layers must match between prefill and decode",
			"AssertionError: HMA does not support different remote block size yet", "AssertionError: Different local/remote block sizes are not supported when P TP > D TP.",
			"AssertionError: All remote layers must have the same block size", "AssertionError: Mamba does not support heterogeneous TP yet",
			"ValueError: Heterogeneous TP is not supported for remote with NHD.", "AssertionError: nP > nD is not supported yet.",
			"AssertionError: Decode TP cannot be smaller than prefill TP", "RuntimeError: heterogeneous attn post process is not supported with HMA"),
			inHandshake("_validate_remote_agent_handshake", "AssertionError"), inHandshake("add_remote_agent", "AssertionError: in words not yet known")),
		"remote_metadata_rejected×1": {
			glog + "loadRemoteMD: error loading connection info for backend 'UCX' with status NIXL_ERR_BACKEND",
			logged(1, "ERROR", "Handshake with p failed", "Traceback (most recent call last):", "name = self.agent.loadRemoteMD(metadata)", "nixl._bindings.nixlRemoteDisconnectError: NIXL_ERR_REMOTE_DISCONNECT"),
			logged(1, "ERROR", "Handshake with p failed", `File "/nixl/_api.py", line 8, in add_remote_agent`, "nixl._bindings.nixlBackendError: NIXL_ERR_BACKEND"),
		},
		"wire_format_mismatch×1": {
			inHandshake("_nixl_handshake", "msgspec.ValidationError: Object missing required field"),
			inHandshake("_nixl_handshake", "RuntimeError: Failed to decode NixlHandshakePayload. This likely indicates an incompatibility"),
		},
		"side_channel_loopback×1": {timeout("localhost"), timeout("127.0.1.1"), timeout("::1"), timeout("0.0.0.0")},
		"side_channel_timeout×1": {
			timeout("10.0.0.1"), timeout("localhostess"), inHandshake("run", again),
			"  File \"w.py\", line 1, in _nixl_handshake\n" + again,
			"ERROR 08-01 12:00:00 [nixl_connector.py:823] " + again,
			inHandshake("run", again) + logged(1, "ERROR", "Handshake failed for request r, marking blocks as invalid"),
			"2026-08-01T12:00:00.1Z ERROR nixl_connector.done_callback: Handshake with p failed\nTraceback (most recent call last):\n" + again,
			`(EngineCore pid=1) {"levelname": "ERROR", "message": "Handshake with p failed", "exc_info": "Traceback (most recent call last):\n  x\n` + again + `"}`,
		},
		"handshake_failed×1": append(errs(failureLine("push_reg_handshake_failed", "p", "", ""), "Failed handshake to D d for push r", "No remote agents for engine p; cannot send registration for r"),
			inHandshake("_nixl_handshake", "AssertionError")),
		"rdma_completion_error×1": {
			ucx + "DIAG  Transport retry count exceeded on mlx5_0:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)",
			"[node:19546:0:19546] ib_mlx5_log.c:139  Remote access on mlx5_0:1/IB (synd 0x13 vend 0x88 hw_synd 0/0)",
			ucx + "ERROR send completion[0] with error on rdmap96s0/0x55: Work Request Flushed Error, vendor_err 0x1",
		},
		"peer_disconnected×1": append(errs(
			"Exception: Worker failed with error 'NIXL_ERR_REMOTE_DISCONNECT', please check the stack trace",
			"Local NIXL metadata for remote engine p was invalidated; re-handshaking after reads drain."),
			glog+"getXferStatus: remote agent 'x' was invalidated during transfer",
			failed(1, "NIXL transfer exception for request r. Marking blocks as invalid.", "check", "nixl._bindings.nixlRemoteDisconnectError: NIXL_ERR_REMOTE_DISCONNECT")),
		"telemetry_missing×1": {
			failed(1, failureLine("transfer_exception", "p", "r", "h"), "get_xfer_telemetry", "nixl_cu12._bindings.nixlNoTelemetryError: NIXL_ERR_NO_TELEMETRY"),
		},
		"transfer_failed×1": errs(
			failureLine("not_invented_yet", "p", "r", "h"), "NIXL transfer failed for request r with state ERR. Marking blocks as invalid.",
			"NIXL transfer setup/initiation failed for request r. Marking blocks as invalid.", "NIXL send_notif failed for request r: P worker blocks will be freed after timeout.",
			"RuntimeError: ('Transfer failed with state %s', 'ERR')", "nixl-push-writer error; continuing", "Failed to decode PUSH_REG notification payload",
			"NixlPushConnector: registration for request r timed out after 30.0s without a push completion", "PUSH_REG notif missing request_id; dropping",
			"Skipping KV post-processing for failed request r", "Failed to send heartbeat to engine p", "Could not check local NIXL metadata for engine p."),
		"transfer_failed×3": errs("Recovered from KV load failure: 3 request(s) rescheduled (9 tokens affected).", "Failing 3 request(s) due to KV load failure (failure_policy=fail)"),
		"lease_expired×1": errs("Releasing expired KV blocks for request r which were retrieved by 0 decode worker(s) within 120 seconds.",
			"Releasing expired KV blocks", "Declining expired remote read for r from engine p."),
		"unknown_request_notified×1": append(errs("Unrecognized request r notif (may have expired)."), readLate("r")),
		"emulated_data_path×1": {
			table("remote memory write by ucp_put* from cuda/GPU0 to cuda", "0..inf | software emulation | srd/rdmap1:1"),
			"| 1..inf | software emulation | tcp/eth0 |", ucx + "INFO    ucp_context_0 inter-node cfg#1 rma_am(tcp/eth0) amo_am(tcp/eth0)",
		},
		"low_throughput×1": {
			logged(1, "INFO", fmt.Sprintf(metrics, 64.0, 550)),
			logged(1, "INFO", "KV Transfer metrics: NixlConnector={'Avg MB per transfer': np.float64(512.0), 'Throughput (MB/s)': np.float64(490.5)}"),
		},
		"": {
			logged(1, "INFO", fmt.Sprintf(metrics, 63.9, 10)), logged(1, "INFO", fmt.Sprintf(metrics, 512, 1000)), logged(1, "INFO", fmt.Sprintf(metrics, 0, 0)),
			logged(1, "INFO", fmt.Sprintf(metrics, 70, 875)), // noticed after one busy step
			table("remote memory write by ucp_put* from host memory to cuda/dev[5]", "0..inf | software emulation | tcp/lo"),
			ucx + "INFO    ucp_context_0 intra-node cfg#1 rma_am(tcp/eth0) amo_am(tcp/eth0) am(tcp/eth0 cuda_ipc/cuda)",
			table("remote memory read by ucp_get* into host memory from host", "1..inf | software emulation | tcp/lo"),
			table("remote memory read by ucp_get* into cuda/GPU0 from cuda", "0..64 | software emulation | tcp/lo"),
			ucx + "INFO    ucp_context_0 inter-node cfg#1 rma(rc_mlx5/mlx5_0:1) am(tcp/eth0)",
			ucx + "DEBUG ibv_reg_mr(address=0x7f, length=1) failed: Bad address", ucx + "WARN  transport 'gdr_copy' is not available, please use one or more of: tcp",
			"node:1:1 [0] NCCL WARN Call to ibv_reg_mr failed", "max locked memory       (kbytes, -l) 8192",
			glog + "deregisterMem: deregistration failed on at least one backend", glog + "createBackend: backend creation failed for 'GDS'",
			failed(1, "Poll failed", "poll", again), "Exception in thread Thread-3:\nzmq.error.ZMQError: Address already in use",
			"Thread 0x7f (most recent call first):\n  File \"s.py\", line 3 in _nixl_handshake_listener",
			"2026-08-01T12:00:00Z  WARN nixl_connector.<module>: NIXL is not available",
		},
	}
}

func TestWordings(t *testing.T) {
	for want, logs := range wordings() {
		for _, text := range logs {
			if got := brief(classify(text)); got != want {
				t.Errorf("got %q, want %q, from:\n%s", got, want, text)
			}
		}
	}
}

func TestClientsCannotRaiseFaults(t *testing.T) {
	for _, logs := range wordings() {
		for _, text := range logs {
			quoted := strings.NewReplacer("\n", `\n`, `\`, `\\`, "'", `\'`).Replace(text)
			for _, echo := range []string{
				logged(1, "INFO", "Received request cmpl-1: prompt: '"+quoted+"', params: SamplingParams(n=1)"),
				"Request cmpl-1 details: prompt: '" + quoted + "'",
				logged(1, "ERROR", "ValueError: can't render the message 'why "+quoted+"'"),
				logged(1, "ERROR", "Request chatcmpl-"+quoted+" failed with an internal error during generation"),
				fmt.Sprintf(`{"message": "done", "prompt": %q}`, text),
				fmt.Sprintf(`router | body={"messages": [{"role": "user", "content": %q}]}`, text),
			} {
				if got := brief(classify(echo)); got != "" {
					t.Errorf("got %s from:\n%s", got, echo)
				}
			}
		}
	}
}

func TestRequestIDCannotPoseAsThePeer(t *testing.T) {
	batch := classify(logged(1, "ERROR", `NIXL transfer failure: transfer_failed | Context: {'remote_engine_id': 'real', 'request_id': "x', 'remote_engine_id': 'fake"}`))
	if e := batch.Events[0]; e.Peer.EngineID != "real" || e.Requests[0] != `x', 'remote_engine_id': 'fake` {
		t.Errorf("got %+v", e)
	}
}

func TestRealFailureIsOneEvent(t *testing.T) {
	batch := classify(string(sample(t, "hash-mismatch.log")))
	expect(t, batch, "compat_hash_mismatch×1")
	got := batch.Events[0]
	if len(got.Lines) != 3 || !strings.HasPrefix(got.Lines[1], "RuntimeError: NIXL compatibility hash mismatch") {
		t.Errorf("lines: %q", got.Lines)
	}
	got.First, got.Last, got.Lines, got.KeyLine = got.First.Truncate(time.Second), got.Last.Truncate(time.Second), nil, ""
	want := model.LogEvent{
		Kind: model.HandshakeFailed, Cause: catalogue.CompatHashMismatch, Count: 1,
		Peer:  model.LogPeer{EngineID: "8d88ffb1-76d8-4ec9-80b0-438a7bd734a7", Address: "127.0.0.1:28110"},
		First: time.Date(2026, 12, 25, 8, 29, 4, 0, time.UTC), Last: time.Date(2026, 12, 25, 8, 29, 5, 0, time.UTC),
		Requests:     []string{"cmpl-df458adf-16e5-459c-995d-6452314b7abc-0-a21a48c7"},
		FailureTypes: []string{"handshake_setup_failed", "handshake_failed"},
		Where:        "at 12-25 08:29:04 [base_worker.py:907], from pid 14263",
		LocalHash:    "a62c008ad0a0828c027083c1c6c4062e1cd2641e99b155d370632871b54fb103",
		RemoteHash:   "ca2aea01086f1e5217efb0baf229cf9a7e86eb2de68048fa6d5cbc8251bc8f52",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func interleave(texts ...string) string {
	var mixed strings.Builder
	for i := range strings.Count(texts[0], "\n") {
		for _, text := range texts {
			mixed.WriteString(strings.SplitAfter(text, "\n")[i])
		}
	}
	return mixed.String()
}

func prefixed(prefix, text string) string {
	return prefix + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+prefix) + "\n"
}

func TestInterleavedTracebacksKeepTheirOwnCauses(t *testing.T) {
	for _, writers := range []struct {
		pid           int
		first, second string
	}{
		{2, "", ""},
		{1, "[pod/d-0/vllm] ", "[pod/d-1/vllm] "},
		{1, "decode-0 vllm ", "decode-1 vllm "},
		{1, "llm decode-0 vllm ", "llm decode-1 vllm "},
		{1, "decode-1  | ", "decode-2  | "},
		{1, " 0: ", " 1: "},
		{1, "Aug  1 12:00:00 gpu-1 vllm[7]: ", "Aug  1 12:00:00 gpu-2 vllm[7]: "},
		{1, "(RayWorkerWrapper pid=9, ip=10.0.0.1) ", "(RayWorkerWrapper pid=9, ip=10.0.0.2) "},
	} {
		batch := classify(interleave(
			prefixed(writers.first, failed(1, "Handshake with a failed", "_nixl_handshake", again)),
			prefixed(writers.second, failed(writers.pid, "Handshake with b failed", "add_remote_agent", "AssertionError")),
		))
		if brief(batch) != "topology_mismatch×1, side_channel_timeout×1" || batch.Events[0].Peer.EngineID != "b" || batch.Events[1].Peer.EngineID != "a" {
			t.Errorf("%v: got %+v", writers, batch.Events)
		}
	}
}

func TestKeyLineShowsTheCause(t *testing.T) {
	for want, text := range map[string]string{
		"RuntimeError: NIXL compatibility hash": string(sample(t, "hash-mismatch.log")),
		"max locked memory":                     wordings()["memlock_too_low×1"][0],
		"KeyError":                              listenerDied + "KeyError: (0, 1)",
		"Handshake with p failed":               "Handshake with p failed",
	} {
		if got := classify(text).Events[0].KeyLine; !strings.Contains(got, want) {
			t.Errorf("%q is not in %q", want, got)
		}
	}
}

func TestHeadingWithAnotherProcessTag(t *testing.T) {
	text := strings.Replace(failed(1, "Handshake with a failed", "run", again), "pid=1", "pid=99", 1)
	expect(t, classify(text), "side_channel_timeout×1")
}

func TestRanksCountOnceAcrossBatches(t *testing.T) {
	c := New(builtin.Rules(), false)
	round := func(second int, text string, want string) {
		t.Helper()
		now := epoch.Add(time.Duration(second) * time.Second)
		c.Feed([]byte(text), now)
		expect(t, c.Flush(now), "")
		expect(t, c.Flush(now.Add(settle)), want)
	}
	attempt := func(pid int) string {
		return failed(pid, failureLine("handshake_setup_failed", "p", "", ""), "run", again)
	}
	request := func(pid int, id string) string {
		return failed(pid, failureLine("handshake_failed", "p", id, "localhost"), "run", again)
	}
	round(0, attempt(1)+request(1, "a")+request(1, "b")+logged(3, "ERROR", "Failing 2 request(s) due to KV load failure"), "side_channel_loopback×2")
	round(2, attempt(2)+request(2, "a")+request(2, "b"), "")
	// Heartbeats try again with no request, and with no address.
	round(60, attempt(1), "side_channel_loopback×1")
	round(62, attempt(2), "")
	round(64, attempt(2)+attempt(1), "side_channel_loopback×1")
}

func TestUnfinishedTracebackIsReportedAfterAWhile(t *testing.T) {
	c := New(builtin.Rules(), false)
	c.Feed([]byte(listenerDied), epoch)
	expect(t, c.Flush(epoch.Add(tracePatience-1)), "")
	expect(t, c.Flush(epoch.Add(tracePatience)), "side_channel_listener_died×1")
	expect(t, c.End(), "")

	c.Feed([]byte(listenerDied), epoch)
	expect(t, c.Flush(epoch), "")
	c.Feed([]byte("zmq.error.ZMQError: Address already in use\n"), epoch.Add(time.Minute))
	expect(t, c.End(), "side_channel_port_in_use×1")
}

func TestReadAfterExpiryNeedsTheSameID(t *testing.T) {
	c := New(builtin.Rules(), false)
	c.Feed([]byte(readLate("early")+expired("early")+expired("r 1-aa")+expired("r-2-aa")), epoch)
	expect(t, c.Flush(epoch.Add(time.Minute)), "unknown_request_notified×1, lease_expired×3")
	c.Feed([]byte(readLate("r 1-aa")+readLate("r 1-aa")+readLate("r-2-bb")), epoch.Add(time.Hour))
	batch := c.Restart()
	expect(t, batch, "read_after_expiry×1, unknown_request_notified×1")
	if !slices.Equal(batch.Events[0].Requests, []string{"r 1-aa"}) {
		t.Errorf("named %q", batch.Events[0].Requests)
	}
	c.Feed([]byte(readLate("r-2-aa")), epoch.Add(time.Hour))
	expect(t, c.End(), "unknown_request_notified×1")
}

func TestFacts(t *testing.T) {
	batch := classify(logged(1, "INFO", "Initializing NIXL worker e_dp0", "Initializing NIXL worker e_dp1", "Initializing NIXL Scheduler e_dp0") +
		logged(1, "INFO", "Detected kv cache layout HND") + logged(1, "INFO", "NIXL compatibility check passed (hash: abc)"))
	if diff := cmp.Diff(model.LogBatch{Facts: model.LogFacts{EngineIDs: []string{"e_dp0", "e_dp1"}, CompatHash: "abc", Layout: "HND", Circumstances: model.UsesNIXL}}, batch); diff != "" {
		t.Error(diff)
	}
}

func TestPatterns(t *testing.T) {
	c := New(builtin.Rules(), false)
	must(t, c.SetPatterns([]model.LogPattern{
		{Regex: `(?i)FI_READ failed on (?P<peer>\w+) for (?P<request>\w+)`, Kind: model.TransferFailed, Cause: "efa", Remedy: "Look."},
		{Regex: `TLS.*bad`, Kind: model.HandshakeFailed, Cause: "tls"},
	}))
	text := logged(1, "INFO", "fi_read failed on p for r", "fi_read failed on p for r", "Received request 1: prompt: 'TLS is bad'") +
		failed(1, "Handshake with q failed", "run", "OSError: TLS is bad")
	c.Feed([]byte(text), epoch)
	batch := c.End()
	expect(t, batch, "tls×1, efa×1")
	if tls, efa := batch.Events[0], batch.Events[1]; tls.Peer.EngineID != "q" || efa.Peer.EngineID != "p" || efa.Remedy != "Look." {
		t.Errorf("got %+v", batch.Events)
	}

	if c.SetPatterns([]model.LogPattern{{Regex: "("}}) == nil {
		t.Error("a bad pattern was taken")
	}
	must(t, c.SetPatterns(nil))
	c.Feed([]byte(text), epoch)
	expect(t, c.End(), "handshake_failed×1")
}

func TestDamagedEnvelopes(t *testing.T) {
	const stamp = "2026-08-01T12:00:00.5Z "
	whole := expired("r")
	for name, text := range map[string]string{
		"CRI": stamp + "stdout P " + whole[:70] + "\n" + stamp + "stderr F noise\n" + stamp + "stdout F " + whole[70:],
		"Docker": `{"log":"first\n","stream":"stdout","time":"x"}` + "\n" + fmt.Sprintf(`{"log":%q,"stream":"stdout","time":"x"}`+"\n"+
			`{"log":"noise\n","stream":"stderr","time":"x"}`+"\n"+`{"log":%q,"stream":"stdout","time":"x"}`, whole[:70], whole[70:]),
		"a shipper's":          fmt.Sprintf(`{"log":%q}`+"\n"+`{"log":"more"}`, strings.TrimSpace(whole)),
		"never finished":       stamp + "stdout P " + whole,
		"after a hole":         strings.Repeat("\x00", 2*unwrap.MaxLineBytes) + whole,
		"after a progress bar": "\rLoading 10%\rLoading 100%\r" + whole,
	} {
		if batch := classify(text); brief(batch) != "lease_expired×1" || batch.Events[0].Requests[0] != "r" {
			t.Errorf("%s: got %+v", name, batch.Events)
		}
	}
}

func TestTranscriptKeepsNoUnknownText(t *testing.T) {
	const secret = "SECRET"
	c := New(builtin.Rules(), true)
	c.Feed([]byte(logged(1, "INFO", "Received request 1: prompt: 'SECRET no KVConnector found'")+
		logged(1, "INFO", "non-default args: {'api_key': 'SECRET'}")+
		logged(1, "WARNING", "Got invalid KVTransferParams: {'remote_host': 'SECRET', 'notes': ['SECRET']}")+
		failed(1, "Handshake with p failed", secret, "ValueError: SECRET")+
		failed(1, "Chat template failed", "render", "ValueError: SECRET")+
		`{"message": "no KVConnector found", "user": "SECRET"}`+"\n"), epoch)
	batch := c.End()
	expect(t, batch, "connector_missing×1, invalid_transfer_params×1, handshake_failed×1")
	if bytes.Contains(batch.Transcript, []byte(secret)) {
		t.Errorf("kept:\n%s", batch.Transcript)
	}
}

func TestTranscriptGivesTheSameEvents(t *testing.T) {
	logs := []string{string(sample(t, "hash-mismatch.log")), expired("r") + readLate("r") + logged(1, "INFO", "Detected kv cache layout HND")}
	for _, table := range []map[string][]string{wordings(), crashes()} {
		for _, more := range table {
			logs = append(logs, more...)
		}
	}
	for i, text := range logs {
		live, replayed := New(builtin.Rules(), true), New(builtin.Rules(), false)
		live.input.Old = i%2 == 1
		live.Feed([]byte(text), epoch)
		want := live.End()
		replayed.Feed(want.Transcript, epoch)
		want.Transcript = nil
		if diff := cmp.Diff(want, replayed.End()); diff != "" {
			t.Errorf("%s\n%s", text, diff)
		}
	}
}
