package catalogue

import "github.com/kvscope/kvscope/internal/model"

// sglangRemedies replace those that name vLLM's settings or lines. What depends only on the transport is not among them.
var sglangRemedies = []fittedRemedy{
	{Kind: model.Misconfigured, Cause: SideChannelPortInUse, When: model.RunsSGLang,
		Remedy: "Give each prefill on the node its own --disaggregation-bootstrap-port, tell the router of it, and restart this one. `ss -ltnp` shows who has the port."},
	{Kind: model.Misconfigured, Cause: InvalidTransferParams, When: model.RunsSGLang,
		Remedy: "Send requests through the router, and run that with --pd-disaggregation: it adds bootstrap_host, bootstrap_port and bootstrap_room. An engine cannot be called directly."},
	{Kind: model.Misconfigured, Cause: TopologyDiffers, When: model.RunsSGLang, Remedy: sameCache + " If these engines are not meant to pair, give them different pools."},

	{Kind: model.HandshakeFailed, Cause: SideChannelListenerDied, When: model.RunsSGLang,
		Remedy: "Restart this engine; nothing else brings the listener back. Then read the exception. A peer with another SGLang version or parallel layout " +
			"can cause it, and so can one scrape, probe or port scan of a scheduler's port."},
	{Kind: model.HandshakeFailed, Cause: TopologyMismatch, When: model.RunsSGLang,
		Remedy: sameCache + " For a hybrid model, give both the same tensor-parallel size too. Then restart decode."},
	{Kind: model.HandshakeFailed, Cause: SideChannelLoopback, When: model.RunsSGLang,
		Remedy: "Give the router prefill's routable address, since decode dials what the router passes on, and start prefill with --host 0.0.0.0. " +
			"If the two do share a network namespace, check that prefill is up, and that the router has its --disaggregation-bootstrap-port."},
	{Kind: model.HandshakeFailed, Cause: SideChannelTimeout, When: model.RunsSGLang,
		Remedy: "Check that prefill is up with --host 0.0.0.0, that the router has its --disaggregation-bootstrap-port, and that network policies allow that port. " +
			"From decode, `curl ADDRESS/health` on that port must answer. Never test a scheduler's own ports."},
	{Kind: model.HandshakeFailed, Cause: model.Undetermined, When: model.RunsSGLang,
		Remedy: "The reason follows 'with exception' on the log's line for each request. Give both engines' logs to `kvscope explain`, and check that they run the same image."},

	{Kind: model.TransferFailed, Cause: PeerDisconnected, When: model.RunsSGLang,
		Remedy: "Find out whether the peer crashed or was replaced, or a link went down, and take it out of the router's pool until it is back."},
	{Kind: model.TransferFailed, Cause: TransferHung, When: model.RunsSGLang,
		Remedy: "Look at the other side first: a prefill that is overloaded, or a decode whose cache is full, keeps this one waiting. If both wait, search prefill's log for " +
			"'Exception in thread', and check that each reaches the other's SGLANG_HOST_IP on any port. If only one waits, the router does not send the other its requests."},
	{Kind: model.TransferFailed, Cause: KVCorrupt, When: model.RunsSGLang,
		Remedy: "Take the pair out of service. Check that both engines have the same weights and attention backend, and that neither has the fake transfer backend."},
	{Kind: model.TransferFailed, Cause: model.Undetermined, When: model.RunsSGLang,
		Remedy: "If every request between two engines fails at once, prefill has banned that decode: restart the decode. " +
			"Give both engines' logs to `kvscope explain`, and trust prefill's: decode's blames prefill for anything."},
}

const sameCache = "Give prefill and decode the same --page-size and --kv-cache-dtype. An attention backend may set the page size too."
