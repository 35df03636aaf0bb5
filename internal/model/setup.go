package model

import "cmp"

// Setup is the part of an engine's settings that can be wrong before any traffic.
// A text is empty where it was not given.
type Setup struct {
	// AllArguments and AllVariables say that what is not given has the engine's default.
	// That is unknown if it could not be read, or if Python code may set it.
	AllArguments, AllVariables bool
	// Kubernetes is set inside a pod.
	Kubernetes bool

	// MetricsOff is set if the engine is known to serve no metrics.
	MetricsOff bool

	// The side channel is where a peer first calls: in SGLang, the bootstrap server.
	SideChannelHost string
	// SideChannelPort is the first rank's; zero if it is not given.
	SideChannelPort int
	// MayChoosePort is set for launchers that may overrule SideChannelPort.
	MayChoosePort bool
	// EventsPort is where the first rank publishes KV events; zero if it binds none.
	EventsPort int

	// Offloading is --kv-offloading-size, which replaces the connector.
	Offloading    bool
	FailurePolicy string
	BufferDevice  string
	// UCX is false if NIXL is told to use only other backends.
	UCX, Libfabric            bool
	UCXTransports, UCXDevices string
	// RDMADevices are the cards, separated by commas, that a transport other than UCX is told to use.
	RDMADevices string
	// OnlyTCP is set if such a transport is told to use TCP.
	OnlyTCP bool
	// NCCLVariable names a variable that chooses NCCL's network.
	NCCLVariable string
	// ExpandableSegments is set if the KV cache lies in memory that PyTorch may remap.
	ExpandableSegments bool
	// MultiNodeNVLink is set if the allocator is set up for NVLink between nodes, and UCX is not told to keep off it.
	MultiNodeNVLink bool
	// TelemetryOff and TelemetryPort say that NIXL's own telemetry is turned off, or served on a port by each rank.
	TelemetryOff, TelemetryPort bool

	// SkipsHashCheck and PermutesLayout loosen the handshake's checks.
	SkipsHashCheck, PermutesLayout bool
	Compat                         Compat
}

// FirstSideChannelPort is where data-parallel rank 0 listens; each later rank adds one.
func (s Setup) FirstSideChannelPort() int {
	const vllmDefault = 5600
	return cmp.Or(s.SideChannelPort, vllmDefault)
}
