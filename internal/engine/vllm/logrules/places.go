package logrules

import (
	"regexp"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

var sites = []rule.Site{
	// These tell the API server where it has no tag: under Dynamo, or when another process wrote its tag at the same moment.
	{Name: regexp.MustCompile(`entrypoints|renderer|serving|chat_utils|api_server|async_llm|protocol|_parser|processor|preprocess|(?:^|/)logger\.py`), Scope: rule.ByFrontEnd},
	{Name: regexp.MustCompile(`nixl|connector|worker|scheduler|core|executor|runner|ray_`), Scope: rule.ByWorker},
	{Name: regexp.MustCompile(`^mooncake_(?:connector|utils)\.py`), Shows: model.UsesMooncake},
	{Name: regexp.MustCompile(`^moriio_`), Scope: rule.ByWorker | rule.Caught, Shows: model.UsesOtherConnector},
	// A connector logs only what it has caught. The loops of the engine and the workers log what ends them.
	{Name: regexp.MustCompile(`nixl|connector|^(?:base|pull|push)_(?:worker|scheduler)`), Scope: rule.Caught},
	{Name: regexp.MustCompile(`\bcore\b|executor|worker_base|ray_`), Scope: rule.Fatal},
}

var regions = []rule.Region{
	{File: regexp.MustCompile(`^/vllm/`), Scope: rule.InEngine},

	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_worker.py
	{Function: rule.Functions(`_nixl_handshake_listener`), Scope: rule.InListener | rule.InTransfer, Kind: handshake, Cause: catalogue.SideChannelListenerDied},
	{Function: rule.Functions(`_nixl_handshake`), Scope: rule.InHandshake | rule.InTransfer, Kind: handshake, Cause: undetermined},
	{Function: rule.Functions(`_validate_remote_agent_handshake`), Scope: rule.InValidation | rule.InTransfer, Kind: handshake, Cause: undetermined},
	{Function: rule.Functions(`add_remote_agent|block_size_ratio|tp_ratio`), Scope: rule.InValidation},
	{File: regexp.MustCompile(`(?:nixl_(?:connector|utils)|mooncake_connector|moriio_\w+)\.py$`), Scope: rule.InTransfer},

	{File: regexp.MustCompile(`/kv_(?:transfer|connector)(?:/|\.py$)`), Scope: rule.InConnector},
	// A connector from outside vLLM's tree is known by where plug-ins keep it, or by the methods that it must have.
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/base.py
	{File: regexp.MustCompile(`/distributed/\w+_connector\w*\.py$|/lmcache/integration/`), Scope: rule.InConnector},
	{Function: rule.Functions(`start_load_kv|wait_for_layer_load|save_kv_layer|wait_for_save|register_kv_caches|get_num_new_matched_tokens`), Scope: rule.InConnector},
	{Function: rule.Functions(`_verify_kv_transfer_compat|_post_init_kv_transfer_config`), Scope: rule.InConnector | rule.InStartUp},
	{Function: rule.Functions(`get_connector_class\w*|get_required_kvcache_layout|set_(?:host_)?xfer_\w+|_?register_\w*kv_caches?`), Scope: rule.InSetUp},
	{Function: rule.Functions(`ensure_kv_transfer_shutdown`), Scope: rule.InTearDown},
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/worker/kv_connector_model_runner_mixin.py#L78
	{File: regexp.MustCompile(`kv_connector_model_runner_mixin\.py$|/worker/gpu/kv_connector\.py$`), Scope: rule.InWrapper},
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/core/sched/scheduler.py#L2802
	{Function: rule.Functions(`_update_from_kv_xfer_finished|_update_waiting_for_remote_kv|_connector_finished|_\w+_invalid_blocks|_build_kv_connector_meta`), Scope: rule.InScheduler},

	{
		Function: rule.Functions(`parse_args|create_engine_config|from_vllm_config|build_async_engine_client\w*|init_worker|init_device|load_model|` +
			`_initialize_kv_caches|initialize_from_config|initialize_kv_cache|ensure_kv_transfer_initialized|create_connector`),
		Scope: rule.InStartUp,
	},
	{File: regexp.MustCompile(`/(?:renderers|structured_output)/|serving\w*\.py$|chat_utils\.py$|processor\.py$`), Scope: rule.InRequest},
	{File: regexp.MustCompile(`multiproc_executor\.py$`), Function: rule.Functions(`get_response|collective_rpc`), Scope: rule.InExecutor},
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/engine/core.py#L1271
	{Function: rule.Functions(`run_engine_core|worker_main|worker_busy_loop`), Scope: rule.Fatal},
	{Function: rule.Functions(`done_callback|request_ready`), Scope: rule.Caught},
	{Exception: regexp.MustCompile(`Worker failed with error|EngineDeadError|Engine core initialization failed|WorkerProc initialization failed`), Scope: rule.Relayed},
}
