package checks

import (
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// This file checks the settings that decide how KV travels: devices, limits and UCX's variables.

func (s site) opensRDMA() bool { return s.host.Verbs != nil && *s.host.Verbs > 0 }

// needsRDMA is false where all that shows of the deployment is on this node, or where the KV is seen to take a fast path.
// A side that makes no transfers has no path of its own: once it serves, its peer's path is what is judged.
func (s site) needsRDMA() bool {
	servesPeer := !s.makesTransfers() && s.Account.Life.Finished >= s.MinRequests()
	return (s.Kubernetes || !s.path.PeerOnNode) && !s.path.IsFast() && !servesPeer
}

func (s site) cacheOnGPU() bool {
	return s.host.CUDA && !s.Account.Transport.CacheOnHost
}

func (s site) cardNames() string {
	var names []string
	for _, card := range s.host.RDMA {
		names = append(names, card.Name)
	}
	return strings.Join(names, ", ")
}

func (s site) memlock() model.Verdict {
	// Reports show failures at the kernel's default, and any KV cache is above the other.
	const kernelDefault, enough = 8 << 20, 1 << 30
	limit := s.host.LockLimit
	if limit == nil || *limit >= enough || *limit >= kernelDefault && !s.opensRDMA() && len(s.host.RDMA) == 0 {
		return model.Verdict{}
	}
	kib := wording.Number(float64(*limit >> 10))
	switch {
	case !s.opensRDMA() || !s.transports().allowRDMA():
		return mistake(catalogue.MemlockTooLow, model.Info, "It may lock only %s KiB, which will matter once it uses RDMA.", kib)
	case s.hasMovedKV():
		return mistake(catalogue.MemlockTooLow, model.Info, "It may lock only %s KiB, though KV has moved all the same.", kib)
	case s.Account.Role == model.RolePrefill && s.Account.Life.Finished >= s.MinRequests():
		// A prefill that is read from makes no transfer of its own.
		return mistake(catalogue.MemlockTooLow, model.Info, "It may lock only %s KiB, though it serves all the same.", kib)
	default:
		return mistake(catalogue.MemlockTooLow, model.Warning, "It has RDMA devices, but may lock only %s KiB.", kib)
	}
}

func (s site) rdmaNotInContainer() model.Verdict {
	if len(s.host.RDMA) == 0 || s.host.Verbs == nil || s.opensRDMA() || s.path.Likely() == model.PathRDMA {
		return model.Verdict{}
	}
	return mistake(catalogue.RDMANotInContainer, detector.WarnIf(s.needsRDMA()),
		"The node has active RDMA cards (%s), but the engine's /dev/infiniband has no device that it may open.", s.cardNames())
}

func (s site) expandableSegments() model.Verdict {
	if !s.ExpandableSegments {
		return model.Verdict{}
	}
	return mistake(catalogue.ExpandableSegments, detector.WarnIf(s.cacheOnGPU()), "PYTORCH_CUDA_ALLOC_CONF has expandable_segments:True, and the cumem allocator is off.")
}

func (s site) efaWithUCX() model.Verdict {
	if !s.AllArguments || s.Libfabric || !s.UCX || !slices.ContainsFunc(s.host.RDMA, func(card model.RDMACard) bool { return card.EFA }) {
		return model.Verdict{}
	}
	return mistake(catalogue.EFAWithUCX, model.Info, "The node's cards (%s) are EFA, and NIXL's backend is UCX.", s.cardNames())
}

func (s site) noControlChannel() model.Verdict {
	if s.transports().allowControl() {
		return model.Verdict{}
	}
	return mistake(catalogue.UCXNoControlChannel, model.Warning, "UCX_TLS is %s.", s.UCXTransports)
}

func (s site) excludesCUDA() model.Verdict {
	if !s.cacheOnGPU() || s.transports().allow("cuda", "cuda_copy") {
		return model.Verdict{}
	}
	return mistake(catalogue.UCXNoCUDA, model.Warning, "UCX_TLS is %s, which leaves out cuda_copy.", s.UCXTransports)
}

func (s site) excludesCUDAIPC() model.Verdict {
	if tls := s.transports(); !s.cacheOnGPU() || tls.allow("cuda", "cuda_ipc") || !tls.allow("cuda", "cuda_copy") {
		return model.Verdict{}
	}
	// RDMA between two GPUs of one node is slower than NVLink, but not by orders of magnitude.
	return mistake(catalogue.UCXExcludesCUDAIPC, detector.WarnIf(s.path.PeerOnNode && (!s.opensRDMA() || !s.transports().allowRDMA())), "UCX_TLS is %s, which leaves out cuda_ipc.", s.UCXTransports)
}

func (s site) excludesRDMA() model.Verdict {
	devices := s.devices()
	// UCX names an RDMA device with its port, and an interface without. A pattern may match either.
	onlyInterfaces := devices.restricts() && !devices.negated && !strings.ContainsAny(s.UCXDevices, ":*?")
	switch {
	case len(s.host.RDMA) == 0 && !s.opensRDMA():
		return model.Verdict{}
	case !s.transports().allowRDMA():
		return mistake(catalogue.UCXExcludesRDMA, detector.WarnIf(s.needsRDMA()), "The node has RDMA, but UCX_TLS is %s.", s.UCXTransports)
	case onlyInterfaces:
		return mistake(catalogue.UCXExcludesRDMA, detector.WarnIf(s.needsRDMA()), "The node has RDMA, but UCX_NET_DEVICES is %s, which names no RDMA port.", s.UCXDevices)
	default:
		return model.Verdict{}
	}
}

func (s site) deviceUnavailable() model.Verdict {
	devices := s.devices()
	if !devices.restricts() || devices.negated || len(s.host.Devices) == 0 {
		return model.Verdict{}
	}
	absent := slices.DeleteFunc(slices.Clone(devices.names), s.mayHaveDevice)
	if len(absent) == 0 {
		return model.Verdict{}
	}
	// Manifests often list all of a node's cards, of which a pod gets some.
	return mistake(catalogue.UCXDeviceUnavailable, detector.WarnIf(len(absent) == len(devices.names)),
		"UCX_NET_DEVICES names %s, which the engine does not have. It has %s.", strings.Join(absent, ", "), strings.Join(s.host.Devices, ", "))
}

// mayHaveDevice judges a pattern by what stands before its first wildcard.
func (s site) mayHaveDevice(name string) bool {
	if wildcard := strings.IndexAny(name, "*?["); wildcard >= 0 {
		return slices.ContainsFunc(s.host.Devices, func(device string) bool { return strings.HasPrefix(device, name[:wildcard]) })
	}
	return slices.Contains(s.host.Devices, name)
}

func (s site) ncclOnly() model.Verdict {
	if s.NCCLVariable == "" || !s.UCX || !s.AllVariables || s.UCXDevices != "" {
		return model.Verdict{}
	}
	return mistake(catalogue.NCCLSettingsIgnored, model.Info, "%s is set, and UCX_NET_DEVICES is not.", s.NCCLVariable)
}
