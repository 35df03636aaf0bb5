package model

import "time"

// Whatever prefill finished for hand-over must arrive, whatever the router's policy:
//
//	offered by prefill = received by decode + still waiting + failed + lost
//
// Each node settles its engines' counts. Prometheus adds them up over all nodes, and a
// kvscope over the engines that it sees. Both judge the sums by the numbers below.
const (
	// GraveShare of the hand-overs must be lost to page. It is under a half so that a loss of just half is not missed by chance.
	GraveShare = 0.38
	// GraveMargin is how far that share must also exceed the pool's usual loss: its cancellations, and decodes that nobody watches.
	GraveMargin = 0.15
	// CriticalFailedShare of the transfers must fail to page.
	CriticalFailedShare = 0.5
	// MendedShare ends a grave loss. It lies above the most that cancellations are taken to cost.
	MendedShare = 1.0 / 3
	// LeastCancelled is the least share that cancellations are taken to cost.
	LeastCancelled = 0.2
	// LikelyCancelled is what they are taken to cost in a pool that has no history yet.
	LikelyCancelled = 0.25
	// MostCancelled is the most that they are taken to cost.
	MostCancelled = 0.3
	// MostUsualLoss is the most at which a stop can be proved. Beyond it, nearly all decodes are out of sight.
	MostUsualLoss = 0.8

	// Sigmas is how many standard deviations a count must lie from the expected one. By chance that is a few times in a million.
	Sigmas = 4.5
	// RareChance is the same bar for a run of hand-overs that are all lost.
	RareChance = 1e-6
	// RunRequests in a row must be lost to prove a stop.
	RunRequests = 8
	// RunPrompts is how many long prompts decode must compute during such a run.
	RunPrompts = 2
	// GraveRequests is the fewest lost hand-overs whose share pages. Below that, standard deviations say too little.
	GraveRequests = 20
	// MendedRequests show the end of a loss that is not grave.
	MendedRequests = 60

	// LostPerLong is the most lost hand-overs that one long prompt on decode accounts for. Decode
	// knows only the bucket of a prompt's size, and only when it ends, so it may recognise only half of them.
	LostPerLong = 2
	// OfferedForCause is the share of decode's long prompts under which prefill is taken never to have seen them.
	OfferedForCause = 1.0 / 4
	// HeldForCause is the share of the lost hand-overs that must stay on prefill to say that decode never asked for them.
	HeldForCause = 1.0 / 2
	// FreedForCause is the share under which they count as freed: decode asked, and the KV went unused.
	FreedForCause = 1.0 / 3
	// LostLegShare of the requests that wait on one side, or fewer, must wait on the other to say that it never got them.
	LostLegShare = 1.0 / 2
)

// LedgerWindows are the spans over which shares are judged: one for speed, and one for thin traffic.
var LedgerWindows = [...]time.Duration{2 * time.Minute, 10 * time.Minute}

// Offers is a prefill's side of the ledger. Counts are of requests, since kvscope first read the engine.
type Offers struct {
	Offered, Failed float64
	// Expired and Held are nil where the engine does not tell them.
	Expired, Held *float64
	// Latest has a time before each of the last RunRequests offers, newest first.
	Latest []time.Time
	// ComputedTokens and Seconds are the work that went into all its prompts.
	ComputedTokens, Seconds float64
}

// Receipts is a decode's side of the ledger. Counts are of requests, since kvscope first read the engine.
type Receipts struct {
	Received, Failed, Waiting float64
	// Long counts the prompts like those that are handed over, but which it computed itself.
	Long                           float64
	ReceivedTokens, ComputedTokens float64

	// No hand-over has reached it since DrySince, and it has served DryPrompts by itself, DryLong of them long.
	// Dry is false if the latest reading had one, so that more may have come since.
	Dry                 bool
	DrySince            time.Time
	DryPrompts, DryLong float64
}
