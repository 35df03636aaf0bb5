package model

import "time"

// RankState is the connector of one worker process, as its memory shows it.
type RankState struct {
	// Rank tells an engine's workers apart: the tensor-parallel rank, or
	// "pp1-tp0" under pipeline parallelism.
	Rank string
	// DataParallelRank says which of a server's engines the worker belongs to.
	// It is empty without data parallelism.
	DataParallelRank string

	// Clock is the worker's monotonic time at the reading, in seconds.
	// Deadlines are on that clock. It is zero where deadlines are not known.
	Clock float64
	// Held is _reqs_to_send, or Mooncake's reqs_need_send, in the worker's order.
	// It is cut short if
	// HeldCount is above what is read.
	Held []HeldRequest
	// HeldCount counts all entries, and Overdue those known to be past their deadline.
	HeldCount, Overdue int

	// Details is nil where only the held requests are known.
	Details *ConnectorDetails
	// Queues is set, in the place of the held requests, for an engine that gets each request at the same time as its peer.
	Queues *Queues
}

// HeldRequest is a finished request whose blocks wait for decode.
type HeldRequest struct {
	ID       string
	Deadline float64
}

// ConnectorDetails are a connector's settings and its other tables. What a
// version of vLLM does not have is zero, or nil for a count.
type ConnectorDetails struct {
	PID        int    `json:"pid,omitempty"`
	EngineID   string `json:"engine_id,omitempty"`
	CompatHash string `json:"compat_hash,omitempty"`
	// EnforcesCompatHash is nil before vLLM had the hash.
	EnforcesCompatHash *bool `json:"enforce_compat_hash,omitempty"`

	Kind ConnectorKind `json:"kind,omitempty"`
	// KVRole is the effective kv_role, as vLLM spells it.
	KVRole        string `json:"kv_role,omitempty"`
	FailurePolicy string `json:"kv_load_failure_policy,omitempty"`
	Bidirectional bool   `json:"bidirectional,omitempty"`
	// Lease is set only where heartbeats renew deadlines.
	Lease time.Duration `json:"lease_ns,omitempty"`

	TensorParallel   int    `json:"tensor_parallel_size,omitempty"`
	BlockSize        int    `json:"block_size,omitempty"`
	Blocks           int    `json:"num_blocks,omitempty"`
	CacheDType       string `json:"kv_cache_dtype,omitempty"`
	Layout           string `json:"kv_cache_layout,omitempty"`
	AttentionBackend string `json:"attention_backend,omitempty"`
	BufferDevice     string `json:"kv_buffer_device,omitempty"`

	// Peers are the engine ids with a finished handshake, sorted, and cut short
	// if PeerCount is above what is read.
	Peers     []string `json:"peers,omitempty"`
	PeerCount *int     `json:"peer_count,omitempty"`
	// Agents gives the engine id behind the NIXL name of each of those peers' workers.
	Agents map[string]string `json:"agents,omitempty"`
	// Handshakes are under way; Receiving and Sending count requests with a transfer in flight.
	Handshakes *int `json:"handshakes,omitempty"`
	Receiving  *int `json:"receiving,omitempty"`
	Sending    *int `json:"sending,omitempty"`
	// ToProcess is the size of _reqs_to_process: requests marked for hand-over and not yet let go.
	ToProcess *int `json:"reqs_to_process,omitempty"`

	// Where decode asks prefill to write, each of the Asks takes one of the Senders until it is answered. The others queue.
	Senders int `json:"senders,omitempty"`
	Asks    int `json:"unanswered_asks,omitempty"`
	// Writing counts the requests that the senders are at work on.
	Writing *int `json:"writing,omitempty"`
}
