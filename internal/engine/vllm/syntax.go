package vllm

import (
	"github.com/kvscope/kvscope/internal/engine/launch"
)

// Names of the flags that are kept.
const (
	flagModel         = "model"
	flagServedName    = "served-model-name"
	flagDPAddress     = "data-parallel-address"
	flagMaster        = "master-addr"
	flagUDS           = "uds"
	flagCertFile      = "ssl-certfile"
	flagHeadless      = "headless"
	flagGRPC          = "grpc"
	flagTP            = "tensor-parallel-size"
	flagPP            = "pipeline-parallel-size"
	flagDP            = "data-parallel-size"
	flagDPLocal       = "data-parallel-size-local"
	flagDPRank        = "data-parallel-rank"
	flagDPStartRank   = "data-parallel-start-rank"
	flagDPHybrid      = "data-parallel-hybrid-lb"
	flagDPMultiPort   = "data-parallel-multi-port-external-lb"
	flagDPExternal    = "data-parallel-external-lb"
	flagNodes         = "nnodes"
	flagNodeRank      = "node-rank"
	flagKVConfig      = "kv-transfer-config"
	flagDynamoMode    = "disaggregation-mode"
	flagDynamoPrefill = "is-prefill-worker"
	flagDynamoDecode  = "is-decode-worker"
	flagDynamoConnect = "connector"

	flagOffloading  = "kv-offloading-size"
	flagEvents      = "kv-events-config"
	flagCuMem       = "enable-cumem-allocator"
	flagSleepMode   = "enable-sleep-mode"
	flagRevision    = "revision"
	flagDType       = "dtype"
	flagCacheDType  = "kv-cache-dtype"
	flagBlockSize   = "block-size"
	flagBackend     = "attention-backend"
	flagAttention   = "attention-config"
	flagSpeculation = "speculative-config"
	flagSpecMethod  = "spec-method"
	flagNoHybrid    = "disable-hybrid-kv-cache-manager"
	flagHybrid      = "no-" + flagNoHybrid
)

// Names of the environment variables that are kept: https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/envs.py
const (
	envAbortTimeout = "VLLM_NIXL_ABORT_REQUEST_TIMEOUT"
	envTitlePrefix  = "VLLM_PROCESS_NAME_PREFIX"
	envSideHost     = "VLLM_NIXL_SIDE_CHANNEL_HOST"
	envSidePort     = "VLLM_NIXL_SIDE_CHANNEL_PORT"
	envBackend      = "VLLM_ATTENTION_BACKEND"
	envLayout       = "VLLM_KV_CACHE_LAYOUT"
	envTransports   = "UCX_TLS"
	envDevices      = "UCX_NET_DEVICES"
	envNCCLCards    = "NCCL_IB_HCA"
	envNCCLSocket   = "NCCL_SOCKET_IFNAME"
	envAllocator    = "PYTORCH_CUDA_ALLOC_CONF"
	envMNNVL        = "UCX_CUDA_IPC_ENABLE_MNNVL"
	envTelemetry    = "NIXL_TELEMETRY_ENABLE"
	envExporter     = "NIXL_TELEMETRY_EXPORTER"
)

// programs lacks Ray Serve, whose engines are actors and have no command of their own.
var programs = []*launch.Program{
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
}

// flags are declared in https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/engine/arg_utils.py
// and https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/entrypoints/openai/cli_args.py
var flags = []launch.Flag{
	{Name: flagModel, Takes: launch.Name},
	{Name: flagServedName, Abbreviation: "served", Takes: launch.Name},
	{Name: launch.FlagConfig, Takes: launch.Path},
	{Name: launch.FlagPort, Abbreviation: "por", Takes: launch.Number},
	{Name: launch.FlagHost, Takes: launch.Name},
	{Name: flagUDS, Takes: launch.Path, MovesPort: true},
	{Name: flagCertFile, Abbreviation: "ssl-certf", Takes: launch.Path},
	{Name: flagHeadless},
	{Name: flagGRPC},
	{Name: flagTP, Short: "-tp", Abbreviation: "tensor", Takes: launch.Number},
	{Name: flagPP, Short: "-pp", Abbreviation: "pipeline", Takes: launch.Number},
	{Name: flagDP, Short: "-dp", Takes: launch.Number},
	// Without any of the flags that place the ranks, it is better to expect no ranks than wrong ones.
	{Name: flagDPLocal, Short: "-dpl", Takes: launch.Number, Voids: flagDP},
	{Name: flagDPRank, Short: "-dpn", Takes: launch.Number, Voids: flagDP},
	{Name: flagDPStartRank, Short: "-dpr", Takes: launch.Number, Voids: flagDP},
	{Name: flagDPHybrid, Short: "-dph"},
	{Name: flagDPMultiPort, Short: "-dpm"},
	{Name: flagDPExternal, Short: "-dpe"},
	{Name: flagDPAddress, Short: "-dpa", Takes: launch.Name},
	{Name: flagMaster, Takes: launch.Name},
	{Name: flagNodes, Short: "-n", Takes: launch.Number, Voids: flagDP},
	{Name: flagNodeRank, Short: "-r", Takes: launch.Number, Voids: flagDP},
	// What a pod's spec does not show of this one is mostly the engine id, which is not kept.
	{Name: flagKVConfig, Abbreviation: "kv-t", Takes: launch.JSON, Reduce: reduceKVConfig, Marker: "Connector"},
	{Name: flagDynamoMode, Takes: launch.Name},
	{Name: flagDynamoPrefill},
	{Name: flagDynamoDecode},
	{Name: flagDynamoConnect, Takes: launch.Names},

	{Name: flagOffloading, Abbreviation: "kv-offloading-s", Takes: launch.Name},
	{Name: flagEvents, Abbreviation: "kv-e", Takes: launch.JSON, Reduce: reduceJSON},
	{Name: flagCuMem},
	{Name: flagSleepMode},
	{Name: flagRevision, Takes: launch.Name},
	{Name: flagDType, Takes: launch.Name},
	{Name: flagCacheDType, Takes: launch.Name},
	{Name: flagBlockSize, Abbreviation: "block", Takes: launch.Number},
	{Name: flagBackend, Takes: launch.Name},
	{Name: flagAttention, Short: "-ac", Takes: launch.JSON, Reduce: reduceJSON},
	{Name: flagSpeculation, Short: "-sc", Abbreviation: "speculative", Takes: launch.JSON, Reduce: reduceJSON},
	{Name: flagSpecMethod, Takes: launch.Name},
	{Name: flagNoHybrid},
	{Name: flagHybrid},
}

var syntax = &launch.Syntax{
	Programs: programs,
	Flags:    flags,
	Variables: []string{
		envAbortTimeout, envTitlePrefix, envSideHost, envSidePort, envBackend, envLayout, envTransports, envDevices,
		envNCCLCards, envNCCLSocket, envAllocator, envMNNVL, envTelemetry, envExporter,
	},
	Positional: flagModel,
	Telltale:   flagKVConfig,
	Headless:   flagHeadless,
	Image:      "vllm-openai",
}
