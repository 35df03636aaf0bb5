package detect

import (
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// countArrivals works out how many requests had their KV brought by NIXL.
func (m *meter) countArrivals(step *traffic, e model.Engine, peerTokens float64) {
	m.pulled = m.pulled || m.totals.transfers > 0
	offloading := step.offloadBytes > 0 || m.offloaded
	m.offloaded = step.offloadBytes > 0
	step.otherConnector = offloading || e.Settings != nil && len(e.Settings.Connectors) > 1
	step.cacheMayWin = step.otherConnector && !asksNIXLFirst(e.Settings)
	if !m.pulls(e) {
		step.arrived = max(0, m.pushedArrivals(step, peerTokens, offloading)-step.failed)
		return
	}

	// In a long queue, a request's KV comes well before its first token. The
	// queue is not strictly in order, so it is taken to drain at half the pace.
	queued := min(m.backlog, step.started)
	if m.backlog = min(m.backlog-queued/2, m.totals.waiting); step.moved > 0 {
		m.backlog = m.totals.waiting
	}
	var external float64
	if m.totals.bySource() {
		queued, external = m.splitExternal(step, queued)
	} else {
		queued, external = m.splitPromised(step, queued)
	}
	if step.arrived = max(step.moved, queued); step.moved == 0 {
		step.unmovedTokens = external
	}
}

// splitExternal returns how many of the queued requests had external tokens,
// and the external tokens that they leave unexplained.
func (m *meter) splitExternal(step *traffic, queued float64) (arrived, unexplained float64) {
	withExternal := step.startedWith(step.receivedTokens)
	if queued >= withExternal {
		return withExternal, 0
	}
	unexplained = step.receivedTokens * (1 - queued/withExternal)
	if m.totals.askedTokens > 0 {
		unexplained = min(unexplained, step.askedTokens)
	}
	return queued, unexplained
}

// splitPromised does the same for versions that count hits only at scheduling.
// As their queue drains, prompts transferred long ago would pass for computed.
func (m *meter) splitPromised(step *traffic, queued float64) (arrived, unexplained float64) {
	if life := &m.totals; queued > step.moved {
		requests := max(1, life.transfers/max(1, m.ranks.perTransfer), life.started/2)
		meanPrompt := (life.askedTokens + life.localHitTokens) / requests
		const margin = 1.5 // the queued prompts may be larger than the mean
		step.computedTokens = max(0, step.computedTokens-margin*(queued-step.moved)*meanPrompt)
	}
	// A promise is given one more step to be kept.
	if unexplained, m.lastPromise = m.lastPromise, 0; step.moved == 0 {
		m.lastPromise = step.askedTokens
	}
	if queued < step.started/2 {
		return 0, unexplained // too few to have been a queue
	}
	return queued, unexplained
}

// asksNIXLFirst matters because, under MultiConnector, the first child that
// offers any tokens takes the request.
func asksNIXLFirst(settings *model.Settings) bool {
	return settings.Has(model.ConnectorPull) && settings.Connectors[0].Kind == model.ConnectorPull
}

// pulls reports whether the engine's own count of transfers shows its arrivals.
// In push mode, which is newer than tokens by source, that count moves on prefill.
func (m *meter) pulls(e model.Engine) bool {
	return m.totals.has(model.TransferBytes) && !e.Settings.Has(model.ConnectorPush) &&
		(m.pulled || e.Settings.Has(model.ConnectorPull) || !m.totals.bySource())
}

// pushedArrivals goes by external tokens, unless offload hits are among them.
func (m *meter) pushedArrivals(step *traffic, peerTokens float64, offloading bool) float64 {
	for _, span := range []*traffic{step, &m.totals.traffic} {
		m.pushed = m.pushed || span.loaded >= minRatioRequests && hasArrivals(span)
	}
	switch {
	case m.totals.peerTokens > 0:
		return step.startedWith(peerTokens)
	case !offloading:
		return step.startedWith(step.receivedTokens)
	case m.pushed && hasArrivals(step):
		return step.loaded
	default:
		return 0
	}
}

// hasArrivals tells transfers from cache hits. Those come in whole blocks, and so
// leave a single token to compute about once for every fifteen times that they leave several.
func hasArrivals(t *traffic) bool {
	byChance := t.cacheLeftovers() / 10
	return t.loaded > byChance+2*math.Sqrt(byChance)
}
