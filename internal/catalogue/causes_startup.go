package catalogue

import "github.com/kvscope/kvscope/internal/model"

// Causes of Misconfigured that an engine's log shows.
const (
	SideChannelPortInUse       model.Cause = "side_channel_port_in_use"
	SideChannelAddressNotLocal model.Cause = "side_channel_address_not_local"
	MemlockTooLow              model.Cause = "memlock_too_low"
	UCXNoCUDA                  model.Cause = "ucx_no_cuda"
	MemoryRegistrationFailed   model.Cause = "memory_registration_failed"
	UCXDeviceUnavailable       model.Cause = "ucx_device_unavailable"
	ConnectorMissing           model.Cause = "connector_missing"
	InvalidTransferParams      model.Cause = "invalid_transfer_params"
	NIXLMissing                model.Cause = "nixl_missing"
	BackendInitFailed          model.Cause = "backend_init_failed"
)

var loggedSettingCauses = []CauseEntry{
	{
		Cause:   SideChannelPortInUse,
		Nature:  Fatal,
		Meaning: "another socket has its port for handshakes",
		Harm:    "vLLM hangs while it starts, and its GPUs stand idle. SGLang starts, but no decode finds it.",
		Confirm: "Its output has 'Address already in use', from vLLM's nixl_handshake_listener or SGLang's bootstrap server.",
		Remedy: "Give each engine on the node its own VLLM_NIXL_SIDE_CHANNEL_PORT, and restart this one. Leave room: an engine uses that port " +
			"plus its data-parallel rank (up to vLLM 0.11.0, one port for every GPU). `ss -ltnp` shows who has the port; it may be an earlier engine that never exited.",
	},
	{
		Cause:   SideChannelAddressNotLocal,
		Nature:  Fatal,
		Meaning: "the side channel's address belongs to no interface of this node or pod",
		Harm:    "The engine never serves, and its GPUs stand idle.",
		Confirm: "`ip address` in the engine's namespace lacks the address in VLLM_NIXL_SIDE_CHANNEL_HOST.",
		Remedy: "Set VLLM_NIXL_SIDE_CHANNEL_HOST on each node to that node's own address (in Kubernetes, status.podIP), and restart. " +
			"A Service's address will not do, and Ray workers must not inherit the head node's.",
	},
	{
		Cause:   MemlockTooLow,
		Nature:  Fatal,
		Meaning: "the limit on locked memory is too low for RDMA",
		Harm:    "The engine fails to start, or runs without RDMA.",
		Confirm: "'Max locked memory' in /proc/PID/limits of a worker is not unlimited.",
		Remedy: "Make it unlimited and restart: `ulimit -l unlimited`, Docker's `--ulimit memlock=-1`, or LimitMEMLOCK=infinity in the systemd unit " +
			"of the engine, slurmd or the container runtime. The IPC_LOCK capability helps only an engine that runs as root.",
		Lines: []string{`(?:set|increase|raise) (?:the )?max locked memory`},
	},
	{
		Cause:   UCXNoCUDA,
		Nature:  Condition,
		Meaning: "UCX has no GPU support, and takes GPU memory for host memory",
		Harm:    "The engine fails to register its cache, or crashes on its first transfer.",
		Confirm: "`ucx_info -d` in the engine's container lists no cuda_copy.",
		Remedy: "Install the NIXL wheel for the image's CUDA version (nixl-cu12 or nixl-cu13), or a UCX built with CUDA or ROCm; `ucx_info -d` must list cuda_copy. " +
			"If UCX_TLS is set, include cuda_copy and cuda_ipc.",
		Lines: []string{`memory is detected as host|UCX CUDA support was not found|UCX is likely not configured with CUDA`},
	},
	{
		Cause:   MemoryRegistrationFailed,
		Nature:  Fatal,
		Meaning: "the KV cache could not be registered with the network card",
		Harm:    "The engine fails to start, or cannot move KV over RDMA.",
		Confirm: "The finding quotes the transport's error. `lsmod` on the node shows whether nvidia_peermem is loaded.",
		Remedy: "Check that GPUDirect RDMA works on the node (nvidia_peermem is loaded, or the driver has DMA-BUF), that `ulimit -l` is unlimited, " +
			"and that UCX_NET_DEVICES lists only the cards beside the GPUs. If it began with a new image, roll that back.",
		Lines: []string{
			`ibv_reg_(?:dmabuf_)?mr\(.*\) failed|ibv_exp_reg_mr\(.*\) failed`,
			`failed to register address 0x`,
			`Failed to ucp_mem_map|fi_mr_reg(?:attr)? failed`,
			`\bregisterMem(?:: .*fail(?:ed)?| failed)`,
		},
	},
	refusedConfigCause,
	missingGIDCause,
	{
		Cause:   UCXDeviceUnavailable,
		Nature:  Condition,
		Meaning: "UCX_NET_DEVICES names a device that UCX cannot use",
		Harm:    "UCX goes on with the remaining devices, which may leave only TCP, or none.",
		Confirm: "Compare UCX_NET_DEVICES with `ucx_info -d` inside the container.",
		Remedy: "Name devices that `ucx_info -d` lists inside the container, with their port (mlx5_0:1). If it lists no RDMA device, " +
			"give the container /dev/infiniband or its RDMA resource, and use an image with rdma-core.",
		Lines: []string{`network devices? '.*' (?:is|are) not available|device '.*' is not available, please use one or more of`},
	},
	{
		Cause:   ConnectorMissing,
		Meaning: "its role or its requests need KV transfer, but it has no connector",
		Harm:    "Every prompt is computed twice, and prefill's blocks stay until each lease ends. Under Dynamo, a prefill refuses to start.",
		Confirm: "The log says 'Got kv_transfer_params, but no KVConnector found' for each request.",
		Remedy: `Start both prefill and decode with --kv-transfer-config, such as '{"kv_connector":"NixlConnector","kv_role":"kv_consumer"}' ` +
			"(kv_producer on prefill). If this engine is not meant to take part, take it out of the router's pool.",
		Lines: []string{`(?:Got kv_transfer_params, but )?no KVConnector found`, `you must explicitly provide --kv-transfer-config`},
	},
	{
		Cause:   InvalidTransferParams,
		Meaning: "requests come without all the parameters that pair their prefill with their decode",
		Harm:    "vLLM gives those requests no answer until their client gives up. SGLang refuses them with HTTP 400.",
		Confirm: "The finding quotes the log's line, which shows the parameters that came.",
		Remedy: "Make the router pass kv_transfer_params from prefill's reply to decode unchanged. Decode needs remote_engine_id, remote_request_id, " +
			"remote_host, remote_port and remote_block_ids. An older router or prefill leaves out the newer fields: upgrade it.",
	},
	{
		Cause:   NIXLMissing,
		Nature:  Fatal,
		Meaning: "the connector needs NIXL, which cannot be imported",
		Harm:    "The engine never serves, and its GPUs stand idle.",
		Confirm: "`python -c 'import nixl._api'` fails in the engine's environment.",
		Remedy:  "Install the NIXL wheel for the image's CUDA version. `python -c 'import nixl._api'` in the engine's environment shows why it does not load.",
		Lines:   []string{`RuntimeError[:('" ]+NIXL is not available`},
	},
	{
		Cause:   BackendInitFailed,
		Nature:  Fatal,
		Meaning: "its transport could not start",
		Harm:    "The engine never serves, and its GPUs stand idle.",
		Confirm: "The log has NIXL's or Mooncake's error during start-up, with the reason just before it.",
		Remedy: "Read the UCX errors just before it. Set UCX_NET_DEVICES to the cards beside the GPUs that this container may use, leaving out management and " +
			"BlueField ports. If UAR space ran out, lower the backend's num_threads.",
		Lines: []string{`backend creation failed for '(?:UCX|LIBFABRIC)'`},
	},
}
