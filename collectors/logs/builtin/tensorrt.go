package builtin

import (
	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// tensorRT is TensorRT-LLM, of which kvscope reads only the log. It calls prefill "context", and decode "generation".
// https://github.com/NVIDIA/TensorRT-LLM/blob/main/tensorrt_llm/_torch/pyexecutor/py_executor.py
var tensorRT = &rule.Set{Rules: []rule.Rule{
	{
		Match: `(?:Terminating|Requesting cancellation for) (?P<side>context|generation) request (?P<request>\d+) due to KV cache transfer timeout`,
		Kind:  model.TransferFailed, Cause: model.Undetermined,
		Summary: "TensorRT-LLM gives up on requests whose KV did not move in time.",
		Remedy: "For a context request, the generation server never fetched the KV: check that it is up and not full, and that the router sends it the request. " +
			"For a generation request, look in the context server's log. If the waits are only long, raise kv_transfer_timeout_ms in cache_transceiver_config.",
	},
	{
		Match: `Error in kv cache transfer for (?P<side>\w+) requests`, Role: rule.Aftermath, Kind: model.TransferFailed, Cause: model.Undetermined,
		Remedy: "The reason is in an earlier error of this server or of its peer. Give both logs to `kvscope explain`, and check that both have the same cache_transceiver_config.",
	},
	// https://github.com/ai-dynamo/dynamo/pull/9481
	{
		Match: `Cannot assign cache transfer buffer`, Kind: model.TransferFailed, Cause: catalogue.ReceiveBufferFull,
		Summary: "TensorRT-LLM has no transfer buffer left, so every later request fails, while its health check passes.",
		Remedy:  "Restart this server: nothing else frees the buffers. Then look in its log for the transfer that timed out or was cancelled just before.",
	},
}}
