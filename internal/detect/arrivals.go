package detect

import (
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// mostPreempted is how many cache hits in a row may stand in for transfers. Beyond that, NIXL must show that it works.
const mostPreempted = 100

// countArrivals works out how many requests, and tokens, had their KV brought by NIXL. vLLM's
// external tokens do not say: they include a cache connector's hits, and loads that failed.
func (m *meter) countArrivals(step *traffic, e model.Engine, movedBytes, peerTokens float64) {
	m.pulled = m.pulled || m.totals.transfers > 0
	offloading := step.offloadBytes > 0 || m.offloaded
	m.offloaded = step.offloadBytes > 0
	step.otherConnector = offloading || e.Settings != nil && len(e.Settings.Connectors) > 1

	if m.pulls(e) {
		if !step.otherConnector {
			m.countUnreportedFailures(step)
		}
		step.arrived, step.receivedTokens = step.moved, step.externalTokens
		if step.moved == 0 && (step.otherConnector || step.failed > 0) {
			step.receivedTokens = 0
		} else if step.offloadBytes > 0 {
			step.receivedTokens *= movedBytes / (movedBytes + step.offloadBytes)
		}
	} else {
		m.countPushed(step, peerTokens, offloading)
	}

	step.arrivedTokens = step.receivedTokens
	if m.pulls(e) && m.totals.has(model.PromisedTokens) && !step.otherConnector && step.failed == 0 {
		step.arrivedTokens = step.askedTokens
	}
	elsewhere := step.externalTokens - step.receivedTokens
	if !step.otherConnector {
		step.computedTokens += elsewhere // vLLM books some failed loads as external, and recomputes them
		return
	}
	if step.arrived > 0 {
		m.preemptedInARow = 0
	}
	// Under MultiConnector the first child that offers any tokens takes the request, and NIXL only frees prefill's blocks.
	if asksNIXLFirst(e.Settings) || m.preemptedInARow >= mostPreempted && !m.countsAtEnd {
		step.unmovedTokens = min(elsewhere, step.askedTokens)
		return
	}
	hits := step.startedWith(elsewhere)
	if someComputed := step.computedTokens > step.started*step.blockTokens; someComputed && m.recent.arrivedTokens > 0 {
		hits = elsewhere * m.recent.arrived / m.recent.arrivedTokens
	}
	step.preempted += min(hits, max(0, step.started-step.arrived))
	m.preemptedInARow += step.preempted
}

// countUnreportedFailures serves vLLM before 0.21, which does not count failed handshakes, and before 0.15 withholds
// failures until the next success. They show as tokens that NIXL promised, and never moved, to requests that no longer wait.
func (m *meter) countUnreportedFailures(step *traffic) {
	if step.moved+step.failed > 0 || step.inherited {
		m.unkeptTokens = 0
		return
	}
	m.unkeptTokens += step.askedTokens
	life := &m.totals
	each := max(edges[tinyPrompt], life.askedTokens/max(1, life.started+life.waiting), m.recent.arrivedTokens/max(1, m.recent.arrived))
	// The requests that still wait may be larger than most.
	const sizeMargin = 2
	step.failed = math.Floor(min(step.started+step.errored, max(0, m.unkeptTokens/each-sizeMargin*step.waiting)))
	m.unkeptTokens -= step.failed * each
}

func asksNIXLFirst(settings *model.Settings) bool {
	return settings.Has(model.ConnectorPull, model.ConnectorPush) && settings.Connectors[0].Kind != model.ConnectorCache
}

// pulls reports whether the engine's own count of transfers shows its arrivals.
// In push mode, which is newer than tokens by source, that count moves on prefill.
func (m *meter) pulls(e model.Engine) bool {
	return m.totals.has(model.TransferBytes) && !e.Settings.Has(model.ConnectorPush) &&
		(m.pulled || e.Settings.Has(model.ConnectorPull) || !m.totals.bySource())
}

// countPushed goes by external tokens. Where offload hits are among them, it has to wait for the requests to end.
func (m *meter) countPushed(step *traffic, peerTokens float64, offloading bool) {
	m.countsAtEnd = (m.countsAtEnd || offloading) && m.totals.peerTokens == 0
	if m.countsAtEnd {
		if mostlyTransfers(step) && m.totals.loaded >= minRatioRequests {
			step.arrived = max(0, step.loaded-step.failed)
		} else if step.externalTokens > 0 {
			step.preempted = step.loaded // either kind settles a hand-over
		}
		step.receivedTokens = step.externalTokens * min(1, step.arrived/max(1, step.startedWith(step.externalTokens)))
		return
	}

	step.receivedTokens = step.externalTokens
	if m.totals.peerTokens > 0 {
		step.receivedTokens = peerTokens
	}
	if step.receivedTokens+step.loaded > 0 {
		m.pushed.remember(*step, recentRequests)
	}
	step.arrived = max(0, m.estimatePushed(step)-step.failed)
	if step.arrived == 0 {
		step.receivedTokens = 0
	}
}

// estimatePushed counts by the usual size of an arrival, since short prompts that skip prefill have few
// of the tokens. The requests that end show how many did arrive, which keeps the error from adding up.
func (m *meter) estimatePushed(step *traffic) float64 {
	if step.inherited && step.sized && step.receivedTokens > 0 {
		return max(1, step.startedLoaded())
	}
	m.unended -= step.loaded
	if step.receivedTokens == 0 {
		m.unended = min(m.unended, step.running)
		return 0
	}
	most := max(1, step.started-step.healthChecks())
	arrived := most
	if step.sized && m.pushed.loaded >= minRatioRequests {
		cancelled := max(0, step.started-step.finished-(step.running-m.runningBefore))
		estimate := step.receivedTokens * m.pushed.startedLoaded() / m.pushed.receivedTokens
		arrived = max(1, -m.unended, min(estimate, most, step.running+cancelled-m.unended))
	}
	if step.computedTokens <= step.started {
		arrived = step.started // nothing was computed but their last tokens
	}
	m.unended = min(m.unended+arrived, step.running)
	return arrived
}

// mostlyTransfers tells transfers from cache hits. Those come in whole blocks, and so
// leave a single token to compute about once for every fifteen times that they leave several.
func mostlyTransfers(t *traffic) bool {
	byChance := t.cacheLeftovers() / 10
	return t.loaded > byChance+2*math.Sqrt(byChance)
}
