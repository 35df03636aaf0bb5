package alerts

import (
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// numbers are the thresholds of the rules. A query writes one as $name, and prose may write a share as $namePercent.
var numbers = map[string]float64{
	// The nodes judge their own ledgers by these too, and internal/model gives the reasons.
	"graveShare": model.GraveShare, "graveMargin": model.GraveMargin, "graveRequests": model.GraveRequests,
	"mendedShare": model.MendedShare, "mendedRequests": model.MendedRequests,
	"leastCancelled": model.LeastCancelled, "likelyCancelled": model.LikelyCancelled, "mostCancelled": model.MostCancelled,
	"sigmas": model.Sigmas, "lnRareChance": math.Log(model.RareChance), "mostUsualLoss": model.MostUsualLoss,
	"runRequests": model.RunRequests, "runPrompts": model.RunPrompts, "lostPerLong": model.LostPerLong,
	"offeredForCause": model.OfferedForCause, "heldForCause": model.HeldForCause, "freedForCause": model.FreedForCause,
	"lostLegShare": model.LostLegShare,

	// A new pool's history begins with so many samples like the present one, so that its first few do not settle its shares.
	"priorSamples": 3,
	// A node's values are as old as its last round, which by default comes this often.
	"roundSeconds": 5,
	// Two nodes' scrapes are up to 30 s apart, so their counts differ by what the traffic has changed in that time. A loss must be a multiple of that.
	"skewMargin": 1.5,
	// Offers go on if the last is at most this old: two scrapes and two rounds.
	"pauseSeconds": 40,
	// A few requests are in flight between the two sides at any time, so no fewer count.
	"inFlight": model.RunRequests / 2,
	// A ledger is open if this share of it is unaccounted for. It lies above what cancellations cost.
	"openShare": 0.35,
	// This share of the KV, computed twice, is worth a ticket even without proof.
	"twiceShare": TwiceShare,

	// Fewer failures than this may be one burst, such as the requests in flight when a peer restarts.
	"leastFailures": 8,
	// Hand-overs flow again once fewer than this share miss their KV. It leaves room for the requests in flight.
	"missedShare": 0.1,
	// One read after expiry may be a stray request. This many are a pattern.
	"suspectReads": 3,
	// Stranded blocks harm nobody in a cache that is this empty, and make requests wait in one that is this full.
	"emptyCache": 0.1, "fullCache": 0.95,

	// A mean over fewer transfers or requests than this says too little.
	"leastSample": 30,
	// This share of the peers, engines or transfers counts as nearly all, and allows one exception among four.
	"nearlyAll": 0.75,
	// Speeds in a healthy pool differ with the load, so an outlier must be this many times slower.
	"outlierFactor": 3,
	// Small transfers are slow in good health, so speeds are compared only if the sizes are at least this alike.
	"likeSize": 0.66,
	// A new engine is worse under these multiples of the others' transferred share and speed, which leave room for a change in the traffic.
	"worseShare": 0.75, "worseSpeed": 0.5,
	// Twice the ranks make twice the descriptors, so only more than that is worse.
	"worseDescriptors": 2.5,
	// An engine's start time is worked out from the boot time, and may move by this much without a restart.
	"startWobbleSeconds": 60,
	// A probe must succeed for this share of the time. A link that fails every other round falls short, and one restart of a peer does not.
	"probeShare": 0.75,
}

// TwiceShare of the needed KV, computed twice, raises a ticket and colours the dashboards.
const TwiceShare = 0.25
