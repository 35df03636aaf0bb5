package logged

import (
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/path"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/model"
)

// This file decides when an episode is a finding, and when it is over.

const (
	// unansweredFor is how long a failure waits for a success to show that it was a passing one.
	unansweredFor = 5 * time.Second
	// longestLoad is how long a start without metrics may take to load its model, and so to repeat a fault.
	longestLoad = 30 * time.Minute
	// An engine logs its speed every ten seconds, for all the requests of that time. So fewer such
	// lines make a fault, and it takes longer to know that no more will come.
	fewestSpeedLines, speedPatience = 3, time.Minute
	// A fault is over after usualGaps times as many good requests as came between its failures.
	usualGaps = 5
)

func (ep *Episode) nature() catalogue.Nature { return catalogue.NatureOf(ep.Kind, ep.Cause) }

// isCondition reports whether the fault holds for the life of the process.
func isCondition(event model.LogEvent) bool {
	nature := catalogue.NatureOf(event.Kind, event.Cause)
	return nature == catalogue.Condition || nature == catalogue.Fatal
}

// mayBeLostPeer reports whether a peer's orderly end would explain it. A crash is the engine's own, unless that is just what it died of.
func (ep *Episode) mayBeLostPeer() bool {
	return ep.Cause == catalogue.PeerDisconnected || ep.nature() == catalogue.Passing && !ep.Fatal
}

// needsTransfers reports whether only KV that moves speaks against the fault, and not any request that ends.
func (ep *Episode) needsTransfers() bool {
	if ep.Cause == catalogue.ConnectorCrashed {
		return false // an engine that serves has got over its crash
	}
	return ep.Kind == model.HandshakeFailed || ep.Kind == model.TransferFailed || ep.Kind == model.TransportDegraded
}

// lasts reports whether the failures pass a test, and are more than one burst.
func (ep *Episode) lasts(test share.Test) bool {
	return ep.rounds >= share.LastingSteps && test.Holds(share.Of(float64(ep.Count), float64(ep.Count)+ep.among))
}

func (ep *Episode) isProved(e *detector.Engine) bool {
	test := share.Test{Fewest: e.MinRequests()}
	switch ep.Kind {
	case model.TransportDegraded:
		test.Fewest = fewestSpeedLines
	case model.TransferFailed:
		test.Share = e.Policy.Thresholds.FailedShare
	default:
	}
	lasting := ep.lasts(test) && ep.heard.Sub(ep.began) >= detector.PeerRestart
	unanswered := e.Now.Sub(ep.began) >= unansweredFor && ep.among == 0 && ep.since <= 0
	switch {
	case ep.nature() != catalogue.Passing:
		return true
	case ep.Cause == catalogue.LeaseExpired:
		return false // cancellations log it too, so expiries are judged by their share
	case ep.Cause == catalogue.SendersBlocked:
		// Cancellations log it too, minutes later and at no cost to anybody. It is a fault only while requests wait for their KV.
		return lasting && e.Metrics.Up() && e.Account.Load.Deferred >= e.MinRequests()
	case ep.Kind == model.TransferFailed:
		// The transfers in flight fail with every peer that restarts. A few are a fault only if the engine died of them.
		died := !e.Metrics.Up() && e.Metrics.Time.Sub(ep.heard) < detector.PeerRestart
		return lasting || unanswered && died
	case ep.Cause == catalogue.UnknownRequestNotified:
		return lasting // decode may send a notice twice
	default:
		return lasting || unanswered
	}
}

func (ep *Episode) isOver(e *detector.Engine) bool {
	quiet, neverScraped := e.Now.Sub(ep.heard), e.Metrics.Time.IsZero()
	if isCondition(ep.LogEvent) {
		// An engine that serves has got over whatever was fatal before kvscope came.
		survived := ep.Old && ep.nature() == catalogue.Fatal && e.Metrics.Up()
		return survived || !ep.outlived.IsZero() && (e.Account.Step != nil || neverScraped && e.Now.Sub(ep.outlived) > longestLoad)
	}
	needed := e.MinRequests()
	if ep.rounds > 1 {
		needed = max(needed, usualGaps*ep.among/float64(ep.Count))
	}
	patience := detector.PeerRestart + unansweredFor
	switch ep.Kind {
	case model.BlocksStranded:
		patience = max(patience, 2*e.Account.Lease.Duration) // its lines come a lease after their requests
	case model.TransportDegraded:
		patience = speedPatience
	default:
	}
	// Without metrics no good request is ever counted, so only time can end it.
	return ep.since >= needed && quiet >= patience || (!ep.raised || neverScraped) && quiet > longestLoad
}

// isContradicted reports whether the engine is seen not to have the fault that it logged. A line
// may be stale, forged or about something else, so what is seen wins, for as long as it is seen.
func (ep *Episode) isContradicted(e *detector.Engine) bool {
	route := path.Of(e)
	switch ep.Cause {
	case catalogue.SideChannelListenerDied:
		return e.Account.Part.Listens
	case catalogue.SideChannelPortInUse, catalogue.SideChannelAddressNotLocal:
		return e.Account.Part.Listens && !e.Account.Part.Paired // there these lines are of the bootstrap server, which is another socket
	case catalogue.LowThroughput:
		return route.IsFast()
	case catalogue.TCPFallback:
		return route.IsFast() || Of(e).totals.Facts.ZeroCopy
	case catalogue.EmulatedDataPath:
		// Emulation over an RDMA card is RDMA to every counter.
		overRDMA := ep.Circumstances.Has(model.StagesOnHost) && route.Likely() == model.PathRDMA
		return route.IsFast() && !overRDMA
	case catalogue.DescriptorsInflated:
		return e.Account.Can.TimePosts.Has // the metrics have the same figures, and their own detector
	case model.Undetermined:
		return ep.Kind == model.TransferFailed && e.Account.Part.OnlyCaches
	default:
		return false
	}
}
