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

	// recent is a fading sum of its steps.
	recent traffic

	// pulled is set once the engine itself has made a transfer.
	pulled bool
	// offloaded is set if the last step loaded from the offload tier: the tokens may show in this one.
	offloaded bool
	// preemptedInARow counts the cache hits that have stood in for transfers since the last one.
	preemptedInARow float64
	// unkeptTokens were promised since a transfer last ended.
	unkeptTokens float64
	// pushed is like recent, but of the steps with arrivals. unended of those have yet to end.
	pushed                 traffic
	unended, runningBefore float64
	// countsAtEnd is set while an arrival shows only when its request ends.
	countsAtEnd bool
	// owedTokens were promised to requests that have not yet reached their first token.
	owedTokens float64
}

// recentRequests is how many requests a meter's ratios rest on.
const recentRequests = 200

// parents is the share of the requests that are not siblings from an n above 1. A router may send
// n to both sides or only to decode, so the ledger balances only in the requests that clients sent.
func (m *meter) parents() float64 { return 1 - tally{m.recent.siblings, m.recent.finished}.share() }

// read returns the traffic since the last reading, or nil if there is nothing
// new to count. The first step is the engine's whole life so far.
func (m *meter) read(e model.Engine, role model.Role) *traffic {
	at := e.Metrics.Time
	if at.Equal(m.readAt) {
		return nil
	}
	m.readAt, m.model, m.lazy, m.lost = at, e.Model, e.Metrics.Value.Lazy, ""
	last, now := m.totals, totalsOf(e.Metrics.Value, &m.totals)

	first, fell := m.countedAt.IsZero(), now.fellSince(&last)
	restarted := fell || now.startMovedSince(&last)
	if series, lost := now.lostSince(&last); lost && !restarted && last.started > 0 {
		m.lost = missingSeries(series)
		return nil // its traffic is counted when the series is back
	}
	if restarted {
		now = totalsOf(e.Metrics.Value, &totals{})
		m.owedTokens, m.unended, m.pulled = 0, 0, false
	}
	_, gained := last.lostSince(&now)
	switch {
	case fell:
		last = totals{} // all that it has counted is new
	case restarted, gained && !first && !m.lazy && last.started > 0:
		last = now // the counts may have been carried over, so differences mean nothing
	}

	step := now.traffic
	step.addScaled(&last.traffic, -1)
	step.from, step.to, step.inherited, step.restarted = m.countedAt, at, first, restarted
	if first {
		step.from = startOfLife(&now, at)
	}
	step.seconds = max(0, at.Sub(step.from).Seconds())
	m.totals, m.countedAt, m.runningBefore = now, at, last.running

	m.settleTokens(&step)
	m.ranks.observe(&now, e.Settings, role)
	m.ranks.toRequests(&step, now.transfers-last.transfers)
	m.countArrivals(&step, e, max(0, now.movedBytes-last.movedBytes), max(0, now.peerTokens-last.peerTokens))
	m.recent.remember(step, recentRequests)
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

// lazyRequests is how many requests Ray may take to show all of an engine's series.
const lazyRequests = 1000

// lacksForLedger names a series without which hand-overs cannot be counted.
func (m *meter) lacksForLedger() string {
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
