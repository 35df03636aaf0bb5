package classify

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	connectors = "vllm/distributed/kv_transfer/kv_connector/v1/"
	nixlWorker = connectors + "nixl/base_worker.py:"
	mixin      = "vllm/v1/worker/kv_connector_model_runner_mixin.py:_get_kv_connector_output"
	modelCode  = "vllm/model_executor/models/qwen3.py:forward"
	chained    = "\nDuring handling of the above exception, another exception occurred:\n\n"
	segfault   = "[node-1:87   :0:90] Caught signal 11 (Segmentation fault: address not mapped to object at address 0x10)\n==== backtrace (tid:     90) ====\n" +
		" 0  /venv/nixl_cu12.libs/libucs-ab12.so.0(ucs_handle_error+0x294) [0x7f0000001000]\n"
)

// stack prints a traceback as Python does. Each frame is FILE:FUNCTION.
func stack(exception string, frames ...string) string {
	var text strings.Builder
	for _, frame := range frames {
		file, function, _ := strings.Cut(frame, ":")
		fmt.Fprintf(&text, "  File \"/home/ada/venv/lib/python3.12/site-packages/%s\", line 40, in %s\n    step()\n    ^^^^^^\n", file, function)
	}
	return "Traceback (most recent call last):\n" + text.String() + exception + "\n"
}

// by prints a record as vLLM's logger does in the process with this title.
func by(title, site, record string) string {
	tag := ""
	if title != "" {
		tag = fmt.Sprintf("(%s pid=%d) ", title, len(title))
	}
	return strings.ReplaceAll(prefixed(tag+"ERROR 08-01 12:00:00 ["+site+"] ", record), "\n", "\r\n")
}

func died(exception string, frames ...string) string {
	return by("EngineCore", "core.py:1332", "EngineCore encountered a fatal error.\n"+stack(exception, frames...))
}

func pasted(text string) model.LogBatch {
	c := NewForPaste(builtin.Rules())
	c.Feed([]byte(text), epoch)
	return c.EndPaste()
}

