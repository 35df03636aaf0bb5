package catalogue

import "github.com/kvscope/kvscope/internal/model"

// Causes of HandshakeFailed.
const (
	SideChannelListenerDied model.Cause = "side_channel_listener_died"
	CompatHashMismatch      model.Cause = "compat_hash_mismatch"
	EngineIDMismatch        model.Cause = "engine_id_mismatch"
	TopologyMismatch        model.Cause = "topology_mismatch"
	RemoteMetadataRejected  model.Cause = "remote_metadata_rejected"
	WireFormatMismatch      model.Cause = "wire_format_mismatch"
	SideChannelLoopback     model.Cause = "side_channel_loopback"
	SideChannelTimeout      model.Cause = "side_channel_timeout"
)

var handshakeCauses = []CauseEntry{
	{
		Cause:   SideChannelListenerDied,
		Nature:  Condition,
		Meaning: "this engine has stopped listening for its peers' handshakes, though /health stays 200",
		Harm:    "With vLLM over NIXL, peers that have shaken hands keep working, and the next rollout or scale-up turns it into an outage. With SGLang, every request stalls at once.",
		Confirm: "The log has 'Exception in thread', for vLLM's nixl_handshake_listener or SGLang's bootstrap_thread. With vLLM, `kvscope_side_channel_listening` is 0.",
		Remedy: "Restart this engine; nothing else brings the listener back. Then find what sent it a bad message: a scrape, probe or port scan " +
			"aimed at VLLM_NIXL_SIDE_CHANNEL_PORT, or a peer with another vLLM version or parallel layout.",
	},
	{
		Cause:   CompatHashMismatch,
		Nature:  Certain,
		Meaning: "the two engines differ in a setting that must be equal",
		Harm:    "Every request between these two engines fails its transfer.",
		Confirm: "Decode's log says 'compatibility hash mismatch'. `kvscope_compat_info` of the two shows which setting differs.",
		Remedy: "Run both with the same vLLM version, model name or path (spelled the same), dtype, KV cache dtype, attention backend, hybrid cache manager, " +
			"speculative settings and push or pull connector. During an upgrade, keep the router from pairing old with new. Turning the check off risks wrong answers.",
		Lines: []string{`NIXL compatibility hash mismatch(?:\. Local: (?P<local>[0-9a-f]+)\b, Remote: (?P<remote>[0-9a-f]+)\b)?`},
	},
	{
		Cause:   EngineIDMismatch,
		Meaning: "another engine answered at the peer's address",
		Harm:    "Requests for the intended peer fail their transfer.",
		Confirm: "Decode's traceback has the expected and the received engine id. Look both up in `kvscope_engine_info`.",
		Remedy: "Set VLLM_NIXL_SIDE_CHANNEL_HOST on prefill to its own routable address: with the default, localhost, decode dials itself. " +
			"Give engines on one node different ports, and all nodes of one engine the same engine_id. Just after a restart of prefill, a few of these are expected.",
		Lines: []string{`Remote NIXL agent engine ID mismatch(?:\. Expected (?P<peer>[^\s,]+),(?: ?received (?P<other>[\w-]+))?)?`},
	},
	{
		Cause:   TopologyMismatch,
		Nature:  Certain,
		Meaning: "the two engines' block or page sizes, parallel sizes or KV caches do not fit together",
		Harm:    "Every request between these two engines fails its transfer.",
		Confirm: "Compare block_size, tensor_parallel_size and layout in `kvscope_compat_info`. vLLM's hash does not cover them. SGLang's decode dies with 'Page size mismatch' or 'KV cache dtype mismatch'.",
		Remedy: "Give both the same --block-size and KV cache layout, and tensor-parallel sizes of which one divides the other. " +
			"For a hybrid model use the same tensor-parallel size, since the real block size depends on it.",
		Lines: []string{
			`(?:(?:Local|Remote) (?:block|tensor parallel) size \d+ )?is not divisible by (?:remote|local) (?:block|tensor parallel) size(?: \d+)?`,
			`TP size must be divisible by (?:remote|local)`,
			`Heterogeneous TP (?:expects same|head-dimension splitting)|Heterogeneous block sizes are not supported`,
			`KV cache sizes must match between P and D|Remote P worker (?:KV layer cache must be|with different)|SPLIT region \d`,
			`Number of KV layers must match|block lengths must match between P and D|HMA does not support (?:different|block size)`,
			`Different local/remote block sizes are not supported|Decode TP cannot be smaller than`,
			`Prefix caching with heterogeneous physical_blocks|heterogeneous attn post process is not supported`,
			`All remote layers must have the same block size|(?:DOES NOT|does not) support heterogeneous TP|Heterogeneous TP is not supported`,
			`nP > nD is not supported|Only nP < nD supported|Head-sharded attention reads with P_TP|3-read transfer with block_size_ratio`,
		},
	},
	{
		Cause:   RemoteMetadataRejected,
		Meaning: "the peer answered, but the transport could not connect to it",
		Harm:    "Every request between these two engines fails its transfer.",
		Confirm: "Decode's traceback ends in a NIXL error, often with a UCX error just before it. Mooncake logs 'Failed to modify QP to RTR' on prefill.",
		Remedy: "The handshake works; the data path does not. Check that the peer is still up, that UCX_TLS and UCX_NET_DEVICES leave both sides a common transport, " +
			"that no firewall or network policy blocks UCX's own ports, and that both have the same NIXL version.",
		Lines: []string{`loadRemoteMD(?:: | failed)|error loading connection info for backend`},
	},
	{
		Cause:   WireFormatMismatch,
		Nature:  Certain,
		Meaning: "the peer's reply cannot be decoded",
		Harm:    "Every request between these two engines fails its transfer.",
		Confirm: "Decode's traceback ends in a decoding error. Compare the versions in `kvscope_engine_info`.",
		Remedy:  "Run the same vLLM version on both, and check that remote_port is the peer's side channel and not another service.",
		Lines:   []string{`Failed to decode Nixl(?:HandshakePayload|AgentMetadata)`},
	},
	{
		Cause:   SideChannelLoopback,
		Meaning: "the peer's address for handshakes is a loopback one, and nothing answers there",
		Harm:    "Every request for that peer waits for a timeout, and then fails its transfer.",
		Confirm: "The failure in decode's log names the peer as localhost or 127.0.0.1.",
		Remedy: "Set VLLM_NIXL_SIDE_CHANNEL_HOST on the peer to an address that this engine can reach (in Kubernetes, status.podIP), and restart the peer. " +
			"If the two do share a network namespace, check the port, and that the peer's listener is alive.",
	},
	{
		Cause:   SideChannelTimeout,
		Meaning: "the peer's port for handshakes does not answer",
		Harm:    "Every request for that peer waits for a timeout, and then fails its transfer.",
		Confirm: "With vLLM over NIXL, decode's log has 'zmq.error.Again', and `kvscope_side_channel_listening` on the peer tells a dead listener from a blocked path. Otherwise the log names the bootstrap server.",
		Remedy: "On the peer, check with `ss -ltn`, never with curl, that the port is listening; if not, restart the peer. Otherwise check that its VLLM_NIXL_SIDE_CHANNEL_HOST " +
			"can be routed from here, and that firewalls and network policies allow the port. One HTTP request kills the listener.",
	},
	{
		Cause: model.Undetermined,
		Remedy: "The reason is on the last line of the traceback after 'handshake_setup_failed' or 'Handshake with', from the same pid. " +
			"Give the whole log to `kvscope explain`, and check that both engines run the same image and flags.",
	},
}
