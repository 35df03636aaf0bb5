package model

// Causes of Misconfigured that only the settings show.
const (
	SideChannelOnLoopback Cause = "side_channel_on_loopback"
	ConnectorReplaced     Cause = "connector_replaced"
	HashedSettingsDiffer  Cause = "hashed_settings_differ"
	TopologyDiffers       Cause = "topology_differs"
	RevisionDiffers       Cause = "revision_differs"
	RDMANotInContainer    Cause = "rdma_not_in_container"
	UCXNoControlChannel   Cause = "ucx_no_control_channel"
	UCXExcludesRDMA       Cause = "ucx_excludes_rdma"
	UCXExcludesCUDAIPC    Cause = "ucx_excludes_cuda_ipc"
	EFAWithUCX            Cause = "efa_with_ucx"
	NCCLSettingsIgnored   Cause = "nccl_settings_ignored"
	ExpandableSegments    Cause = "expandable_segments"
	RecomputePolicy       Cause = "recompute_policy"
	HashCheckOff          Cause = "hash_check_off"
)

var settingCauses = []CauseEntry{
	{
		Cause:   SideChannelOnLoopback,
		Meaning: "the side channel's address leads a peer in another pod or on another node back to itself",
		Remedy:  "Set VLLM_NIXL_SIDE_CHANNEL_HOST to this engine's own routable address (in Kubernetes, status.podIP), and restart. 0.0.0.0 will not do: peers are told to dial it.",
	},
	{
		Cause:   ConnectorReplaced,
		Meaning: "--kv-offloading-size has silently replaced the NIXL connector",
		Remedy:  "Drop --kv-offloading-size. To keep offloading, use a MultiConnector with NixlConnector and OffloadingConnector as its children.",
	},
	{
		Cause:   HashedSettingsDiffer,
		Meaning: "it differs from every peer on this node in a setting that the handshake compares",
		Remedy:  "Give prefill and decode the same value, spelled the same. If these engines are not meant to pair, give them different pools.",
	},
	{
		Cause:   TopologyDiffers,
		Meaning: "its block size, tensor-parallel size or cache layout fits no peer on this node",
		Remedy:  "Give both the same --block-size and KV cache layout, and tensor-parallel sizes of which one divides the other. If these engines are not meant to pair, give them different pools.",
	},
	{
		Cause:   RevisionDiffers,
		Meaning: "its peers on this node load another revision of the model, which the handshake does not notice",
		Remedy:  "Give prefill and decode the same --revision: KV from other weights gives wrong answers and no error.",
	},
	{
		Cause:   RDMANotInContainer,
		Meaning: "the node has RDMA but the engine cannot open it, so KV crosses nodes over TCP",
		Remedy:  "Request the cluster's RDMA resource for the pod, or pass --device /dev/infiniband to Docker, and restart. On a bare host, load ib_uverbs.",
	},
	{
		Cause:   UCXNoControlChannel,
		Meaning: "UCX_TLS leaves no transport on which to reach a peer",
		Remedy:  "Unset UCX_TLS, or add tcp to it. CUDA transports move data but cannot set up a connection.",
	},
	{
		Cause:   UCXExcludesRDMA,
		Meaning: "UCX is told not to use the RDMA devices, so KV crosses nodes over TCP",
		Remedy:  "Unset UCX_TLS or add rc to it, and list the RDMA devices beside the GPUs in UCX_NET_DEVICES, with their port (mlx5_0:1).",
	},
	{
		Cause:   UCXExcludesCUDAIPC,
		Meaning: "UCX_TLS shuts out NVLink between engines on this node",
		Remedy:  "Unset UCX_TLS or add cuda_ipc to it. Start decode with UCX_PROTO_INFO=y to see that it is chosen.",
	},
	{
		Cause:   EFAWithUCX,
		Meaning: "NIXL uses UCX on Amazon EFA, where it may fall back on slow emulation",
		Remedy:  `Set "backends": ["LIBFABRIC"] in kv_connector_extra_config on both sides, as NIXL advises.`,
	},
	{
		Cause:   NCCLSettingsIgnored,
		Meaning: "the network is chosen for NCCL only, and NIXL ignores that",
		Remedy:  "Name the same devices in UCX_NET_DEVICES. Without it UCX may pick any, management ports included.",
	},
	{
		Cause:   ExpandableSegments,
		Meaning: "PyTorch may remap the KV cache after NIXL has registered it, and NVLink cannot carry it",
		Remedy:  "Remove expandable_segments:True from PYTORCH_CUDA_ALLOC_CONF, or add --enable-cumem-allocator. Newer vLLM refuses to start like this.",
	},
	{
		Cause:   RecomputePolicy,
		Meaning: "a failed transfer is recomputed, so clients see only that it is slow",
		Remedy:  `If you prefer errors to silent recomputation, set "kv_load_failure_policy": "fail" in --kv-transfer-config.`,
	},
	{
		Cause:   HashCheckOff,
		Meaning: "the handshake accepts an incompatible peer, which can give wrong answers",
		Remedy:  "Remove enforce_handshake_compat from kv_connector_extra_config.",
	},
}
