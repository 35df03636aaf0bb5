package detect

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// This file names the path from what the links carried. NVLink and RDMA carry
// other traffic too, so their counters can rule a path out, and never prove it alone.

const (
	// A link that carried less than this for a byte of KV is ruled out.
	mayCarry = 0.5
	// Up to this, its bytes follow the KV closely enough to be mostly KV.
	follows = 1.6
	// leastHits is the fewest samples of UCX's transports that say anything.
	leastHits = 20
	// sampleLasts bridges the pause between two of the probes' windows.
	sampleLasts = 2 * time.Minute
)

// sample is the transport that led in the probes' samples, and its share of them.
type sample struct {
	transport model.Transport
	share     float64
	at        time.Time
}

// shares is the bytes that each kind of link carried for a byte of KV.
type shares map[model.Path]float64

func (s shares) seen(path model.Path) bool {
	_, seen := s[path]
	return seen
}
func (s shares) ruledOut(path model.Path) bool { return s.seen(path) && s[path] < mayCarry }
func (s shares) possible(path model.Path) bool { return s[path] >= mayCarry }
func (s shares) follow(path model.Path) bool   { return s.possible(path) && s[path] <= follows }

// nvlinkMayCarry wants more than a busy NVLink, which tensor parallelism also makes.
func (s shares) nvlinkMayCarry(reachesPeer bool) bool {
	return s.follow(model.PathNVLink) || s.possible(model.PathNVLink) && reachesPeer
}

func (e *engine) routeOf(recent carriage, p *pool) model.Route {
	route := model.Route{Carried: shares{}}
	if recent.kv.seconds > 0 {
		route.Speed = recent.kv.bytes / recent.kv.seconds
	}
	var parts []string
	for _, path := range []model.Path{model.PathTCP, model.PathRDMA, model.PathNVLink, model.PathPCIe} {
		if bytes, seen := recent.bytes[path]; seen {
			route.Carried[path] = bytes / recent.kv.bytes
			parts = append(parts, fmt.Sprintf("%s %.2f", path, route.Carried[path]))
		}
	}
	// A bound helps to name the path, but is not what the link carried.
	known := shares(maps.Clone(route.Carried))
	for _, path := range []model.Path{model.PathNVLink, model.PathPCIe} {
		if bound, bounded := e.route.late.bound(path); bounded && !known.seen(path) {
			known[path] = bound
			parts = append(parts, fmt.Sprintf("%s at most %.2f", path, bound))
		}
	}
	route.Evidence = "No counter of its links can be read."
	if len(parts) > 0 {
		route.Evidence = "Bytes carried for each byte of KV: " + strings.Join(parts, ", ") + "."
	}

	var transport model.Transport
	// A fallback may have begun since an earlier window.
	if s := e.route.sampled; s.at.Equal(e.seen) || e.seen.Sub(s.at) < sampleLasts && !shares(route.Carried).follow(model.PathTCP) {
		transport = s.transport
		route.Evidence += fmt.Sprintf(" UCX used %s in %s of the samples.", transport, wording.Percent(s.share))
	}
	route.Path = e.pathOf(known, transport, p)
	route.LinkRate = e.linkRate(route.Path)
	return route
}

// leadingTransport favours the fast ones: they are hit once for a whole list that
// merged, and TCP for every notice, and many times for each 64 KiB of data.
func leadingTransport(hits map[model.Transport]float64) sample {
	var leader model.Transport
	fast := []model.Transport{model.TransportRDMA, model.TransportCUDAIPC, model.TransportSharedMemory}
	all := hits[model.TransportTCP]
	for _, transport := range fast {
		if all += hits[transport]; hits[transport] > hits[leader] {
			leader = transport
		}
	}
	switch {
	case all < leastHits:
		return sample{}
	case hits[leader] >= 0.1*all:
		return sample{transport: leader, share: hits[leader] / all}
	default:
		return sample{transport: model.TransportTCP, share: hits[model.TransportTCP] / all}
	}
}

func (e *engine) hasNVLink() bool {
	return slices.ContainsFunc(e.Links.GPUs, func(gpu model.GPU) bool { count, _ := gpu.WorkingNVLinks(); return count > 0 })
}

// knowsNVLinks is false where hasNVLink proves nothing: dcgm-exporter does not list a GPU's links.
func (e *engine) knowsNVLinks() bool {
	return slices.ContainsFunc(e.Links.GPUs, func(gpu model.GPU) bool { return gpu.Source != model.SourceDCGMExporter })
}

func (e *engine) pathOf(s shares, traced model.Transport, p *pool) model.Path {
	switch {
	case traced == model.TransportRDMA:
		return model.PathRDMA
	case traced == model.TransportSharedMemory:
		return model.PathSharedMemory
	case traced == model.TransportCUDAIPC && (s.possible(model.PathNVLink) || e.hasNVLink() && !s.ruledOut(model.PathNVLink)):
		return model.PathNVLink
	case traced == model.TransportCUDAIPC && (e.knowsNVLinks() || s.ruledOut(model.PathNVLink)):
		return model.PathPCIe
	case traced == model.TransportCUDAIPC:
		return model.PathUnknown
	case traced == model.TransportTCP && s.possible(model.PathTCP):
		return model.PathTCP
	}
	return e.pathByElimination(s, traced, e.company.peerOnNode || e.peersAreLocal(p))
}

