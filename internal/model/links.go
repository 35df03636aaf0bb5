package model

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Links are the node's GPUs and RDMA ports that an engine may use.
type Links struct {
	// GPUs are those on which its processes compute.
	GPUs []GPU
	// Ports are those that it has open or names, if Tied, and otherwise all that can be seen.
	// Named is set if its transport's settings name them.
	Ports       []RDMAPort
	Tied, Named bool
	// NodeHasRDMA is set if any port in sight is active and faster than TCP, whether or not the engine has it.
	NodeHasRDMA bool
	// GPUsAt and PortsAt are when they were read; zero while they cannot be.
	GPUsAt, PortsAt time.Time
	// These are the most working NVLinks and PCIe lanes that any GPU of the node has, by the GPU's name.
	MostNVLinks, MostLanes map[string]int
}

// TiedPorts returns the ports that are known to be the engine's.
func (l Links) TiedPorts() []RDMAPort {
	if !l.Tied {
		return nil
	}
	return l.Ports
}

// Name spells the port as UCX does.
func (p RDMAPort) Name() string { return p.Device + ":" + strconv.Itoa(p.Port) }

// IsFast reports whether the port is up, and faster than TCP.
func (p RDMAPort) IsFast() bool { return p.State == RDMAActive && !p.Software }

// Works reports whether the link can carry traffic.
func (l NVLink) Works() bool { return l.State == NVLinkActive || l.State == NVLinkAsleep }

// WorkingNVLinks returns how many links can carry traffic, and their rate together.
func (g GPU) WorkingNVLinks() (count int, rate float64) {
	for _, link := range g.Links {
		if link.Works() {
			count, rate = count+1, rate+link.Rate
		}
	}
	return count, rate
}

// Path is what carries an engine's KV.
type Path string

// Paths.
const (
	PathNVLink       Path = "nvlink"
	PathPCIe         Path = "pcie"
	PathRDMA         Path = "rdma"
	PathTCP          Path = "tcp"
	PathSharedMemory Path = "shared_memory"
	PathUnknown      Path = "unknown"
)

// Route is an engine's path, with what speaks for it.
type Route struct {
	Path     Path   `json:"path"`
	Evidence string `json:"evidence"`
	// Carried is the bytes that each kind of link has lately carried for a byte of KV. One that cannot be seen is absent.
	Carried map[Path]float64 `json:"carried,omitempty"`
	// Speed is that of one rank's transfers, and LinkRate that of its link; in bytes a second, and zero if not known.
	Speed    float64 `json:"speed,omitempty"`
	LinkRate float64 `json:"link_rate,omitempty"`
}

// TCPBytes are an engine's since kvscope first looked. Scope is workers or pod; empty if they cannot be read.
type TCPBytes struct {
	Scope          string
	Sent, Received float64
}

// HasNVLink reports whether any of the GPUs has a working NVLink.
func (l Links) HasNVLink() bool {
	return slices.ContainsFunc(l.GPUs, func(gpu GPU) bool { count, _ := gpu.WorkingNVLinks(); return count > 0 })
}

// KnowsNVLinks is false where HasNVLink proves nothing: dcgm-exporter does not list a GPU's links.
func (l Links) KnowsNVLinks() bool {
	return slices.ContainsFunc(l.GPUs, func(gpu GPU) bool { return gpu.Source != SourceDCGMExporter })
}

// MultiNodeGPU names the model of the GPUs, if that has NVLink between nodes.
func (l Links) MultiNodeGPU() string {
	for _, gpu := range l.GPUs {
		if strings.Contains(gpu.Name, "GB200") || strings.Contains(gpu.Name, "GB300") {
			return gpu.Name
		}
	}
	return ""
}
