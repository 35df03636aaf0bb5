package catalogue

import "github.com/kvscope/kvscope/internal/model"

const (
	mooncakeNeedsRDMA = "Give both engines the node's RDMA devices and an image with rdma-core, and restart them. " +
		"Mooncake logs 'Found N HCAs' as it starts, and takes TCP if that is 0 or MC_FORCE_TCP is set."
	mooncakeRouter = "The router must send both engines the same transfer_id in kv_transfer_params: prefill with do_remote_decode, " +
		"and decode with do_remote_prefill, remote_engine_id and remote_bootstrap_addr."
	mooncakeUnfetched = "Look for a finding on this pool's decode engines first. If there is none, check whether the router drops decode's request, " +
		"or its transfer_id. A shorter VLLM_MOONCAKE_ABORT_REQUEST_TIMEOUT frees the blocks sooner."
)

func overMooncake(kind model.Kind, cause model.Cause, remedy string) fittedRemedy {
	return fittedRemedy{Kind: kind, Cause: cause, When: model.UsesMooncake, Unless: model.UsesNIXL, Remedy: remedy}
}

var mooncakeRemedies = []fittedRemedy{
	// These hold under any engine.
	overMooncake(model.Misconfigured, MemoryRegistrationFailed, "Check that GPUDirect RDMA works on the node (nvidia_peermem is loaded, or the driver has DMA-BUF), "+
		"that `ulimit -l` is unlimited, and that PYTORCH_CUDA_ALLOC_CONF has no expandable_segments. Then restart the engine: it may run on, but no write can succeed."),
	overMooncake(model.Misconfigured, BackendInitFailed, "Read Mooncake's lines just before it, which say why it left out each card. "+
		"Check that `ibv_devinfo` in the container lists the cards that the engine is given, with an active port."),
	overMooncake(model.HandshakeFailed, RemoteMetadataRejected, "Check that the peer is still up, that both sides have a valid MC_GID_INDEX and the same MTU, "+
		"and that the two cards reach each other (`ib_write_bw`). On a network of separate rails, give both engines only cards that do."),
	overMooncake(model.TransportDegraded, TCPFallback, mooncakeNeedsRDMA),
	overMooncake(model.TransportDegraded, LowThroughput, mooncakeNeedsRDMA+" If it does use RDMA, look for congestion."),
	overMooncake(model.TransportDegraded, model.Undetermined, "Check the links between the two engines, and that Mooncake logged 'installTransport, type=rdma' as it started."),

	// These are for vLLM's MooncakeConnector. SGLang has its own, or never has the fault.
	overMooncake(model.Misconfigured, InvalidTransferParams, mooncakeRouter),
	overMooncake(model.HandshakeFailed, SideChannelListenerDied, "Restart this engine; nothing else brings the listener back. The log's line has the reason."),
	overMooncake(model.HandshakeFailed, SideChannelLoopback, "Give the router prefill's routable address, since decode dials what the router passes on. "+
		"If the two do share a network namespace, check that prefill is up, and that the router has its VLLM_MOONCAKE_BOOTSTRAP_PORT. Then restart decode: those requests never end."),
	overMooncake(model.HandshakeFailed, SideChannelTimeout, "Check that prefill is up, that the router has its VLLM_MOONCAKE_BOOTSTRAP_PORT, "+
		"and that firewalls and network policies allow that port. Then restart decode: the requests that wait never end."),
	overMooncake(model.HandshakeFailed, model.Undetermined, seeBothLogs),
	overMooncake(model.TransferFailed, TransferHung, "Look for a finding on prefill: cancelled or lost requests can block all its senders. "+
		"If it has none, check that it gets requests, that its workers still run, and that the link to it is up. Then restart decode, if its requests go on waiting."),
	overMooncake(model.TransferFailed, model.Undetermined, seeBothLogs),
	overMooncake(model.TransferStopped, ParamsNotIssued, mooncakeRouter),
	overMooncake(model.TransferStopped, ParamsNotForwarded, mooncakeRouter+" Roll back the last change to the router or its sidecar."),
	overMooncake(model.TransferStopped, model.Undetermined, "If this pool's prefill is idle, the router bypasses it. Otherwise look at what the router sends. "+mooncakeRouter),
	overMooncake(model.BlocksStranded, LeaseExpired, mooncakeUnfetched),
	overMooncake(model.BlocksStranded, NeverClaimed, mooncakeUnfetched),
	overMooncake(model.BlocksStranded, model.Undetermined, mooncakeUnfetched),
}

const seeBothLogs = "Give both engines' logs to `kvscope explain`. Check that prefill is up, that each reaches the other, and that both run the same image and model."

// otherConnectorRemedies stand in where the catalogue's name settings that only the NIXL connector has.
var otherConnectorRemedies = []fittedRemedy{
	{Kind: model.HandshakeFailed, Cause: SideChannelListenerDied, When: model.UsesOtherConnector,
		Remedy: "Restart this engine; nothing else brings the listener back. Then find what sent its handshake port a bad message, such as a scrape, probe or port scan."},
	{Kind: model.HandshakeFailed, Cause: model.Undetermined, When: model.UsesOtherConnector, Remedy: seeBothLogs},
	{Kind: model.TransferFailed, Cause: model.Undetermined, When: model.UsesOtherConnector, Remedy: seeBothLogs},
	{Kind: model.BlocksStranded, Cause: LeaseExpired, When: model.UsesOtherConnector,
		Remedy: "Look in decode's log for failed transfers, and check that the router does not drop requests after prefill."},
}
