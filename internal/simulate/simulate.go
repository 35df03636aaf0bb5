// Package simulate imitates a router with a prefill and a decode engine, one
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
	// Ranks is the tensor parallelism of both engines; zero means one.
	Ranks int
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
	// ShortShare of the prompts are below SkipBelow, and go straight to decode.
	ShortShare float64
	SkipBelow  int
	// SkipByUncached makes the router measure only the part that decode has not cached.
	SkipByUncached bool
	// DirectShare of the long prompts go straight to decode all the same.
	DirectShare float64
	// CancelShare of the clients leave between prefill and decode.
	CancelShare float64
	// CacheShare of the prompts have a prefix in the cache: all of it, if Repeated.
	CacheShare float64
	Repeated   bool
	// OffloadShare of the long prompts are in decode's CPU tier.
	OffloadShare float64
	// HealthEvery is the time between one-token health checks of each engine.
	HealthEvery time.Duration
	// Queue is the longest wait for decode's first token; Generation the mean time after it.
	Queue, Generation time.Duration
	// ReadDelay is how long a request waits on decode before its KV is read.
	ReadDelay time.Duration
}

// Fault is a way in which the hand-over breaks.
type Fault int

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