// pathByElimination decides first whether the path is TCP, which is what raises a finding.
func (e *engine) pathByElimination(s shares, traced model.Transport, peerOnNode bool) model.Path {
	// What cannot be seen is not ruled out.
	nvlinkReaches := peerOnNode || e.multiNodeGPU() != "" && e.setup().MultiNodeNVLink
	unseen := e.hasUnseenRDMA(s) || nvlinkReaches && e.hasUnseenNVLink(s)
	noFastLink := !s.possible(model.PathRDMA) && !s.nvlinkMayCarry(nvlinkReaches) && !unseen
	// A remote cache moves about as many bytes over TCP as there are of KV.
	tcpFollows := s.follow(model.PathTCP) && !e.Settings.Has(model.ConnectorCache)
	fastFollows := s.follow(model.PathRDMA) || s.follow(model.PathNVLink)
	switch {
	case tcpFollows && (!s.follow(model.PathRDMA) || e.countsTCPAsRDMA(s)), s.possible(model.PathTCP) && noFastLink:
		return model.PathTCP
	case !s.seen(model.PathTCP) && traced == model.TransportTCP && noFastLink && s.seen(model.PathRDMA):
		// TCP in the samples may be only notices, but nothing else is left.
		return model.PathTCP
	case s.ruledOut(model.PathTCP) && noFastLink && peerOnNode:
		return e.pathWithinNode(s)
	case s.ruledOut(model.PathTCP), s.possible(model.PathTCP) && !s.follow(model.PathTCP) && fastFollows:
		return e.fastLink(s, nvlinkReaches)
	default:
		return model.PathUnknown
	}
}

// countsTCPAsRDMA reports whether the two counts are of the same bytes: an InfiniBand port counts IP over InfiniBand too.
func (e *engine) countsTCPAsRDMA(s shares) bool {
	const headers = 0.1
	onInfiniBand := slices.ContainsFunc(e.Links.Ports, func(port model.RDMAPort) bool { return port.IsFast() && port.Fabric == model.FabricInfiniBand })
	return onInfiniBand && math.Abs(s[model.PathRDMA]-s[model.PathTCP]) <= headers*s[model.PathTCP]
}

// fastLink is the only one that may carry the KV, or else the only one that follows it.
func (e *engine) fastLink(s shares, nvlinkReaches bool) model.Path {
	rdma, nvlink := s.possible(model.PathRDMA), s.nvlinkMayCarry(nvlinkReaches)
	if rdma && nvlink {
		rdma, nvlink = s.follow(model.PathRDMA), s.follow(model.PathNVLink)
	}
	switch {
	case rdma && !nvlink:
		return model.PathRDMA
	case nvlink && !rdma && !e.hasUnseenRDMA(s): // beside a card that cannot be seen, a busy NVLink proves nothing
		return model.PathNVLink
	default:
		return model.PathUnknown
	}
}

func (e *engine) pathWithinNode(s shares) model.Path {
	switch {
	case e.keepsCacheOnHost():
		return model.PathSharedMemory
	case s.possible(model.PathPCIe):
		return model.PathPCIe
	default:
		return model.PathUnknown
	}
}

func (e *engine) hasUnseenRDMA(s shares) bool {
	verbs := e.Host.Value.Verbs
	return !s.seen(model.PathRDMA) && (verbs == nil || *verbs > 0)
}

func (e *engine) hasUnseenNVLink(s shares) bool {
	return !s.seen(model.PathNVLink) && !e.keepsCacheOnHost() && (e.hasNVLink() || !e.knowsNVLinks() && (e.Host.Value.CUDA || len(e.Links.GPUs) > 0))
}

func (e *engine) keepsCacheOnHost() bool {
	device := model.DetailsOf(e.State.Value).BufferDevice
	return device == "cpu" || device == "" && e.setup().BufferDevice == "cpu"
}

// linkRate is what one rank could reach on the path.
func (e *engine) linkRate(path model.Path) (rate float64) {
	for _, gpu := range e.Links.GPUs {
		if _, links := gpu.WorkingNVLinks(); path == model.PathNVLink {
			rate = max(rate, links)
		} else if path == model.PathPCIe {
			rate = max(rate, laneRate(gpu.PCIeMax.Generation)*float64(gpu.PCIeLink.Width))
		}
	}
	for _, port := range e.Links.Ports {
		if path == model.PathRDMA && port.IsFast() {
			rate = max(rate, port.Rate)
		}
	}
	return rate
}

// laneRate is in bytes a second, for the generations that GPUs for serving have.
func laneRate(generation int) float64 {
	return map[int]float64{3: 0.985e9, 4: 1.969e9, 5: 3.938e9, 6: 7.563e9}[generation]
}