// crashes are logs whose words no rule knows, by the event that they give.
func crashes() map[string][]string {
	const oom = "torch.OutOfMemoryError: CUDA out of memory"
	front := func(text string) string { return prefixed("(APIServer pid=1) ", text) }
	dump := func(current, other string) string {
		const frame = "  File \"/venv/lib/python3.12/site-packages/%s\", line 9 in %s\n"
		file, function, _ := strings.Cut(other, ":")
		text := "Fatal Python error: Segmentation fault\n\nThread 0x00007f01 (most recent call first):\n" + fmt.Sprintf(frame, file, function)
		file, function, _ = strings.Cut(current, ":")
		return text + "\nCurrent thread 0x00007f02 (most recent call first):\n" + fmt.Sprintf(frame, file, function)
	}
	return map[string][]string{
		"connector_crashed×1": {
			died("httpcore.ConnectError: refused\n"+chained+stack("httpx.ConnectError: refused", nixlWorker+"_announce", "httpx/_client.py:send"), "httpcore/_sync.py:connect"),
			stack("", "vllm/v1/engine/core.py:run_engine_core", nixlWorker+"get_finished"),
			"Exception in thread sender:\n" + stack("OSError: gone", "vllm_acme/distributed/acme_connector.py:run"),
			died("ZeroDivisionError: division by zero", mixin, nixlWorker+"get_finished"),
			died("StopIteration", nixlWorker+"_send_heartbeats"),
			died("_queue.Empty", nixlWorker+"get_finished", "queue.py:get"),
			died("AssertionError", "vllm/v1/core/sched/scheduler.py:_update_from_kv_xfer_finished"),
			died("KeyError: 3", mixin),
			died("OSError: disk full", "acme/store.py:wait_for_save"),
			died("RuntimeError: ('Transfer failed with state %s', 'ERR')", nixlWorker+"_pop_done_transfers"),
			died("nixl_cu12._bindings.nixlInvalidParamError: NIXL_ERR_INVALID_PARAM", "nixl_cu12/_api.py:make_prepped_xfer"),
			died("TimeoutError", connectors+"nixl_connector.py:_nixl_handshake"),
			stack("IndexError: list index out of range", nixlWorker+"_read_blocks"),
			"Exception in thread Thread-3:\n" + stack("OSError: gone", connectors+"nixl/push_worker.py:_loop"),
			by("Worker_TP0", "multiproc_executor.py:972", "WorkerProc hit an exception.\n"+stack("KeyError: 1", nixlWorker+"a")+chained+stack("ValueError: b", nixlWorker+"b")) +
				by("Worker_TP10", "multiproc_executor.py:972", "WorkerProc hit an exception.\n"+stack("KeyError: 1", nixlWorker+"a")) +
				died("RuntimeError: Worker failed with error '1', please check the stack trace above", "vllm/v1/executor/multiproc_executor.py:get_response"),
			died("ray.exceptions.RayTaskError(KeyError): ray::RayWorkerWrapper.execute_method() (pid=4, ip=10.0.0.2)\n"+
				"  File \"/x/"+connectors+"nixl/pull_worker.py\", line 7, in _read_blocks\nKeyError: 1", "ray/_private/worker.py:get"),
			by("EngineCore", "core.py:1332", "EngineCore encountered a fatal error.\n"+strings.TrimSuffix(stack("", nixlWorker+"get_finished"), "\n")),
			by("APIServer", "async_llm.py:704", "AsyncLLM output_handler failed.\n"+stack("KeyError: 'x'", connectors+"multi_connector.py:observe")),
			segfault + " 1  /venv/nixl_cu12.libs/libucp-cd34.so.0(+0x96d80) [0x7f0000002000]\n",
			"*** SIGSEGV received at time=1785585600 on cpu 3 ***\nPC: @     0x7f0000002000  (unknown)  nixlUcxEngine::progress()\n",
			"!!!!!!! Segfault encountered !!!!!!!\n  File \"<unknown>\", line 0, in uct_cuda_ipc_ep_get_zcopy\n",
			dump(nixlWorker+"get_finished", modelCode),
		},
		"connector_refused_config×1": {
			died("KeyError: 'GDS'", nixlWorker+"register_kv_caches", "nixl_cu12/_api.py:register_memory"),
			stack("IndexError: no such port", "lmcache/integration/vllm/adapter.py:_init_store", "lmcache/store.py:open"),
			by("Worker", "multiproc_executor.py:880", "WorkerProc failed to start.\n"+stack("NotImplementedError: no such layout", nixlWorker+"_layout")),
			stack("ModuleNotFoundError: No module named 'acme'", connectors[:len(connectors)-3]+"factory.py:get_connector_class"),
			died("RuntimeError: odd stride", "vllm/v1/worker/gpu_worker.py:initialize_from_config", nixlWorker+"_stack_descs"),
			front(stack("ValueError: Unsupported connector type: Nixel", "vllm/engine/arg_utils.py:create_engine_config", connectors[:len(connectors)-3]+"factory.py:supports_hma_config")),
			front(stack("pydantic_core._pydantic_core.ValidationError: 1 validation error for VllmConfig\n  Value error, KV connector X cannot do that. [type=value_error]", "vllm/engine/arg_utils.py:create_engine_config")),
			"vllm serve: error: argument --kv-transfer-config: 1 validation error for KVTransferConfig\n",
			segfault + " 1  /venv/libfabric.so.1(fi_mr_regattr+0x10) [0x7f0000002000]\n",
		},
		"transfer_failed×1": {by("Worker", "base_worker.py:77", "Could not reap the handles\n"+stack("KeyError: 1", nixlWorker+"_reap"))},
		"peer_disconnected×1": {
			died("nixl_cu12._bindings.nixlRemoteDisconnectError: NIXL_ERR_REMOTE_DISCONNECT", nixlWorker+"_pop_done_transfers"),
			died("RuntimeError: Worker failed with error 'NIXL_ERR_REMOTE_DISCONNECT', please check", "vllm/v1/executor/multiproc_executor.py:get_response"),
		},
		"remote_metadata_rejected×1": {
			by("", "engine.py:90", "nixlBackendError('NIXL_ERR_BACKEND')\n"+stack("nixl._bindings.nixlBackendError: NIXL_ERR_BACKEND", "nixl/_api.py:add_remote_agent")),
		},
		"side_channel_timeout×1": {
			"2026-08-01T12:00:00.1Z ERROR nixl_connector.done_callback: Handshake with p failed\n" + stack(again, nixlWorker+"_nixl_handshake") + chained + stack("KeyError: 1", nixlWorker+"_note"),
		},
		"": {
			died("TimeoutError", "vllm/distributed/kv_transfer/kv_connector/utils.py:result", "vllm/v1/executor/multiproc_executor.py:get_response"),
			died(oom, mixin, modelCode),
			died(oom, "vllm/attention/utils/kv_transfer_utils.py:wrapper", modelCode),
			died(oom+"\n"+chained+stack("RuntimeError: CUDA error", nixlWorker+"wait_for_save"), modelCode),
			stack(oom, modelCode) + chained + stack("RuntimeError: CUDA error", nixlWorker+"wait_for_save"),
			died("RuntimeError: no peer", "vllm/model_executor/layers/fused_moe/prepare_finalize/nixl_ep.py:prepare", "nixl_ep/buffer.py:dispatch"),
			died("OSError: refused", "vllm/multimodal/media/connector.py:load", "aiohttp/connector.py:connect"),
			died("KeyboardInterrupt", nixlWorker+"get_finished"),
			"Exception ignored in: <function NixlConnectorWorker.__del__ at 0x7f00>\n" + stack("AttributeError: no _handshake_executor", nixlWorker+"__del__", nixlWorker+"shutdown"),
			by("Worker", "lmcache_connector.py:77", "Could not store\n"+stack("OSError: disk full", connectors+"lmcache_connector.py:wait_for_save")),
			front(stack("pydantic_core._pydantic_core.ValidationError: 1 validation error for VllmConfig\n  Value error, too long. [type=value_error, input_value={'kv_transfer_config': 1}]", "vllm/engine/arg_utils.py:create_engine_config")),
			segfault + " 1  /venv/torch/lib/libtorch_cuda.so(+0x1000) [0x7f0000002000]\n",
			segfault + " 1  /opt/libfabric.so.1(fi_cq_read+0x10) [0x7f0000002000]\n 2  /venv/libnccl.so.2(+0x1000) [0x7f0000003000]\n",
			dump(modelCode, connectors+"nixl/base_scheduler.py:_nixl_handshake_listener"),
		},
	}
}

