package model

// Names of the sources that read the network. The node has an rdma source, and each engine a network source.
const (
	SourceRDMA    = "rdma"
	SourceNetwork = "network"
)

// ReasonNoDevice is why a source of hardware gives nothing on a node without that hardware.
const ReasonNoDevice Reason = "no_device"

// Fabrics of an RDMA port.
const (
	FabricInfiniBand = "infiniband"
	FabricRoCE       = "roce"
	FabricEFA        = "efa"
	FabricIWARP      = "iwarp"
)

// RDMAPort is one port of an RDMA device. What is not known is nil, zero or absent from a map.
type RDMAPort struct {
	Device string `json:"device"`
	Port   int    `json:"port"`
	// Namespace is the network namespace that alone shows it, spelled as Host.Network. The node's ports have none.
	Namespace string `json:"namespace,omitempty"`
	// Failure is set if this device alone did not answer. Nothing below is then known.
	Failure *Failure `json:"failure,omitempty"`
	// Fabric is infiniband, roce, efa or iwarp. Software is set for a device that is no faster than TCP.
	Fabric   string `json:"fabric,omitempty"`
	Software bool   `json:"software,omitempty"`
	// State and PhysicalState are the kernel's words in lower case, such as active and linkup.
	State         string `json:"state,omitempty"`
	PhysicalState string `json:"physical_state,omitempty"`
	// Rate is in bytes a second, in one direction.
	Rate    float64 `json:"rate,omitempty"`
	Traffic Traffic `json:"traffic,omitzero"`
	// Counters are those of errors, congestion and retransmission, by the names of their files.
	Counters map[string]uint64 `json:"counters,omitempty"`
	// Saturated counters have stopped at their maximum, and Unreadable ones are there but give no number.
	// Both are sorted, and may also name the files behind Traffic, which is then nil. Unreadable may name those of the state and rate.
	Saturated  []string `json:"saturated,omitempty"`
	Unreadable []string `json:"unreadable,omitempty"`
}

// RDMAActive is the State of a port that can carry traffic.
const RDMAActive = "active"

// Network is how a server's processes are attached to the network.
type Network struct {
	Processes []ProcessNetwork `json:"processes,omitempty"`
	// PodTCP is the traffic of its whole network namespace. It is read only where that is not the node's, and its processes' own cannot be.
	PodTCP Traffic `json:"pod_tcp,omitzero"`
	// TCPFailure is why some process, or every one, has no TCP of its own.
	TCPFailure *Failure `json:"tcp_failure,omitempty"`
	// Ports are the RDMA ports that only its own namespace shows.
	Ports []RDMAPort `json:"ports,omitempty"`
}

// ProcessNetwork is one process's part.
type ProcessNetwork struct {
	PID int `json:"pid"`
	// Devices are the RDMA devices that it has open, sorted.
	Devices []string `json:"devices,omitempty"`
	// TCP counts the bytes of its sockets since kvscope first looked at it, those since closed included.
	TCP Traffic `json:"tcp,omitzero"`
}
