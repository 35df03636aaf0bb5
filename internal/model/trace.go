package model

import "time"

// SourceTrace is the name of the probes on NIXL as a source.
const SourceTrace = "ebpf"

// Operation is what a transfer does to its peer's memory.
type Operation string

// Operations.
const (
	Read  Operation = "read"
	Write Operation = "write"
)

// OtherPeers stands for the peers beyond the cap.
const OtherPeers = "other"

// Trace is what the probes have seen of one process. Its counts run from Since, and only rise.
type Trace struct {
	PID   int       `json:"pid"`
	Since time.Time `json:"since"`
	// DataParallelRank says which of a server's engines the process belongs to, where its title does.
	DataParallelRank string `json:"data_parallel_rank,omitempty"`

	// Flows are sorted by agent and operation. One that has long been silent is forgotten, and starts again from zero.
	Flows []Flow `json:"flows,omitempty"`
	// Durations, in seconds, and Descriptors, before merging, are of the successful transfers with all peers.
	Durations   Histogram `json:"durations"`
	Descriptors Histogram `json:"descriptors"`
	// Transports counts the hits on each of UCX's transports, in the short windows in which they were sampled.
	Transports map[Transport]uint64 `json:"transports,omitempty"`
	// Dropped counts what could not be kept or read, by a word fit for a label.
	Dropped map[string]uint64 `json:"dropped,omitempty"`
	// Unknown describes each overload, layout or backend that is there, and is not traced.
	Unknown []string `json:"unknown,omitempty"`

	// Only return probes see these. Errors counts by NIXL's name for the status, such as remote_disconnect.
	Errors           map[string]uint64 `json:"errors,omitempty"`
	Handshakes       uint64            `json:"handshakes,omitempty"`
	FailedHandshakes uint64            `json:"failed_handshakes,omitempty"`
	HandshakeTime    time.Duration     `json:"handshake_ns,omitempty"`
}

// Flow is the transfers of one operation with one peer.
type Flow struct {
	// Agent is the peer's NIXL name, or OtherPeers.
	Agent     string    `json:"agent"`
	Operation Operation `json:"operation"`

	// These count successful transfers. Descriptors are as vLLM gave them, and Merged as NIXL posted them.
	Transfers   uint64 `json:"transfers"`
	Bytes       uint64 `json:"bytes"`
	Descriptors uint64 `json:"descriptors"`
	Merged      uint64 `json:"merged"`
	// Time runs from the post until the engine notices the end. PostTime is the part that posting took.
	Time     time.Duration `json:"time_ns"`
	PostTime time.Duration `json:"post_ns,omitempty"`
	// BySize splits the successes by SizeClassOf their bytes.
	BySize [SizeClasses]SizeClass `json:"by_size"`

	// Failures were released without success. Disconnects are those that NIXL's status put down to the peer's death.
	Failures    uint64 `json:"failures,omitempty"`
	Disconnects uint64 `json:"disconnects,omitempty"`

	// Open transfers have been posted, and have neither succeeded nor been released.
	Open       int           `json:"open,omitempty"`
	OldestOpen time.Duration `json:"oldest_open_ns,omitempty"`
}

// SizeClass is the successful transfers of like size.
type SizeClass struct {
	Transfers uint64        `json:"n,omitempty"`
	Bytes     uint64        `json:"bytes,omitempty"`
	Time      time.Duration `json:"ns,omitempty"`
}

// SizeClasses end at 64 KiB, 256 KiB and so on; the last has all above 1 GiB.
const SizeClasses = 9

// SizeClassOf returns the class of a transfer.
func SizeClassOf(bytes uint64) int {
	class := 0
	for bound := uint64(64 << 10); bytes > bound && class < SizeClasses-1; bound *= 4 {
		class++
	}
	return class
}

// Transport is a way in which UCX moves data.
type Transport string

// Transports.
const (
	TransportTCP          Transport = "tcp"
	TransportSharedMemory Transport = "shared_memory"
	TransportCUDAIPC      Transport = "cuda_ipc"
	TransportCUDACopy     Transport = "cuda_copy"
	TransportRDMA         Transport = "rdma"
)
