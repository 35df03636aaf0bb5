package model

import (
	"cmp"
	"time"
)

// Account is what an engine's adapter makes of its readings, in terms that hold for any
// engine. Detectors judge this, and never an engine's own series or settings.
type Account struct {
	// Role is the DeclaredRole, or else the one that behaviour shows.
	Role, DeclaredRole Role
	Part               Part
	Can                Capabilities

	// Step is the work since the previous scrape; nil if there is no new one.
	Step *Work
	// Life is the work since the engine started, and Recent that of its last few hundred requests.
	Life, Recent Work
	// Started is when the engine says that it started; zero if it does not.
	Started time.Time
	Load    Load
	// Legs is nil unless the engine is Paired, and can be read.
	Legs *Legs

	Transfers TransferTotals
	Transport TransportSetup
	Lease     Lease
	Compat    Compat
	Words     *Words
}

// Part is what an engine does in a hand-over.
type Part struct {
	// Connected engines have a connector that hands KV over. Unconnected ones are known to have none at all.
	Connected, Unconnected bool
	// OnlyCaches is set if it has connectors, but none with a peer.
	OnlyCaches bool
	// An engine Receives the KV of its prompts, Offers that of the requests that it finishes, and Holds blocks for a peer.
	Receives, Offers, Holds bool
	// OnlyOffers is set on a prefill that counts none of its transfers: decode reads from it, or no series counts its writes.
	OnlyOffers bool
	// Paired engines get their leg of a request at the same time as their peer, and wait for it. Such a decode never computes a prompt.
	Paired bool
	// Unclear says why an engine that is not seen to take part may do so all the same.
	Unclear string
	// Listens is set while it is seen to listen for its peers' handshakes.
	Listens bool
}

// Capabilities are what can be measured of an engine. A detector that lacks one cannot tell.
type Capabilities struct {
	CountHandovers, CountFailures, CountExpiries, CountRunning Capability
	// SeeFailuresWait stands in for CountFailures where a failed transfer is not counted, and leaves its request waiting.
	SeeFailuresWait Capability
	// SizeComputed is for Work.Computed, and the last two for TransferTotals.
	SizeComputed, TimeTransfers, TimePosts Capability
}

// Capability is absent unless an adapter sets Has.
type Capability struct {
	Has bool
	// Missing says what the engine does not show.
	Missing string
}

// Lacking says why the capability is absent. It is empty if it is there.
func (c Capability) Lacking() string {
	if c.Has {
		return ""
	}
	return cmp.Or(c.Missing, "kvscope cannot measure that on this kind of engine")
}

// Load is how an engine stood at its last scrape.
type Load struct {
	// Deferred requests wait for their KV. Unreceived ones may be hand-overs that have yet to count as arrived.
	Deferred, Unreceived float64
	// CacheUsage is a share, if CacheKnown, of the CacheTokens. Those are zero if they are not known.
	CacheUsage, CacheTokens float64
	CacheKnown              bool
	GeneratedTokens         float64
	// Asleep is set while it has given up its GPUs, and Resting while it is idle and so does not check on its transfers.
	Asleep, Resting bool
}

// FullCache is the usage from which an engine has no room for new prompts.
const FullCache = 0.95

// TransferTotals are the engine's own counts of its successful transfers since it started, over all its ranks.
type TransferTotals struct {
	Count, Bytes, Seconds float64
	// Descriptors are the memory segments of DescribedCount transfers, after merging, and PostSeconds the time to submit them.
	Descriptors, DescribedCount, PostSeconds float64
	// PerRequest is how many transfers make one request.
	PerRequest float64
	// InFlight is the most requests that any rank is seen to be moving.
	InFlight float64
	// TokenGaps and Prefills show how long a step of the engine takes. A transfer's end is noticed only once a step.
	TokenGaps, Prefills Histogram
}

// TransportSetup is what an engine's settings say of the way that its KV takes.
type TransportSetup struct {
	// Pushes is set where prefill is set up to write the KV. Pulls is set where this engine's own transfers are its arrivals.
	Pushes, Pulls bool
	// AwaitsPrefill is set where decode may get a request before prefill has computed it.
	AwaitsPrefill bool
	// LocalShare is the part of its ranks that run on this node.
	LocalShare float64
	// CacheOnHost is set if KV moves from and to host memory, and BesideCache if a cache connector may move KV too.
	CacheOnHost, BesideCache  bool
	NVLinkBetweenNodes, InPod bool
	Circumstances             Circumstances
}

// Lease is how an engine holds blocks for decode.
type Lease struct {
	Duration time.Duration
	// Exact is false if the Duration is only the default of the engine's release.
	Exact bool
	// Heartbeats is set if decode renews the lease of a request that waits in its queue.
	Heartbeats bool
	// NeverRests is set for an engine that keeps stepping while it holds blocks.
	NeverRests bool
}

// Words are the parts of evidence that name an engine's own things.
type Words struct {
	// Transport is the library that moves the KV, and ExternalTokens the series of Work.ExternalTokens.
	Transport, ExternalTokens string
	// DeclareDecode says how an operator declares a decode in its arguments.
	DeclareDecode string
	// These are whole sentences: for a decode that shows no connector (empty if it shows one), for
	// failed transfers that no client saw, and for requests that prefill marked and never held.
	NoConnector, HiddenFailures, NeverHeld string
}
