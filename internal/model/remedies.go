package model

// Circumstances are what an engine's log or settings show that changes a remedy.
type Circumstances uint8

// Circumstances.
const (
	// UsesUCX and UsesLibfabric name NIXL's backends.
	UsesUCX Circumstances = 1 << iota
	UsesLibfabric
	// LacksFabricMemory is set where the GPUs have NVLink between nodes, and the KV cache is in memory that cannot use it.
	LacksFabricMemory
	// StagesOnHost is set where GPU memory is copied through host memory to an RDMA card.
	StagesOnHost
	// HasTransportError is set where the finding quotes an error of the transport itself.
	HasTransportError
)

// Has reports whether all of the others hold.
func (c Circumstances) Has(others Circumstances) bool { return c&others == others }

// fittedRemedy replaces the catalogue's remedy for a cause under some circumstances.
type fittedRemedy struct {
	Kind  Kind
	Cause Cause
	// When must hold, and Unless must not.
	When, Unless Circumstances
	Remedy       string
}

const (
	checkEFA     = "check that `fi_info -p efa` in the container lists the node's cards, and that the pod requests its EFA devices"
	fabricMemory = "The KV cache is not in fabric memory, which NVLink between nodes needs. Start both engines with --enable-cumem-allocator and " +
		"UCX_CUDA_IPC_ENABLE_MNNVL=y, and check that their pods share an IMEX channel (in Kubernetes, a ComputeDomain). Peers outside the NVLink domain need RDMA."
)

// fittedRemedies are tried in order.
var fittedRemedies = []fittedRemedy{
	{Kind: Misconfigured, Cause: MemoryRegistrationFailed, When: UsesLibfabric, Unless: UsesUCX,
		Remedy: "libfabric could not register GPU memory. Check that the node's EFA and GPU drivers support GPUDirect RDMA (DMA-BUF or efa_nv_peermem), that `ulimit -l` is unlimited, " +
			"and that the image's libfabric is built with CUDA and is recent enough for this GPU. If it began with a new image, roll that back."},
	{Kind: Misconfigured, Cause: BackendInitFailed, When: UsesLibfabric, Unless: UsesUCX,
		Remedy: "Read libfabric's errors just before it (FI_LOG_LEVEL=warn prints them), and " + checkEFA + "."},
	{Kind: HandshakeFailed, Cause: RemoteMetadataRejected, When: UsesLibfabric, Unless: UsesUCX,
		Remedy: "The side channel works; the data path does not. Check that the peer is still up, that both use the LIBFABRIC backend and the same NIXL version, " +
			"and that they are in one availability zone, in a security group that allows all traffic within itself."},
	{Kind: TransferFailed, Cause: Undetermined, When: HasTransportError,
		Remedy: "Start from the transport's own error, which the evidence quotes: vLLM only passes on that something failed. Look in the peer's log at the same time, " +
			"and check that both sides have the same NIXL version and transport settings."},
	{Kind: TransportDegraded, Cause: EmulatedDataPath, When: LacksFabricMemory, Remedy: fabricMemory},
	{Kind: TransportDegraded, Cause: EmulatedDataPath, When: StagesOnHost,
		Remedy: "RDMA works, but not GPUDirect RDMA, so every byte is copied through host memory. On both nodes, load nvidia_peermem or use a driver and kernel with DMA-BUF, " +
			"and keep UCX_NET_DEVICES to the cards beside the GPUs. UCX_PROTO_INFO=y should then show zero-copy."},
	{Kind: TransportDegraded, Cause: TCPFallback, When: UsesLibfabric, Unless: UsesUCX,
		Remedy: "libfabric has chosen a provider that uses TCP. On both sides, " + checkEFA + ". FI_LOG_LEVEL=info prints its choice."},
	{Kind: TransportDegraded, Cause: TCPFallback, When: LacksFabricMemory, Remedy: fabricMemory},
	{Kind: TransportDegraded, Cause: LowThroughput, When: UsesLibfabric, Unless: UsesUCX,
		Remedy: "On both sides, " + checkEFA + ". FI_LOG_LEVEL=info prints the provider that libfabric chose. If it is efa, look for congestion and for a high number of descriptors."},
	{Kind: TransportDegraded, Cause: LowThroughput, When: LacksFabricMemory, Remedy: fabricMemory},
	{Kind: TransportDegraded, Cause: Undetermined, When: UsesLibfabric, Unless: UsesUCX,
		Remedy: "Start decode with FI_LOG_LEVEL=info to see which provider carries the KV, and check the links between the two engines."},
}

// RemedyUnder returns the remedy that fits the circumstances better than the catalogue's, or nothing.
func RemedyUnder(c Circumstances, kind Kind, cause Cause) string {
	for _, fitted := range fittedRemedies {
		if fitted.Kind == kind && fitted.Cause == cause && c.Has(fitted.When) && c&fitted.Unless == 0 {
			return fitted.Remedy
		}
	}
	return ""
}
