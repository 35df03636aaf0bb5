package model

// Causes of Misconfigured that an engine's log shows.
const (
	SideChannelPortInUse       Cause = "side_channel_port_in_use"
	SideChannelAddressNotLocal Cause = "side_channel_address_not_local"
	MemlockTooLow              Cause = "memlock_too_low"
	UCXNoCUDA                  Cause = "ucx_no_cuda"
	MemoryRegistrationFailed   Cause = "memory_registration_failed"
	UCXDeviceUnavailable       Cause = "ucx_device_unavailable"
	ConnectorMissing           Cause = "connector_missing"
	InvalidTransferParams      Cause = "invalid_transfer_params"
	NIXLMissing                Cause = "nixl_missing"
	BackendInitFailed          Cause = "backend_init_failed"
)

var loggedSettingCauses = []CauseEntry{
	{
		Cause:   SideChannelPortInUse,
		Meaning: "another socket has the side channel's port, so the engine hangs while it starts",
		Remedy: "Give each engine on the node its own VLLM_NIXL_SIDE_CHANNEL_PORT, and restart this one. Leave room: an engine uses that port " +
			"plus its data-parallel rank (up to vLLM 0.11.0, one port for every GPU). `ss -ltnp` shows who has the port; it may be an earlier engine that never exited.",
	},
	{
		Cause:   SideChannelAddressNotLocal,
		Meaning: "the side channel's address belongs to no interface of this node or pod",
		Remedy: "Set VLLM_NIXL_SIDE_CHANNEL_HOST on each node to that node's own address (in Kubernetes, status.podIP), and restart. " +
			"A Service's address will not do, and Ray workers must not inherit the head node's.",
	},
	{
		Cause:   MemlockTooLow,
		Meaning: "the limit on locked memory is too low for RDMA",
		Remedy: "Make it unlimited and restart: `ulimit -l unlimited`, Docker's `--ulimit memlock=-1`, or LimitMEMLOCK=infinity in the systemd unit " +
			"of the engine, slurmd or the container runtime. The IPC_LOCK capability helps only an engine that runs as root.",
	},
	{
		Cause:   UCXNoCUDA,
		Meaning: "UCX has no GPU support, and takes GPU memory for host memory",
		Remedy: "Install the NIXL wheel for the image's CUDA version (nixl-cu12 or nixl-cu13), or a UCX built with CUDA or ROCm; `ucx_info -d` must list cuda_copy. " +
			"If UCX_TLS is set, include cuda_copy and cuda_ipc.",
	},
	{
		Cause:   MemoryRegistrationFailed,
		Meaning: "the KV cache could not be registered with the network card",
		Remedy: "Check that GPUDirect RDMA works on the node (nvidia_peermem is loaded, or the driver has DMA-BUF), that `ulimit -l` is unlimited, " +
			"and that UCX_NET_DEVICES lists only the cards beside the GPUs. If it began with a new image, roll that back.",
	},
	{
		Cause:   UCXDeviceUnavailable,
		Meaning: "UCX_NET_DEVICES names a device that UCX cannot use",
		Remedy: "Name devices that `ucx_info -d` lists inside the container, with their port (mlx5_0:1). If it lists no RDMA device, " +
			"give the container /dev/infiniband or its RDMA resource, and use an image with rdma-core.",
	},
	{
		Cause:   ConnectorMissing,
		Meaning: "requests ask for KV transfer, but the engine has no connector, so every prompt is computed twice",
		Remedy: `Start both prefill and decode with --kv-transfer-config, such as '{"kv_connector":"NixlConnector","kv_role":"kv_consumer"}' ` +
			"(kv_producer on prefill). If this engine is not meant to take part, take it out of the router's pool.",
	},
	{
		Cause:   InvalidTransferParams,
		Meaning: "the router sends incomplete kv_transfer_params, and those requests are left waiting",
		Remedy: "Make the router pass kv_transfer_params from prefill's reply to decode unchanged. Decode needs remote_engine_id, remote_request_id, " +
			"remote_host, remote_port and remote_block_ids. An older router or prefill leaves out the newer fields: upgrade it.",
	},
	{
		Cause:   NIXLMissing,
		Meaning: "the connector needs NIXL, which cannot be imported",
		Remedy:  "Install the NIXL wheel for the image's CUDA version. `python -c 'import nixl._api'` in the engine's environment shows why it does not load.",
	},
	{
		Cause:   BackendInitFailed,
		Meaning: "NIXL could not start its transport",
		Remedy: "Read the UCX errors just before it. Set UCX_NET_DEVICES to the cards beside the GPUs that this container may use, leaving out management and " +
			"BlueField ports. If UAR space ran out, lower num_threads in kv_connector_extra_config.",
	},
}
