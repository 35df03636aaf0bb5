package vllm

import (
	"github.com/kvscope/kvscope/internal/engine/launch"
)

var syntax = &launch.Syntax{
	// Ray Serve is missing here: its engines are actors, with no command of their own.
	Programs: []*launch.Program{
		{
			Name: "vLLM",
			Commands: [][]string{
				{"vllm", "serve"}, {"vllm-rs", "serve"}, {"vllm.entrypoints.cli.main", "serve"},
				{"vllm.entrypoints.openai.api_server"}, {"vllm.entrypoints.launchers.api_server.entry"},
			},
			DefaultPort: 8000,
		},
		{
			Name:         "Dynamo",
			Commands:     [][]string{{"dynamo.vllm"}, {"dynamo.vllm.main"}, {"dynamo.vllm.__main__"}},
			PortVariable: "DYN_SYSTEM_PORT",
			Wraps:        true,
		},
	},
	Positional: "model",
	Telltale:   "kv-transfer-config",
	Headless:   "headless",
	Image:      "vllm-openai",
}

// These flags are kept. vLLM declares them in
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/engine/arg_utils.py
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/entrypoints/openai/cli_args.py
var (
	// The model, and where it is served.
	flagModel      = syntax.AddFlag(launch.Flag{Name: "model", Takes: launch.Name})
	flagServedName = syntax.AddFlag(launch.Flag{Name: "served-model-name", Abbreviation: "served", Takes: launch.Name})
	_              = syntax.AddFlag(launch.Flag{Name: launch.FlagConfig, Takes: launch.Path})
	_              = syntax.AddFlag(launch.Flag{Name: launch.FlagPort, Abbreviation: "por", Takes: launch.Number})
	_              = syntax.AddFlag(launch.Flag{Name: launch.FlagHost, Takes: launch.Name, Private: true})
	flagUDS        = syntax.AddFlag(launch.Flag{Name: "uds", Takes: launch.Path, MovesPort: true})
	flagCertFile   = syntax.AddFlag(launch.Flag{Name: "ssl-certfile", Abbreviation: "ssl-certf", Takes: launch.Path})
	flagHeadless   = syntax.AddFlag(launch.Flag{Name: "headless"})
	flagGRPC       = syntax.AddFlag(launch.Flag{Name: "grpc"})

	// Parallelism. If a flag that places the ranks is unknown, it is better to expect no ranks than wrong ones.
	flagTP          = syntax.AddFlag(launch.Flag{Name: "tensor-parallel-size", Short: "-tp", Abbreviation: "tensor", Takes: launch.Number})
	flagPP          = syntax.AddFlag(launch.Flag{Name: "pipeline-parallel-size", Short: "-pp", Abbreviation: "pipeline", Takes: launch.Number})
	flagDP          = syntax.AddFlag(launch.Flag{Name: "data-parallel-size", Short: "-dp", Takes: launch.Number})
	flagDPLocal     = syntax.AddFlag(launch.Flag{Name: "data-parallel-size-local", Short: "-dpl", Takes: launch.Number, Voids: flagDP})
	flagDPRank      = syntax.AddFlag(launch.Flag{Name: "data-parallel-rank", Short: "-dpn", Takes: launch.Number, Voids: flagDP})
	flagDPStartRank = syntax.AddFlag(launch.Flag{Name: "data-parallel-start-rank", Short: "-dpr", Takes: launch.Number, Voids: flagDP})
	flagNodes       = syntax.AddFlag(launch.Flag{Name: "nnodes", Short: "-n", Takes: launch.Number, Voids: flagDP})
	flagNodeRank    = syntax.AddFlag(launch.Flag{Name: "node-rank", Short: "-r", Takes: launch.Number, Voids: flagDP})
	flagDPHybrid    = syntax.AddFlag(launch.Flag{Name: "data-parallel-hybrid-lb", Short: "-dph"})
	flagDPMultiPort = syntax.AddFlag(launch.Flag{Name: "data-parallel-multi-port-external-lb", Short: "-dpm"})
	flagDPExternal  = syntax.AddFlag(launch.Flag{Name: "data-parallel-external-lb", Short: "-dpe"})
	flagDPAddress   = syntax.AddFlag(launch.Flag{Name: "data-parallel-address", Short: "-dpa", Takes: launch.Name})
	flagMaster      = syntax.AddFlag(launch.Flag{Name: "master-addr", Takes: launch.Name})

	// Connectors. What a pod's spec does not show of their config is mostly the engine id, which is not kept.
	flagKVConfig      = syntax.AddFlag(launch.Flag{Name: "kv-transfer-config", Abbreviation: "kv-t", Takes: launch.JSON, Reduce: reduceKVConfig, Marker: "Connector"})
	flagDynamoMode    = syntax.AddFlag(launch.Flag{Name: "disaggregation-mode", Takes: launch.Name})
	flagDynamoPrefill = syntax.AddFlag(launch.Flag{Name: "is-prefill-worker"})
	flagDynamoDecode  = syntax.AddFlag(launch.Flag{Name: "is-decode-worker"})
	flagDynamoConnect = syntax.AddFlag(launch.Flag{Name: "connector", Takes: launch.Names})

	// What the checks of settings need.
	flagOffloading  = syntax.AddFlag(launch.Flag{Name: "kv-offloading-size", Abbreviation: "kv-offloading-s", Takes: launch.Name})
	flagEvents      = syntax.AddFlag(launch.Flag{Name: "kv-events-config", Abbreviation: "kv-e", Takes: launch.JSON, Reduce: reduceJSON})
	flagCuMem       = syntax.AddFlag(launch.Flag{Name: "enable-cumem-allocator"})
	flagSleepMode   = syntax.AddFlag(launch.Flag{Name: "enable-sleep-mode"})
	flagRevision    = syntax.AddFlag(launch.Flag{Name: "revision", Takes: launch.Name})
	flagDType       = syntax.AddFlag(launch.Flag{Name: "dtype", Takes: launch.Name})
	flagCacheDType  = syntax.AddFlag(launch.Flag{Name: "kv-cache-dtype", Takes: launch.Name})
	flagBlockSize   = syntax.AddFlag(launch.Flag{Name: "block-size", Abbreviation: "block", Takes: launch.Number})
	flagBackend     = syntax.AddFlag(launch.Flag{Name: "attention-backend", Takes: launch.Name})
	flagAttention   = syntax.AddFlag(launch.Flag{Name: "attention-config", Short: "-ac", Takes: launch.JSON, Reduce: reduceJSON})
	flagSpeculation = syntax.AddFlag(launch.Flag{Name: "speculative-config", Short: "-sc", Abbreviation: "speculative", Takes: launch.JSON, Reduce: reduceJSON})
	flagSpecMethod  = syntax.AddFlag(launch.Flag{Name: "spec-method", Takes: launch.Name})
	flagNoHybrid    = syntax.AddFlag(launch.Flag{Name: "disable-hybrid-kv-cache-manager"})
	flagHybrid      = syntax.AddFlag(launch.Flag{Name: "no-disable-hybrid-kv-cache-manager"})
)

