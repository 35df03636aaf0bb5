package detect

import (
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file sets what an engine's log says against what is seen of the engine. A line may be
// stale, forged or about something else, so what is seen wins, for as long as it is seen.

// contradicts reports whether the engine is seen not to have the fault that it logged.
func (e *engine) contradicts(ep *episode) bool {
	switch ep.Cause {
	case catalogue.SideChannelListenerDied, catalogue.SideChannelPortInUse, catalogue.SideChannelAddressNotLocal:
		return e.isSeenListening()
	case catalogue.LowThroughput:
		return e.route.isFast()
	case catalogue.EmulatedDataPath:
		// Emulation over an RDMA card is RDMA to every counter.
		overRDMA := ep.Circumstances.Has(model.StagesOnHost) && e.route.likely() == model.PathRDMA
		return e.route.isFast() && !overRDMA
	case catalogue.DescriptorsInflated:
		// The page has the same figures, and its own detector judges them.
		_, timed := e.Metrics.Value.Histograms[model.PostSeconds]
		return timed
	case model.Undetermined:
		return ep.Kind == model.TransferFailed && e.hasOnlyCaches()
	default:
		return false
	}
}

// isSeenListening is false where each worker has a listener, since only the first is watched.
func (e *engine) isSeenListening() bool {
	perWorker := e.listensInWorkers() && (e.Settings == nil || e.Settings.TensorParallel > 1)
	return e.Sockets.Up() && !perWorker && e.listenerOn(e.sideChannelPort()).IsValid()
}

// hasOnlyCaches is true for an engine that has connectors, but none with a peer.
func (e *engine) hasOnlyCaches() bool {
	s := e.Settings
	return s.Has(model.ConnectorCache) && !s.HandsOver() && !e.usesNIXL()
}
