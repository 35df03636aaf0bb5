package catalogue

import "github.com/kvscope/kvscope/internal/model"

// Causes of Misconfigured that only the settings show.
const (
	SideChannelOnLoopback model.Cause = "side_channel_on_loopback"
	ConnectorReplaced     model.Cause = "connector_replaced"
	HashedSettingsDiffer  model.Cause = "hashed_settings_differ"
	TopologyDiffers       model.Cause = "topology_differs"
	RevisionDiffers       model.Cause = "revision_differs"
	RDMANotInContainer    model.Cause = "rdma_not_in_container"
	UCXNoControlChannel   model.Cause = "ucx_no_control_channel"
	UCXExcludesRDMA       model.Cause = "ucx_excludes_rdma"
	UCXExcludesCUDAIPC    model.Cause = "ucx_excludes_cuda_ipc"
	NoFastPathOnNode      model.Cause = "no_fast_path_on_node"
	MixedCards            model.Cause = "mixed_cards"
	MultiNodeNVLinkOff    model.Cause = "multi_node_nvlink_off"
	TelemetryOff          model.Cause = "nixl_telemetry_off"
	TelemetryPortShared   model.Cause = "nixl_telemetry_port_shared"
	EFAWithUCX            model.Cause = "efa_with_ucx"
	NCCLSettingsIgnored   model.Cause = "nccl_settings_ignored"
	ExpandableSegments    model.Cause = "expandable_segments"
	RecomputePolicy       model.Cause = "recompute_policy"
	HashCheckOff          model.Cause = "hash_check_off"
)

