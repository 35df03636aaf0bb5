package model

import "time"

// Names of the sources that read GPUs. They are the node's own.
const (
	SourceNVML         = "nvml"
	SourceDCGM         = "dcgm"
	SourceDCGMExporter = "dcgm_exporter"
)

// ExporterRefresh is how often dcgm-exporter renews its values by default.
const ExporterRefresh = 30 * time.Second

// Traffic is what a link has carried, as seen from this end. A source gives
// counters or only rates; what it does not give is nil.
type Traffic struct {
	TransmitBytes *uint64 `json:"transmit_bytes,omitempty"`
	ReceiveBytes  *uint64 `json:"receive_bytes,omitempty"`
	// Rates are in bytes a second.
	TransmitRate *float64 `json:"transmit_rate,omitempty"`
	ReceiveRate  *float64 `json:"receive_rate,omitempty"`
	// CombinedRate is of both directions together. It is given only where neither is known alone.
	CombinedRate *float64 `json:"combined_rate,omitempty"`
}

// GPU is one physical GPU. What is not known is nil, zero or absent from a map.
type GPU struct {
	UUID string `json:"uuid"`
	Name string `json:"name,omitempty"`
	// PCIAddress is spelled as in sysfs.
	PCIAddress string `json:"pci_address,omitempty"`
	// Source leads in reading it. DCGM fills in what NVML lacks, and dcgm-exporter leads only where neither answers.
	Source string `json:"source,omitempty"`
	// MIG is set while the GPU is split into instances.
	MIG bool `json:"mig,omitempty"`
	// PIDs are the processes that compute on it, sorted.
	PIDs []int `json:"pids,omitempty"`
	// Containers are those that the kubelet gave it to. Only dcgm-exporter knows them.
	Containers []ContainerName `json:"containers,omitempty"`
	// Failure is set if this GPU alone did not answer. It then has only its
	// names, its XIDs, and the PIDs of its last answer.
	Failure *Failure `json:"failure,omitempty"`

	// NVLink and NVLinkErrors are summed over the Links.
	Links        []NVLink               `json:"links,omitempty"`
	NVLink       Traffic                `json:"nvlink,omitzero"`
	NVLinkErrors map[NVLinkError]uint64 `json:"nvlink_errors,omitempty"`

	PCIe        Traffic `json:"pcie,omitzero"`
	PCIeReplays *uint64 `json:"pcie_replays,omitempty"`
	// PCIeLink is as it runs now, and PCIeMax the best that it can. An idle GPU may lower both.
	PCIeLink PCIeLink `json:"pcie_link,omitzero"`
	PCIeMax  PCIeLink `json:"pcie_max,omitzero"`

	// XIDs counts the driver's errors by code, since kvscope began to listen.
	// It is empty if there were none, and nil if they cannot be heard.
	XIDs map[int]uint64 `json:"xids,omitzero"`
}

// ContainerName names a container of a pod.
type ContainerName struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Container string `json:"container,omitempty"`
}

// Is reports whether an engine's pod, which may be nil, is that container. One whose name is not known may be any.
func (c ContainerName) Is(pod *Pod) bool {
	return pod != nil && c.Namespace == pod.Namespace && c.Pod == pod.Name && (c.Container == pod.Container || c.Container == "" || pod.Container == "")
}

// NVLink is one of a GPU's links.
type NVLink struct {
	Index int         `json:"index"`
	State NVLinkState `json:"state"`
	// Rate is in bytes a second, in one direction.
	Rate float64 `json:"rate,omitempty"`
}

// NVLinkState is how a link stands.
type NVLinkState string

// States of an NVLink. One that is asleep is healthy.
const (
	NVLinkActive   NVLinkState = "active"
	NVLinkAsleep   NVLinkState = "asleep"
	NVLinkDown     NVLinkState = "down"
	NVLinkDisabled NVLinkState = "disabled"
)

// NVLinkError is a kind of error, whatever the generation calls it.
type NVLinkError string

// Kinds of NVLink error. The link mends the first three by itself.
const (
	NVLinkCRC            NVLinkError = "crc"
	NVLinkReplay         NVLinkError = "replay"
	NVLinkSymbol         NVLinkError = "symbol"
	NVLinkRecovery       NVLinkError = "recovery"
	NVLinkRecoveryFailed NVLinkError = "recovery_failed"
	NVLinkPacket         NVLinkError = "packet"
	NVLinkDiscard        NVLinkError = "discard"
)

// PCIeLink is a link's generation and number of lanes.
type PCIeLink struct {
	Generation int `json:"generation,omitempty"`
	Width      int `json:"width,omitempty"`
}
