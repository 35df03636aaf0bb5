package detect

import (
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// meter turns an engine's readings into steps of traffic. It hides restarts,
// versions, ranks, and the difference between pull and push.
type meter struct {
	// readAt is the time of the last reading seen, countedAt that of the last one used.
	readAt, countedAt time.Time
	model             string
	totals            totals
	lazy              bool
	// lost says which series has vanished from the page, if one has.
	lost  string
	ranks ranks

	// pulled is set once the engine itself has made a transfer, and pushed once
	// KV has clearly come without one.
	pulled, pushed bool
	// offloaded is set if the last step loaded from the offload tier: the tokens may show in this one.
	offloaded bool
	// backlog is how many waiting requests may have had their transfer already.
	backlog float64
	// owedTokens were promised to requests that have not yet reached their first token.
	owedTokens float64
	// lastPromise is the tokens promised in the last step, if NIXL moved nothing in it.
	lastPromise float64
}

// read returns the traffic since the last reading, or nil if there is nothing
// new to count. The first step is the engine's whole life so far.
func (m *meter) read(e model.Engine, role model.Role) *traffic {
	at := e.Metrics.Time
	if at.Equal(m.readAt) {
		return nil
	}
	m.readAt, m.model, m.lazy, m.lost = at, e.Model, e.Metrics.Value.Lazy, ""
	last, now := m.totals, totalsOf(e.Metrics.Value, &m.totals)

	first, restarted := m.countedAt.IsZero(), now.restartedSince(&last)
	if series, lost := now.lostSince(&last); lost && !restarted && last.started > 0 {
		m.lost = missingSeries(series)
		return nil // its traffic is counted when the series is back
	}
	if restarted {
		now = totalsOf(e.Metrics.Value, &totals{})
		m.backlog, m.owedTokens, m.lastPromise, m.pulled = 0, 0, 0, false
	}
	// After a restart, or once a series appears, differences mean nothing.
	if _, gained := last.lostSince(&now); restarted || gained && !first && !m.lazy && last.started > 0 {
		last = now
	}

	step := now.traffic
	step.addScaled(&last.traffic, -1)
	step.from, step.to, step.inherited, step.restarted = m.countedAt, at, first, restarted
	if first {
		step.from = startOfLife(&now, at)
	}
	step.seconds, step.runningBefore = max(0, at.Sub(step.from).Seconds()), last.running
	m.totals, m.countedAt = now, at

	m.settleTokens(&step)
	m.ranks.observe(&now, e.Settings, role)
	m.ranks.toRequests(&step, now.transfers-last.transfers)
	m.countArrivals(&step, e, now.peerTokens-last.peerTokens)
	return &step
}

// assumedAge stands in for the age of an engine that does not tell it.
const assumedAge = 24 * time.Hour

func startOfLife(life *totals, now time.Time) time.Time {
	if life.started == 0 {
		return now
	}
	if start := time.Unix(int64(life.startTime), 0); life.startTime > 0 && !start.After(now) {
		return start
	}
	return now.Add(-assumedAge)
}

// settleTokens removes what is only an effect of when each counter moves.
func (m *meter) settleTokens(step *traffic) {
	if !m.totals.bySource() {
		// Hits are counted at scheduling, and the prompt only at its first token.
		step.computedTokens -= m.owedTokens
		m.owedTokens = max(0, -step.computedTokens)
		if m.totals.waiting == 0 {
			m.owedTokens = 0 // what is left belonged to cancelled requests
		}
	}
	step.started -= step.errored
	for _, count := range step.counts() {
		*count = max(0, *count)
	}
}

// countArrivals works out how many requests had their KV brought by NIXL.
func (m *meter) countArrivals(step *traffic, e model.Engine, peerTokens float64) {
	m.pulled = m.pulled || m.totals.transfers > 0
	offloading := step.offloadBytes > 0 || m.offloaded
	m.offloaded = step.offloadBytes > 0
	step.otherConnector = offloading || e.Settings.Has(model.ConnectorCache)
	if !m.pulls(e) {
		step.arrived = max(0, m.pushedArrivals(step, peerTokens, offloading)-step.failed)
		return
	}

	// In a long queue, a request's KV comes well before its first token.
	queued, external := min(m.backlog, step.started), step.receivedTokens
	if m.totals.bySource() {
		if withExternal := step.startedWith(external); queued < withExternal {
			external *= 1 - queued/withExternal
		} else {
			queued, external = withExternal, 0
		}
		m.backlog = min(m.backlog+step.moved-queued, m.totals.waiting)
		if m.totals.askedTokens > 0 {
			external = min(external, step.askedTokens)
		}
	} else {
		// Any waiting request may be one of them, and the tokens come with the promise.
		if m.backlog = min(m.backlog-queued/2, m.totals.waiting); step.moved > 0 {
			m.backlog = m.totals.waiting
		}
		if m.discountQueued(step, queued); queued < step.started/2 {
			queued = 0 // too few to have been a queue
		}
		if external, m.lastPromise = m.lastPromise, 0; step.moved == 0 {
			m.lastPromise = step.askedTokens
		}
	}
	step.arrived = max(step.moved, queued)
	if step.moved == 0 && !cacheIsAskedFirst(e.Settings) {
		step.unmovedTokens = external
	}
}

// discountQueued is for versions that count hits at scheduling. As their queue
// drains, prompts that were transferred long ago would pass for computed.
func (m *meter) discountQueued(step *traffic, queued float64) {
	if life := &m.totals; queued > step.moved {
		requests := max(1, life.transfers/max(1, m.ranks.perTransfer), life.started/2)
		meanPrompt := (life.askedTokens + life.localHitTokens) / requests
		step.computedTokens = max(0, step.computedTokens-1.5*(queued-step.moved)*meanPrompt)
	}
}

// cacheIsAskedFirst reports whether a cache hit rightly keeps NIXL idle: under
// MultiConnector, the first child that offers any tokens takes the request.
func cacheIsAskedFirst(settings *model.Settings) bool {
	return settings.Has(model.ConnectorPull) && settings.Connectors[0].Kind != model.ConnectorPull
}

// pulls reports whether the engine's own count of transfers shows its arrivals.
// In push mode, which is newer than tokens by source, that count moves on prefill.
func (m *meter) pulls(e model.Engine) bool {
	return m.totals.has(model.TransferBytes) && !e.Settings.Has(model.ConnectorPush) &&
		(m.pulled || e.Settings.Has(model.ConnectorPull) || !m.totals.bySource())
}

// pushedArrivals goes by external tokens, unless offload hits are among them.
func (m *meter) pushedArrivals(step *traffic, peerTokens float64, offloading bool) float64 {
	m.pushed = m.pushed || m.totals.loaded >= minRatioRequests && mostlyLoaded(&m.totals.traffic)
	switch {
	case m.totals.peerTokens > 0:
		return step.startedWith(peerTokens)
	case !offloading:
		return step.startedWith(step.receivedTokens)
	case m.pushed && mostlyLoaded(step):
		return step.loaded
	default:
		return 0
	}
}

// mostlyLoaded tells transfers from cache hits. Those come in whole blocks, and
// so leave several tokens to compute far more often than one.
func mostlyLoaded(t *traffic) bool {
	leftovers := notComputedAbove(t, tinyPrompt) - t.loaded
	return t.loaded > leftovers/4
}

// lazyRequests is how many requests Ray may take to show all of an engine's series.
const lazyRequests = 1000

// lacksForIntake names what transfer_stopped and transfer_partial need and lack.
func (m *meter) lacksForIntake() string {
	life := &m.totals
	if m.lost != "" || m.lazy && life.started+life.finished < lazyRequests {
		return m.lost
	}
	for _, series := range []model.Series{model.FirstTokenSeconds, model.PromptSizes, model.PromptTokens, model.MaxTokens} {
		if !life.has(series) {
			return missingSeries(series)
		}
	}
	if !life.bySource() && !life.has(model.PromisedTokens) {
		return missingSeries(model.ExternalTokens)
	}
	return ""
}