var settingCauses = []CauseEntry{
	{
		Cause:   SideChannelOnLoopback,
		Meaning: "the side channel's address leads a peer in another pod or on another node back to itself",
		Harm:    "No peer outside its network namespace can shake hands with it.",
		Confirm: "`ss -ltn` in the engine's namespace shows the side channel on 127.0.0.1 or 0.0.0.0.",
		Remedy:  "Set VLLM_NIXL_SIDE_CHANNEL_HOST to this engine's own routable address (in Kubernetes, status.podIP), and restart. 0.0.0.0 will not do: peers are told to dial it.",
	},
	{
		Cause:   ConnectorReplaced,
		Meaning: "--kv-offloading-size has silently replaced the NIXL connector",
		Harm:    "No KV is handed over, so every prompt is computed twice.",
		Confirm: "The engine has both flags, and its /metrics has no vllm:nixl_ series.",
		Remedy:  "Drop --kv-offloading-size. To keep offloading, use a MultiConnector with NixlConnector and OffloadingConnector as its children.",
	},
	{
		Cause:   HashedSettingsDiffer,
		Meaning: "it differs from every peer in sight in a setting that the handshake compares",
		Harm:    "Every handshake with those peers will fail.",
		Confirm: "Compare `kvscope_compat_info` of the engines that the evidence names.",
		Remedy:  "Give prefill and decode the same value, spelled the same. If these engines are not meant to pair, give them different pools.",
	},
	{
		Cause:   TopologyDiffers,
		Meaning: "its block size, tensor-parallel size or cache layout fits no peer in sight",
		Harm:    "Every handshake with those peers will fail.",
		Confirm: "Compare block_size, tensor_parallel_size and layout in `kvscope_compat_info`.",
		Remedy:  "Give both the same --block-size and KV cache layout, and tensor-parallel sizes of which one divides the other. If these engines are not meant to pair, give them different pools.",
	},
	{
		Cause:   RevisionDiffers,
		Meaning: "its peers in sight load another revision of the model, which the handshake does not notice",
		Harm:    "Answers may be wrong, with no error anywhere.",
		Confirm: "Compare revision in `kvscope_compat_info`.",
		Remedy:  "Give prefill and decode the same --revision: KV from other weights gives wrong answers and no error.",
	},
	{
		Cause:   RDMANotInContainer,
		Meaning: "the node has RDMA but the engine cannot open it, so KV crosses nodes over TCP",
		Harm:    "KV that crosses nodes moves many times slower than the hardware allows.",
		Confirm: "/dev/infiniband is missing or empty inside the container, while `ibstat` on the node lists ports.",
		Remedy:  "Request the cluster's RDMA resource for the pod, or pass --device /dev/infiniband to Docker, and restart. On a bare host, load ib_uverbs.",
	},
	{
		Cause:   UCXNoControlChannel,
		Meaning: "UCX_TLS leaves no transport on which to reach a peer",
		Harm:    "No connection can be made, so every transfer fails.",
		Confirm: "UCX_TLS in the engine's environment lists neither tcp nor an RDMA transport.",
		Remedy:  "Unset UCX_TLS, or add tcp to it. CUDA transports move data but cannot set up a connection.",
	},
	{
		Cause:   UCXExcludesRDMA,
		Meaning: "UCX is told not to use the RDMA devices, so KV crosses nodes over TCP",
		Harm:    "KV that crosses nodes moves many times slower than the hardware allows.",
		Confirm: "Read UCX_TLS and UCX_NET_DEVICES in the engine's environment. `kvscope_kv_path_info` says tcp.",
		Remedy:  "Unset UCX_TLS or add rc to it, and list the RDMA devices beside the GPUs in UCX_NET_DEVICES, with their port (mlx5_0:1).",
	},
	{
		Cause:   UCXExcludesCUDAIPC,
		Meaning: "UCX_TLS shuts out NVLink between engines on this node",
		Harm:    "KV between engines on this node takes a slower path than NVLink.",
		Confirm: "UCX_TLS in the engine's environment lacks cuda_ipc, and `kvscope_kv_path_info` does not say nvlink.",
		Remedy:  "Unset UCX_TLS or add cuda_ipc to it. Start decode with UCX_PROTO_INFO=y to see that it is chosen.",
	},
	{
		Cause:   NoFastPathOnNode,
		Meaning: "it has no RDMA, and cannot read the GPUs of its peers on this node directly, so KV may ride TCP",
		Harm:    "Reads can be a hundred times slower than the hardware allows.",
		Confirm: "`kvscope_kv_path_info` says tcp once there is traffic. `lsns` shows whether the engines share namespaces, and `nvidia-smi topo -m` the links.",
		Remedy: "Let the engines share the PID and IPC namespaces (one pod, or hostPID and hostIPC) and see each other's GPUs, or give them RDMA devices. " +
			"Without NVLink, use the push connector: writes can use CUDA IPC where reads do not.",
	},
	{
		Cause:   MixedCards,
		Meaning: "UCX may use any RDMA port, and the ports are not alike",
		Harm:    "KV may take a management or storage port, and on some nodes the engine fails to start with NIXL_ERR_BACKEND.",
		Confirm: "`ibstat` shows ports of different rates or link layers, and UCX_NET_DEVICES is unset or all.",
		Remedy:  "Name the ports beside the GPUs in UCX_NET_DEVICES; `nvidia-smi topo -m` shows which they are.",
	},
	{
		Cause:   MultiNodeNVLinkOff,
		Meaning: "its GPUs have NVLink between nodes, but it is not set up to use it",
		Harm:    "KV that crosses nodes takes RDMA or TCP, and not the faster NVLink.",
		Confirm: "The engine has UCX_CUDA_IPC_ENABLE_MNNVL=n, or neither --enable-cumem-allocator nor --enable-sleep-mode.",
		Remedy:  "If its peers are in the same NVLink domain, set UCX_CUDA_IPC_ENABLE_MNNVL=y and --enable-cumem-allocator on both sides.",
	},
	{
		Cause:   TelemetryOff,
		Meaning: "NIXL's telemetry is turned off, and vLLM takes a transfer without it for a failed one",
		Harm:    "Under NIXL 1.3.0, 1.3.1 and 1.4.0 every transfer fails, although its bytes have moved. Earlier versions and 1.3.2 overrule the setting.",
		Confirm: "The engine's environment has NIXL_TELEMETRY_ENABLE set to no. Where that does harm, its log says 'NIXL telemetry is disabled; ignoring'.",
		Remedy:  "Unset NIXL_TELEMETRY_ENABLE, and restart. NIXL then keeps what vLLM needs in memory, and writes nothing.",
		Lines:   []string{`NIXL telemetry is disabled; ignoring`},
	},
	{
		Cause:   TelemetryPortShared,
		Meaning: "each rank wants the same port for NIXL's own exporter",
		Harm:    "Only one rank's NIXL metrics are served, and the others log errors at start-up.",
		Confirm: "NIXL_TELEMETRY_EXPORTER is prometheus, and the engine has several ranks on this node.",
		Remedy:  "Unset NIXL_TELEMETRY_EXPORTER, since kvscope has the transfers of all ranks; or use prometheus_mp, where NIXL has it.",
	},
	{
		Cause:   EFAWithUCX,
		Meaning: "NIXL uses UCX on Amazon EFA, where it may fall back on slow emulation",
		Harm:    "KV may move many times slower than EFA allows.",
		Confirm: "The node has EFA devices, and --kv-transfer-config does not list LIBFABRIC.",
		Remedy:  `Set "backends": ["LIBFABRIC"] in kv_connector_extra_config on both sides, as NIXL advises.`,
	},
	{
		Cause:   NCCLSettingsIgnored,
		Meaning: "the network is chosen for NCCL only, and NIXL ignores that",
		Harm:    "KV may take a slow or distant port, and load a network that is not meant for it.",
		Confirm: "The engine's environment chooses devices in an NCCL_ variable, and has no UCX_NET_DEVICES.",
		Remedy:  "Name the same devices in UCX_NET_DEVICES. Without it UCX may pick any, management ports included.",
	},
	{
		Cause:   ExpandableSegments,
		Meaning: "PyTorch may remap the KV cache after NIXL has registered it, and NVLink cannot carry it",
		Harm:    "Transfers may fail or read the wrong memory, and fall back from NVLink.",
		Confirm: "Read PYTORCH_CUDA_ALLOC_CONF in the engine's environment.",
		Remedy:  "Remove expandable_segments:True from PYTORCH_CUDA_ALLOC_CONF, or add --enable-cumem-allocator. Newer vLLM refuses to start like this.",
	},
	{
		Cause:   RecomputePolicy,
		Meaning: "a failed transfer is recomputed, so clients see only that it is slow",
		Harm:    "None until transfers fail. Then decode slows down, and no client sees an error.",
		Confirm: "failure_policy in `kvscope_connector_info` says recompute.",
		Remedy:  `If you prefer errors to silent recomputation, set "kv_load_failure_policy": "fail" in --kv-transfer-config.`,
	},
	{
		Cause:   HashCheckOff,
		Meaning: "the handshake accepts an incompatible peer, which can give wrong answers",
		Harm:    "None while both sides match. If they come to differ, answers may be wrong, with no error.",
		Confirm: "--kv-transfer-config sets enforce_handshake_compat to false.",
		Remedy:  "Remove enforce_handshake_compat from kv_connector_extra_config.",
	},
}
