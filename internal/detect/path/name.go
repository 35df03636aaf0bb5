package path

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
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
	// leastHits is the fewest samples of the transports that say anything.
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

// ratios are the bytes that each kind of link carried for a byte of KV.
type ratios map[model.Path]float64

func (s ratios) seen(path model.Path) bool {
	_, seen := s[path]
	return seen
}
func (s ratios) ruledOut(path model.Path) bool { return s.seen(path) && s[path] < mayCarry }
func (s ratios) possible(path model.Path) bool { return s[path] >= mayCarry }
func (s ratios) follow(path model.Path) bool   { return s.possible(path) && s[path] <= follows }

// nvlinkMayCarry wants more than a busy NVLink, which tensor parallelism also makes.
func (s ratios) nvlinkMayCarry(reachesPeer bool) bool {
	return s.follow(model.PathNVLink) || s.possible(model.PathNVLink) && reachesPeer
}

func (d *Detector) route(e *detector.Engine) model.Route {
	recent := d.recent
	route := model.Route{Carried: ratios{}}
	if recent.kv.Seconds > 0 {
		route.Speed = recent.kv.Bytes / recent.kv.Seconds
	}
	var parts []string
	for _, path := range []model.Path{model.PathTCP, model.PathRDMA, model.PathNVLink, model.PathPCIe} {
		if bytes, seen := recent.bytes[path]; seen {
			route.Carried[path] = bytes / recent.kv.Bytes
			parts = append(parts, fmt.Sprintf("%s %.2f", path, route.Carried[path]))
		}
	}
	// A bound helps to name the path, but is not what the link carried.
	known := ratios(maps.Clone(route.Carried))
	for _, path := range []model.Path{model.PathNVLink, model.PathPCIe} {
		if bound, bounded := d.exporter.bound(path); bounded && !known.seen(path) {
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
	if s := d.sampled; s.at.Equal(e.Now) || e.Now.Sub(s.at) < sampleLasts && !ratios(route.Carried).follow(model.PathTCP) {
		transport = s.transport
		route.Evidence += fmt.Sprintf(" The transport library used %s in %s of the samples.", transport, wording.Percent(s.share))
	}
	route.Path = pathOf(e, known, transport, d.PeerOnNode || d.allPeersOnNode(e))
	route.LinkRate = linkRate(e, route.Path)
	return route
}

// leadingTransport names the transport that carries the KV. A fast one is called once for a whole list of merged
// segments, and TCP for every notice and many times for each 64 KiB. So a small share is enough for a fast one to lead.
func leadingTransport(hits map[model.Transport]float64) sample {
	const fastShare = 0.1
	var leader model.Transport
	fast := []model.Transport{model.TransportRDMA, model.TransportCUDAIPC, model.TransportSharedMemory}
	all := hits[model.TransportTCP]
	for _, transport := range fast {
		all += hits[transport]
		if hits[transport] > hits[leader] {
			leader = transport
		}
	}
	switch {
	case all < leastHits:
		return sample{}
	case hits[leader] >= fastShare*all:
		return sample{transport: leader, share: hits[leader] / all}
	default:
		return sample{transport: model.TransportTCP, share: hits[model.TransportTCP] / all}
	}
}

func pathOf(e *detector.Engine, s ratios, traced model.Transport, peerOnNode bool) model.Path {
	switch {
	case traced == model.TransportRDMA:
		return model.PathRDMA
	case traced == model.TransportSharedMemory:
		return model.PathSharedMemory
	case traced == model.TransportCUDAIPC && (s.possible(model.PathNVLink) || e.Links.HasNVLink() && !s.ruledOut(model.PathNVLink)):
		return model.PathNVLink
	case traced == model.TransportCUDAIPC && (e.Links.KnowsNVLinks() || s.ruledOut(model.PathNVLink)):
		return model.PathPCIe
	case traced == model.TransportCUDAIPC:
		return model.PathUnknown
	case traced == model.TransportTCP && s.possible(model.PathTCP):
		return model.PathTCP
	}
	return pathByElimination(e, s, traced, peerOnNode)
}

// pathByElimination decides first whether the path is TCP, which is what raises a finding.
func pathByElimination(e *detector.Engine, s ratios, traced model.Transport, peerOnNode bool) model.Path {
	// What cannot be seen is not ruled out.
	nvlinkReaches := peerOnNode || e.Account.Transport.NVLinkBetweenNodes
	unseen := hasUnseenRDMA(e, s) || nvlinkReaches && hasUnseenNVLink(e, s)
	noFastLink := !s.possible(model.PathRDMA) && !s.nvlinkMayCarry(nvlinkReaches) && !unseen
	// A remote cache moves about as many bytes over TCP as there are of KV.
	tcpFollows := s.follow(model.PathTCP) && !e.Account.Transport.BesideCache
	fastFollows := s.follow(model.PathRDMA) || s.follow(model.PathNVLink)
	switch {
	case tcpFollows && (!s.follow(model.PathRDMA) || countsTCPAsRDMA(e, s)), s.possible(model.PathTCP) && noFastLink:
		return model.PathTCP
	case !s.seen(model.PathTCP) && traced == model.TransportTCP && noFastLink && s.seen(model.PathRDMA):
		// TCP in the samples may be only notices, but nothing else is left.
		return model.PathTCP
	case s.ruledOut(model.PathTCP) && noFastLink && peerOnNode:
		return pathWithinNode(e, s)
	case s.ruledOut(model.PathTCP), s.possible(model.PathTCP) && !s.follow(model.PathTCP) && fastFollows:
		return fastLink(e, s, nvlinkReaches)
	default:
		return model.PathUnknown
	}
}

// countsTCPAsRDMA reports whether the two counts are of the same bytes: an InfiniBand port counts IP over InfiniBand too.
func countsTCPAsRDMA(e *detector.Engine, s ratios) bool {
	const headers = 0.1
	onInfiniBand := slices.ContainsFunc(e.Links.Ports, func(port model.RDMAPort) bool { return port.IsFast() && port.Fabric == model.FabricInfiniBand })
	return onInfiniBand && math.Abs(s[model.PathRDMA]-s[model.PathTCP]) <= headers*s[model.PathTCP]
}

// fastLink is the only one that may carry the KV, or else the only one that follows it.
func fastLink(e *detector.Engine, s ratios, nvlinkReaches bool) model.Path {
	rdma, nvlink := s.possible(model.PathRDMA), s.nvlinkMayCarry(nvlinkReaches)
	if rdma && nvlink {
		rdma, nvlink = s.follow(model.PathRDMA), s.follow(model.PathNVLink)
	}
	switch {
	case rdma && !nvlink:
		return model.PathRDMA
	case nvlink && !rdma && !hasUnseenRDMA(e, s): // beside a card that cannot be seen, a busy NVLink proves nothing
		return model.PathNVLink
	default:
		return model.PathUnknown
	}
}

func pathWithinNode(e *detector.Engine, s ratios) model.Path {
	switch {
	case e.Account.Transport.CacheOnHost:
		return model.PathSharedMemory
	case s.possible(model.PathPCIe):
		return model.PathPCIe
	default:
		return model.PathUnknown
	}
}

func hasUnseenRDMA(e *detector.Engine, s ratios) bool {
	verbs := e.Host.Value.Verbs
	return !s.seen(model.PathRDMA) && (verbs == nil || *verbs > 0)
}

func hasUnseenNVLink(e *detector.Engine, s ratios) bool {
	return !s.seen(model.PathNVLink) && !e.Account.Transport.CacheOnHost && (e.Links.HasNVLink() || !e.Links.KnowsNVLinks() && (e.Host.Value.CUDA || len(e.Links.GPUs) > 0))
}

// linkRate is what one rank could reach on the path.
func linkRate(e *detector.Engine, path model.Path) (rate float64) {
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
