package model

import "time"

// Stage is what the requests of a queue wait for.
type Stage string

// Stages. Prefill's requests pass peer, compute, transfer; decode's pass peer, memory, transfer, compute.
const (
	// AwaitingPeer requests hold no KV. Prefill's wait for decode to ask for it, and decode's to learn where prefill is.
	AwaitingPeer Stage = "peer"
	// AwaitingMemory requests are decode's, and wait for room in its cache before they ask prefill.
	AwaitingMemory Stage = "memory"
	// AwaitingTransfer requests hold KV. Prefill's wait for their write to end, and
	// decode's for all that prefill has left to do: queueing, computing and writing.
	AwaitingTransfer Stage = "transfer"
	// AwaitingCompute requests need nothing from a peer, and wait for their turn on the GPU.
	AwaitingCompute Stage = "compute"
)

// Stages lists them all.
var Stages = []Stage{AwaitingPeer, AwaitingMemory, AwaitingTransfer, AwaitingCompute}

// MaxWaiting bounds Queue.Oldest. It is above the requests that a finding needs as evidence.
const MaxWaiting = 32

// Queues are the hand-overs under way in one rank of an engine that gets each request at the same time as its peer.
type Queues struct {
	// Role is the side whose queues the rank runs.
	Role Role `json:"role"`
	// Shard is its data-parallel rank. The ranks of one shard hold the same requests.
	Shard int `json:"shard,omitempty"`
	// ByStage has an entry, if only an empty one, for each stage that the role has.
	ByStage map[Stage]Queue `json:"stages"`

	// Address is what a peer calls this rank when it bans it; empty if the transport has no bans.
	Address string `json:"address,omitempty"`
	// Banned are the addresses of the peers that it refuses to write to, sorted, and
	// cut short if BannedCount is above what is read. That is nil where nothing is ever banned.
	Banned      []string `json:"banned,omitempty"`
	BannedCount *int     `json:"banned_count,omitempty"`
	// Listening says whether the thread that takes the peers' messages lives; nil if that is not known.
	Listening *bool `json:"listening,omitempty"`
}

// Queue is the requests in one stage. An engine's own health checks are left out.
type Queue struct {
	Length int `json:"length"`
	// Oldest has up to MaxWaiting from the head of the queue, the oldest first.
	Oldest []WaitingRequest `json:"oldest,omitempty"`
}

// WaitingRequest is a request in a queue.
type WaitingRequest struct {
	// ID is the same on prefill and on decode.
	ID string `json:"id"`
	// Age is its time in this stage, by the engine's own stamp, so it holds even if the request came before kvscope looked.
	Age time.Duration `json:"age_ns"`
	// Peer is the address at which decode was told to find prefill. It is a client's text, and empty on prefill.
	Peer string `json:"peer,omitempty"`
}

// OldestAge is zero for an empty queue, and for one whose stamps cannot be read.
func (q Queue) OldestAge() time.Duration {
	if len(q.Oldest) == 0 {
		return 0
	}
	return q.Oldest[0].Age
}
