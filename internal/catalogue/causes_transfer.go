package catalogue

import "github.com/kvscope/kvscope/internal/model"

// Causes that an engine's log shows once its peers are connected.
const (
	RDMACompletionError    model.Cause = "rdma_completion_error"
	PeerDisconnected       model.Cause = "peer_disconnected"
	TelemetryMissing       model.Cause = "telemetry_missing"
	ReadAfterExpiry        model.Cause = "read_after_expiry"
	UnknownRequestNotified model.Cause = "unknown_request_notified"
	LeaseExpired           model.Cause = "lease_expired"
	EmulatedDataPath       model.Cause = "emulated_data_path"
	LowThroughput          model.Cause = "low_throughput"
)

var loggedFailureCauses = []CauseEntry{
	{
		Cause:   RDMACompletionError,
		Meaning: "the network card reported that an RDMA operation failed",
		Harm:    "The transfer fails, and so may all later ones on that connection.",
		Confirm: "The finding quotes the transport's line, with the device and the card's reason.",
		Remedy: "For 'retry count exceeded', check that the peer is up, then the link, the RoCE GID index, the MTU and flow control between the two cards. " +
			"For a protection or access error, check GPUDirect RDMA on both nodes (nvidia_peermem, IOMMU, PCIe ACS), and whether the peer restarted.",
	},
	crashedCause,
	{
		Cause:   PeerDisconnected,
		Meaning: "the connection to the peer was lost",
		Harm:    "The transfers under way with that peer fail, and so may all later ones.",
		Confirm: "The log has NIXL_ERR_REMOTE_DISCONNECT, or with SGLang 'Lost connection with prefill instance'. With vLLM, a new engine_id in the peer's `kvscope_engine_info` shows a restart.",
		Remedy: "Find out whether the peer crashed or was replaced, or a link went down. If the errors go on once it is back, " +
			"restart this engine too: it can keep the dead connection for good.",
		Lines: []string{
			`NIXL_ERR_REMOTE_DISCONNECT|nixlRemoteDisconnectError|remote agent (?:'[^']*' )?was (?:disconnected|invalidated)`,
			`Local NIXL metadata for remote engine (?P<peer>\S+) was invalidated`,
		},
	},
	{
		Cause:   TelemetryMissing,
		Meaning: "NIXL keeps no telemetry, and vLLM takes a transfer without it for a failed one",
		Harm:    "Every transfer fails, although its bytes have moved.",
		Confirm: "The log has NIXL_ERR_NO_TELEMETRY.",
		Remedy:  "Unset NIXL_TELEMETRY_ENABLE, in the environment and in NIXL's config file, and restart.",
		Lines:   []string{`NIXL_ERR_NO_TELEMETRY`},
		Nature:  Certain,
	},
}

var loggedStrandingCauses = []CauseEntry{
	{
		Cause:   ReadAfterExpiry,
		Nature:  Certain,
		Meaning: "decode read blocks after they had been freed, so those answers may be wrong although they returned 200",
		Harm:    "Decode may have continued from another request's KV. The client got HTTP 200 and a wrong answer, which may draw on somebody else's prompt.",
		Confirm: "Prefill's log has 'Releasing expired KV blocks' and then 'Potentially invalid KV blocks' for the same request. The finding lists the ids.",
		Remedy: "Treat the answers to the named requests as suspect. Raise kv_lease_duration in kv_connector_extra_config (up to vLLM 0.20, " +
			"VLLM_NIXL_ABORT_REQUEST_TIMEOUT) above the longest wait between prefill and decode's read, and shorten that wait.",
	},
	{
		Cause:   UnknownRequestNotified,
		Meaning: "decode reports reads of requests that prefill does not know, so the real ones may not be freed",
		Harm:    "Each request's blocks stay until its lease ends, although decode has read them.",
		Confirm: "Prefill's log has 'Potentially invalid KV blocks' for ids that had not expired before.",
		Remedy: "A few are normal: a client hung up, or asked for several answers (n > 1; the ids then begin with 1_, 2_ and so on). " +
			"For more, check that the router passes remote_request_id on unchanged and sends each prefill result to one decode only, and that both run the same vLLM. " +
			"Some versions do this when prefill's tensor-parallel size is above decode's: make them equal, or upgrade. If the log starts late, look further back for an expiry of the same id.",
	},
	{
		Cause:   LeaseExpired,
		Meaning: "leases ran out before decode read the blocks",
		Harm:    "Prefill's work on those requests is lost, and a decode that still reads them may give a wrong answer.",
		Confirm: "Prefill's log says 'Releasing expired KV blocks', or over Mooncake 'without being sent', for a real share of its requests.",
		Remedy: "A few are normal: clients cancel. For more, look at decode's log for failed handshakes, check that the router forwards kv_transfer_params " +
			"and does not drop requests after prefill, and raise kv_lease_duration if requests wait that long for decode.",
	},
}

var loggedSlownessCauses = []CauseEntry{
	{
		Cause:   EmulatedDataPath,
		Nature:  Condition,
		Meaning: "UCX copies it in software instead of moving it straight between the GPUs",
		Harm:    "KV moves many times slower than the hardware allows, and the copies take CPU from the engine.",
		Confirm: "With UCX_PROTO_INFO=y, UCX's table says 'software emulation' from GPU to GPU. With probes, `kvscope_nixl_transport_samples_total` is mostly cuda_copy.",
		Remedy: "Give the container its RDMA devices, and let UCX_TLS include rc and cuda_ipc. On one node, the engines must see each other's GPUs and share the IPC and PID " +
			"namespaces; drop expandable_segments from PYTORCH_CUDA_ALLOC_CONF. On EFA use the LIBFABRIC backend. UCX_PROTO_INFO=y should then show zero-copy.",
	},
	{
		Cause:   LowThroughput,
		Meaning: "transfers of 64 MB or more move at under 1,000 MB/s, which is typical of TCP",
		Harm:    "Long prompts wait far longer for their KV than they would over RDMA or NVLink.",
		Confirm: "Read the throughput in the 'KV Transfer metrics' lines of vLLM's log.",
		Remedy: "Start decode with UCX_PROTO_INFO=y, and see which transport reads GPU memory. If it is tcp, give the container RDMA devices, or on one node allow cuda_ipc " +
			"or use the push connector. If it is RDMA, look for congestion and for a high number of descriptors.",
	},
}
