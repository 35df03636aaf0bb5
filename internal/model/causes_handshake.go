package model

// Causes of HandshakeFailed.
const (
	SideChannelListenerDied Cause = "side_channel_listener_died"
	CompatHashMismatch      Cause = "compat_hash_mismatch"
	EngineIDMismatch        Cause = "engine_id_mismatch"
	TopologyMismatch        Cause = "topology_mismatch"
	RemoteMetadataRejected  Cause = "remote_metadata_rejected"
	WireFormatMismatch      Cause = "wire_format_mismatch"
	SideChannelLoopback     Cause = "side_channel_loopback"
	SideChannelTimeout      Cause = "side_channel_timeout"
)

var handshakeCauses = []CauseEntry{
	{
		Cause:   SideChannelListenerDied,
		Meaning: "this engine's side channel has stopped listening, so no new peer can reach it, though /health stays 200",
		Remedy: "Restart this engine; nothing else brings the listener back. Then find what sent it a bad message: a scrape, probe or port scan " +
			"aimed at VLLM_NIXL_SIDE_CHANNEL_PORT, or a peer with another vLLM version or parallel layout.",
	},
	{
		Cause:   CompatHashMismatch,
		Meaning: "the two engines differ in a setting that must be equal",
		Remedy: "Run both with the same vLLM version, model name or path (spelled the same), dtype, KV cache dtype, attention backend, hybrid cache manager, " +
			"speculative settings and push or pull connector. During an upgrade, keep the router from pairing old with new. Turning the check off risks wrong answers.",
	},
	{
		Cause:   EngineIDMismatch,
		Meaning: "another engine answered at the peer's address",
		Remedy: "Set VLLM_NIXL_SIDE_CHANNEL_HOST on prefill to its own routable address: with the default, localhost, decode dials itself. " +
			"Give engines on one node different ports, and all nodes of one engine the same engine_id. Just after a restart of prefill, a few of these are expected.",
	},
	{
		Cause:   TopologyMismatch,
		Meaning: "the two engines' block sizes, tensor-parallel sizes or cache layouts do not fit together",
		Remedy: "Give both the same --block-size and KV cache layout, and tensor-parallel sizes of which one divides the other. " +
			"For a hybrid model use the same tensor-parallel size, since the real block size depends on it.",
	},
	{
		Cause:   RemoteMetadataRejected,
		Meaning: "the peer answered, but NIXL could not connect to it",
		Remedy: "The side channel works; the data path does not. Check that the peer is still up, that UCX_TLS and UCX_NET_DEVICES leave both sides a common transport, " +
			"that no firewall or network policy blocks UCX's own ports, and that both have the same NIXL version.",
	},
	{
		Cause:   WireFormatMismatch,
		Meaning: "the peer's reply cannot be decoded",
		Remedy:  "Run the same vLLM version on both, and check that remote_port is the peer's side channel and not another service.",
	},
	{
		Cause:   SideChannelLoopback,
		Meaning: "the peer gave a loopback address for its side channel, and nothing answers there",
		Remedy: "Set VLLM_NIXL_SIDE_CHANNEL_HOST on the peer to an address that this engine can reach (in Kubernetes, status.podIP), and restart the peer. " +
			"If the two do share a network namespace, check the port, and that the peer's listener is alive.",
	},
	{
		Cause:   SideChannelTimeout,
		Meaning: "the peer's side channel does not answer",
		Remedy: "On the peer, check with `ss -ltn` that the port is listening; if not, restart the peer. Otherwise check that its VLLM_NIXL_SIDE_CHANNEL_HOST " +
			"can be routed from here, and that firewalls and network policies allow the port. Do not test it with curl: one HTTP request kills the listener.",
	},
	{
		Cause: Undetermined,
		Remedy: "The reason is on the last line of the traceback after 'handshake_setup_failed' or 'Handshake with', from the same pid. " +
			"Give the whole log to `kvscope explain`, and check that both engines run the same image and flags.",
	},
}
