// Package simulate imitates a router with its prefill and decode engines, one
// request at a time, and writes the metrics that vLLM would. It drives the demo
// and the tests. It imports nothing of kvscope, so that it cannot share a
// mistake with the detectors.
package simulate

import "time"

// Model is the model name on every simulated page.
const Model = "simulated-model"

// Release is a generation of vLLM, as far as its metrics differ.
type Release int

// Releases.
const (
	// Current is 0.21 and later.
	Current Release = iota
	// V017 counts one computed token per transfer.
	V017
	// V014 has no tokens by source and no expiry counter.
	V014
	// V011 has no histogram of computed tokens either.
	V011
)

// Deployment is what stays the same through a simulation.
type Deployment struct {
	Release Release
	// Ranks is the engines' tensor parallelism; zero means one. PrefillRanks replaces it on prefill.
	Ranks, PrefillRanks int
	// Blocks is the size of each engine's KV cache; zero means CacheBlocks.
	Blocks int
	// Push makes prefill write the KV, where decode would read it.
	Push bool
	// Recompute is decode's policy after a failed transfer; otherwise the request fails.
	Recompute bool
	// Offload gives decode a CPU tier. With OffloadFirst, a hit there replaces the transfer.
	Offload, OffloadFirst bool
	// Lease replaces the release's default. Inspectable keeps each held request, which costs time.
	Lease       time.Duration
	Inspectable bool
}

// Workload is the traffic, and how the router treats it.
type Workload struct {
	// Rate is in requests a second, with random gaps.
	Rate float64
	// Long prompts have from MinTokens to MaxTokens, evenly on a log scale.
	MinTokens, MaxTokens int
	// MedianTokens makes their sizes lognormal, within those limits. Spread is the deviation of the logarithm.
	MedianTokens int
	Spread       float64
	// Chat makes each long prompt a turn of a conversation, and the sizes above those of the
	// user's new message. The caches then follow from what each engine has seen, not from CacheShare.
	Chat bool
	// ShortShare of the prompts are below SkipBelow, and go straight to decode.
	ShortShare float64
	SkipBelow  int
	// SkipByUncached makes the router measure only the part that decode has not cached.
	SkipByUncached bool
	// PrefillFromLoad makes the router use prefill only while the chosen decode has so many requests in flight.
	PrefillFromLoad int
	// DirectShare of the long prompts go straight to decode all the same: a client calls it, or the router spills.
	DirectShare float64
	// CancelShare of the clients leave between prefill and decode.
	CancelShare float64
	// HangUpShare of the clients leave after their first token.
	HangUpShare float64
	// ParallelShare of the requests ask for Samples answers. With PrefillKeepsN, the router leaves that in prefill's leg.
	ParallelShare float64
	Samples       int
	PrefillKeepsN bool
	// CacheShare of the prompts have a prefix in the cache: all of it, if Repeated.
	CacheShare float64
	Repeated   bool
	// OffloadShare of the long prompts are in decode's CPU tier.
	OffloadShare float64
	// HealthEvery is the time between health checks of each engine. Their prompt
	// has HealthTokens, 6 if zero, and their max_tokens is HealthMaxTokens, 1 if zero.
	HealthEvery                   time.Duration
	HealthTokens, HealthMaxTokens int
	// ComputeSpeed is the prompt tokens a second that an engine computes for a request; zero means at once.
	ComputeSpeed float64
	// Queue is the longest wait for decode's first token; Generation the mean time after it.
	Queue, Generation time.Duration
	// QueueBeforeRead puts the wait before the transfer, as when decode has no room, and not after it.
	QueueBeforeRead bool
	// ReadDelay is how long a request waits on decode before its KV is read.
	ReadDelay time.Duration
}

// Fault is a way in which the hand-over breaks.
type Fault uint8

// Faults.
const (
	None Fault = iota
	// ParamsNotIssued means that prefill keeps no blocks and returns no parameters.
	ParamsNotIssued
	// ParamsNotForwarded means that the router drops the parameters.
	ParamsNotForwarded
	// PrefillBypassed means that the router does not call prefill.
	PrefillBypassed
	// TransferFails means that decode asks for the KV and gets an error.
	TransferFails
	// RequestDropped means that the router never calls decode.
	RequestDropped
	// OverTCP means that the KV arrives, but not by RDMA.
	OverTCP
)
