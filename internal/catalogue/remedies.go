package catalogue

import (
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// fittedRemedy replaces the catalogue's remedy for a cause under some circumstances. That is written for vLLM over NIXL and UCX.
type fittedRemedy struct {
	Kind  model.Kind
	Cause model.Cause
	// One of When must hold, and none of Unless.
	When, Unless model.Circumstances
	Remedy       string
}

func (f fittedRemedy) isFor(kind model.Kind, cause model.Cause) bool {
	// A partial loss has the causes of a stop.
	return f.Cause == cause && (f.Kind == kind || f.Kind == model.TransferStopped && kind == model.TransferPartial)
}

const (
	checkEFA     = "check that `fi_info -p efa` in the container lists the node's cards, and that the pod requests its EFA devices"
	fabricMemory = "The KV cache is not in fabric memory, which NVLink between nodes needs. Start both engines with --enable-cumem-allocator and " +
		"UCX_CUDA_IPC_ENABLE_MNNVL=y, and check that their pods share an IMEX channel (in Kubernetes, a ComputeDomain). Peers outside the NVLink domain need RDMA."
)

// fittedRemedies are tried in order.
var fittedRemedies = slices.Concat(transportErrorRemedies, sglangRemedies, mooncakeRemedies, otherConnectorRemedies, nixlRemedies)

var transportErrorRemedies = []fittedRemedy{
	{Kind: model.TransferFailed, Cause: model.Undetermined, When: model.HasTransportError,
		Remedy: "Start from the transport's own error, which the evidence quotes: the engine only passes on that something failed. Look in the peer's log at the same time, " +
			"and check that both sides have the same version and settings of the transport."},
}

var nixlRemedies = []fittedRemedy{
	{Kind: model.Misconfigured, Cause: MemoryRegistrationFailed, When: model.UsesLibfabric, Unless: model.UsesUCX,
		Remedy: "libfabric could not register GPU memory. Check that the node's EFA and GPU drivers support GPUDirect RDMA (DMA-BUF or efa_nv_peermem), that `ulimit -l` is unlimited, " +
			"and that the image's libfabric is built with CUDA and is recent enough for this GPU. If it began with a new image, roll that back."},
	{Kind: model.Misconfigured, Cause: BackendInitFailed, When: model.UsesLibfabric, Unless: model.UsesUCX,
		Remedy: "Read libfabric's errors just before it (FI_LOG_LEVEL=warn prints them), and " + checkEFA + "."},
	{Kind: model.HandshakeFailed, Cause: RemoteMetadataRejected, When: model.UsesLibfabric, Unless: model.UsesUCX,
		Remedy: "The handshake works; the data path does not. Check that the peer is still up, that both use the LIBFABRIC backend and the same NIXL version, " +
			"and that they are in one availability zone, in a security group that allows all traffic within itself."},
	{Kind: model.TransportDegraded, Cause: EmulatedDataPath, When: model.LacksFabricMemory, Unless: model.RunsSGLang, Remedy: fabricMemory},
	{Kind: model.TransportDegraded, Cause: EmulatedDataPath, When: model.StagesOnHost,
		Remedy: "RDMA works, but not GPUDirect RDMA, so every byte is copied through host memory. On both nodes, load nvidia_peermem or use a driver and kernel with DMA-BUF, " +
			"and keep UCX_NET_DEVICES to the cards beside the GPUs. UCX_PROTO_INFO=y should then show zero-copy."},
	{Kind: model.TransportDegraded, Cause: TCPFallback, When: model.UsesLibfabric, Unless: model.UsesUCX,
		Remedy: "libfabric has chosen a provider that uses TCP. On both sides, " + checkEFA + ". FI_LOG_LEVEL=info prints its choice."},
	{Kind: model.TransportDegraded, Cause: TCPFallback, When: model.LacksFabricMemory, Unless: model.RunsSGLang, Remedy: fabricMemory},
	{Kind: model.TransportDegraded, Cause: LowThroughput, When: model.UsesLibfabric, Unless: model.UsesUCX,
		Remedy: "On both sides, " + checkEFA + ". FI_LOG_LEVEL=info prints the provider that libfabric chose. If it is efa, look for congestion and for a high number of descriptors."},
	{Kind: model.TransportDegraded, Cause: LowThroughput, When: model.LacksFabricMemory, Unless: model.RunsSGLang, Remedy: fabricMemory},
	{Kind: model.TransportDegraded, Cause: model.Undetermined, When: model.UsesLibfabric, Unless: model.UsesUCX,
		Remedy: "Start decode with FI_LOG_LEVEL=info to see which provider carries the KV, and check the links between the two engines."},
}

// RemedyUnder returns the remedy that fits the circumstances best.
func RemedyUnder(c model.Circumstances, kind model.Kind, cause model.Cause) string {
	for _, fitted := range fittedRemedies {
		if fitted.isFor(kind, cause) && c&fitted.When != 0 && c&fitted.Unless == 0 {
			return fitted.Remedy
		}
	}
	return Of(kind).Cause(cause).Remedy
}

// SharedRemedy is for dashboards and runbooks, whose reader may run any engine. It says whose each remedy is.
func SharedRemedy(kind model.Kind, cause model.Cause) string {
	return joinRemedies(RemedyUnder(0, kind, cause), RemedyUnder(model.RunsSGLang, kind, cause), RemedyUnder(model.UsesMooncake, kind, cause))
}

// FirstStep cuts a remedy short.
func FirstStep(remedy string) string {
	// A shorter sentence only says where to look.
	const leastBytes = 50
	from := min(leastBytes, len(remedy))
	if end := strings.Index(remedy[from:], ". "); end >= 0 {
		return remedy[:from+end+1]
	}
	return remedy
}

func joinRemedies(usual, sglang, mooncake string) string {
	switch {
	case sglang == usual && mooncake == usual:
		return usual
	case sglang == usual:
		return "Over NIXL: " + usual + " Over Mooncake: " + mooncake
	case mooncake == usual:
		return "With vLLM: " + usual + " With SGLang: " + sglang
	case mooncake == sglang:
		return "With vLLM over NIXL: " + usual + " Otherwise: " + sglang
	default:
		return "With vLLM over NIXL: " + usual + " With vLLM over Mooncake: " + mooncake + " With SGLang: " + sglang
	}
}
