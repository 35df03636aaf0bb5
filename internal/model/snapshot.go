package model

import (
	"fmt"
	"strings"
	"time"
)

// Role is an engine's part in disaggregated serving.
type Role string

// Roles. The zero value means that none is declared.
const (
	RolePrefill    Role = "prefill"
	RoleDecode     Role = "decode"
	RoleAggregated Role = "aggregated"
	RoleUnknown    Role = "unknown"
)

// ParseRole reads a role as an operator declares it.
func ParseRole(text string) (Role, error) {
	switch role := Role(strings.ToLower(strings.TrimSpace(text))); role {
	case RolePrefill, RoleDecode, RoleAggregated:
		return role, nil
	default:
		return "", fmt.Errorf("unknown role %q: use prefill, decode or aggregated", text)
	}
}

// RoleOfKVRole returns the role that vLLM's kv_role declares; none for kv_both.
func RoleOfKVRole(kvRole string) Role {
	return map[string]Role{"kv_producer": RolePrefill, "kv_consumer": RoleDecode}[kvRole]
}

// Identity is what is known of a server, or of an engine, besides its readings.
type Identity struct {
	Name string
	// Role and Pool are as the operator gave them, and may be empty.
	Role    Role
	Pool    string
	Version string
	Address string
	// PID is the launcher; zero when the process is not visible.
	PID     int
	Workers []Worker
	// Settings is nil when the arguments are not visible.
	Settings *Settings
	// Pod is nil outside Kubernetes, and Job is empty outside Slurm.
	Pod *Pod
	Job string
}

// Worker is a process that vLLM started for an engine.
type Worker struct {
	PID   int    `json:"pid"`
	Title string `json:"title"`
}

// Server is one launcher or metrics endpoint, as the collectors see it. It
// holds one engine, or several under data parallelism or Ray.
type Server struct {
	Identity
	Metrics Reading[Page]
	// Log has the batches that no earlier Server had. They count even if it is down.
	Log     Reading[[]LogBatch]
	State   Reading[[]RankState]
	Sockets Reading[Sockets]
	Host    Reading[Host]
	Trace   Reading[[]Trace]
	Network Reading[Network]
	Extra   Extra
	// Costs are by source. A recording has none.
	Costs map[string]Cost
}

// Engine is one scheduler with its KV cache: the unit that detectors judge.
// Its Pool is never empty.
type Engine struct {
	Identity
	// Node tells machines apart in a snapshot that joins several, as a replay's may. It is empty otherwise.
	Node    string
	Model   string
	Policy  Policy
	Metrics Reading[Metrics]
	Log     Reading[[]LogBatch]
	// State has the engine's ranks on this node.
	State Reading[[]RankState]
	// Trace has its processes on this node, and PeerOf the engine id behind each agent that is known.
	Trace  Reading[[]Trace]
	PeerOf map[string]string
	// Network has only its own processes, where those are known. Links are the node's that it may use.
	Network Reading[Network]
	Links   Links
	// The rest are those of its whole server.
	Sockets Reading[Sockets]
	Host    Reading[Host]
	Extra   Extra
	Costs   map[string]Cost
}

// Snapshot is everything that is known of a node at one time.
type Snapshot struct {
	Time    time.Time
	Engines []Engine
	Node
}

// Node is what is read of the node itself.
type Node struct {
	// Sources are by name; nil where one is up.
	Sources map[string]*Failure
	GPUs    Reading[[]GPU]
	// Ports are the RDMA ports that the node's sysfs shows.
	Ports Reading[[]RDMAPort]
	Extra Extra
	Costs map[string]Cost
}

// Sources returns how each of the engine's sources stands; nil where one is up.
func (e *Engine) Sources() map[string]*Failure {
	sources := map[string]*Failure{
		SourceVLLM: e.Metrics.Down(), SourceConnector: e.State.Down(), SourceLogs: e.Log.Down(),
		SourceSockets: e.Sockets.Down(), SourceHost: e.Host.Down(), SourceTrace: e.Trace.Down(), SourceNetwork: e.Network.Down(),
	}
	for name, reading := range e.Extra {
		sources[name] = reading.Down()
	}
	return sources
}

// Headless reports whether the engine is the part of a server that runs on a further node, and serves no HTTP.
func (e *Engine) Headless() bool {
	return e.Metrics.Failure != nil && e.Metrics.Failure.Reason == ReasonNoHTTP
}
