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
	if step.inferred = !m.totals.bySource(); step.inferred {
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