// These variables are kept. vLLM declares its own in
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/envs.py
var (
	envAbortTimeout = syntax.AddVariable("VLLM_NIXL_ABORT_REQUEST_TIMEOUT")
	envTitlePrefix  = syntax.AddVariable("VLLM_PROCESS_NAME_PREFIX")
	envSideHost     = syntax.AddVariable("VLLM_NIXL_SIDE_CHANNEL_HOST")
	envSidePort     = syntax.AddVariable("VLLM_NIXL_SIDE_CHANNEL_PORT")
	envBackend      = syntax.AddVariable("VLLM_ATTENTION_BACKEND")
	envLayout       = syntax.AddVariable("VLLM_KV_CACHE_LAYOUT")
	envTransports   = syntax.AddVariable("UCX_TLS")
	envDevices      = syntax.AddVariable("UCX_NET_DEVICES")
	envNCCLCards    = syntax.AddVariable("NCCL_IB_HCA")
	envNCCLSocket   = syntax.AddVariable("NCCL_SOCKET_IFNAME")
	envAllocator    = syntax.AddVariable("PYTORCH_CUDA_ALLOC_CONF")
	envMNNVL        = syntax.AddVariable("UCX_CUDA_IPC_ENABLE_MNNVL")
	envTelemetry    = syntax.AddVariable("NIXL_TELEMETRY_ENABLE")
	envExporter     = syntax.AddVariable("NIXL_TELEMETRY_EXPORTER")
)
