package model

import "net/netip"

// Names of the sources that look at an engine's surroundings.
const (
	SourceSockets = "sockets"
	SourceHost    = "host"
)

// Sockets are the TCP sockets on which a server's processes listen.
type Sockets struct {
	// PID is the launcher's, and Start tells it from a later process with the same PID.
	PID       int              `json:"pid"`
	Start     uint64           `json:"start,omitempty"`
	Listening []netip.AddrPort `json:"listening"`
	// Taken are other processes' listeners on ports that the side channel may need.
	Taken []netip.AddrPort `json:"taken,omitempty"`
	// Cores are the data-parallel ranks whose engine core runs here; 0 without data parallelism.
	Cores []int `json:"cores,omitempty"`
}

// Host is what the node offers a server. What could not be read is nil or empty.
type Host struct {
	// Network identifies its network namespace, and Isolated says that this is not the node's.
	Network   string       `json:"network,omitempty"`
	Isolated  bool         `json:"isolated,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// Neighbourhood identifies its PID and IPC namespaces, which CUDA IPC needs two engines to share.
	Neighbourhood string `json:"neighbourhood,omitempty"`
	// Devices are the interfaces and RDMA devices that it can use.
	Devices []string `json:"devices,omitempty"`
	// RDMA are the node's RDMA cards that have an active port.
	RDMA []RDMACard `json:"rdma,omitempty"`
	// Verbs counts the devices in its /dev/infiniband that it may open.
	Verbs *int `json:"verbs,omitempty"`
	// CUDA says that it has been given an NVIDIA GPU.
	CUDA bool `json:"cuda,omitempty"`
	// LockLimit is how many bytes it may lock; nil also where no limit binds it.
	LockLimit *uint64 `json:"lock_limit,omitempty"`
}

// RDMACard is an RDMA device in hardware.
type RDMACard struct {
	Name string `json:"name"`
	EFA  bool   `json:"efa,omitempty"`
}

// SharesNetwork reports whether two servers are known to be in one network namespace.
func (h Host) SharesNetwork(other Host) bool { return h.Network != "" && h.Network == other.Network }

// Process is one start of a process. A later one may get the same PID.
type Process struct {
	PID   int
	Start uint64
}

// Launcher is the process whose sockets these are.
func (s Sockets) Launcher() Process { return Process{s.PID, s.Start} }