func TestTracebacksAreJudgedByWhereTheyPassed(t *testing.T) {
	for want, logs := range crashes() {
		for _, text := range logs {
			if live, paste := brief(classify(text)), brief(pasted(text)); live != want || paste != want {
				t.Errorf("got %q live and %q pasted, want %q, from:\n%s", live, paste, want, text)
			}
		}
	}
}

func TestCrashShowsItsExceptionAndFrame(t *testing.T) {
	text := died("ValueError: odd stride 7.\nSet VLLM_STRIDE=8.", mixin, nixlWorker+"get_finished", nixlWorker+"_permute", "torch/_ops.py:__call__")
	const frame = "_permute (" + nixlWorker + "40)"
	if e := pasted(text).Events[0]; e.KeyLine != "ValueError: odd stride 7. Set VLLM_STRIDE=8." || e.Frame != frame {
		t.Errorf("pasted: got %+v", e)
	}
	if e := classify(text).Events[0]; e.KeyLine != "ValueError: …" || e.Frame != frame || e.Where != "at 08-01 12:00:00 [core.py:1332], from pid 10" {
		t.Errorf("live: got %+v", e)
	}
	bare := strings.Replace(died("AssertionError", nixlWorker+"_permute"), "step()", "assert ours <= theirs", 1)
	if e := pasted(bare).Events[0]; !slices.Equal(e.Lines, []string{"assert ours <= theirs", "AssertionError"}) {
		t.Errorf("an assertion without a message: got %q", e.Lines)
	}
}

func TestFailuresQuoteTheNearestErrorOfEachTransport(t *testing.T) {
	failure := failed(1, failureLine("transfer_failed", "p", "r", "h"), "poll", "OSError")
	errors := ucx + "WARN  unused environment variables: UCX_HOME\n" + ucx + "ERROR first of UCX\n" + ucx + "ERROR second of UCX\n" + glog + "first of NIXL\n"
	for name, test := range map[string]struct {
		log  string
		want []string
	}{
		"before it":       {errors + failure, []string{"first of UCX", "first of NIXL"}},
		"just after it":   {failure + errors, []string{"first of UCX", "first of NIXL"}},
		"trimmed by hand": {"rc_ep.c:12  UCX  ERROR first of UCX\n" + failure, []string{"first of UCX"}},
		"a later run":     {errors + strings.Repeat("idle\n", runLines) + "libfabric:1:2::efa:cq:poll():3<warn> Unable to poll\n" + failure, []string{"Unable to poll"}},
		"long before it":  {errors + strings.Repeat("idle\n", nearLines) + failure, nil},
		"another pod's":   {prefixed("[pod/a/vllm] ", errors) + prefixed("[pod/b/vllm] ", failure), nil},
	} {
		c := New(builtin.Rules(), true)
		c.Feed([]byte(test.log), epoch)
		live := c.End()
		for _, batch := range []model.LogBatch{live, classify(string(live.Transcript))} {
			if got := batch.Events[0].Transport; !slices.Equal(got, test.want) {
				t.Errorf("%s: got %q, want %q", name, got, test.want)
			}
		}
	}
}
