// Package meter settles vLLM's series into a model.Account. It hides restarts,
// releases, ranks, cache connectors, and the difference between pull and push.
//
// When each series moves is in https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/metrics/loggers.py.
package meter

import (
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// Meter follows one engine.
type Meter struct {
	// readAt is the time of the last scrape seen, and countedAt that of the last one used.
	readAt, countedAt time.Time
	totals            totals
	recent            model.Work
	// lazy is set if a series appears only once it is recorded. vanished says which series the last scrape has lost.
	lazy     bool
	vanished string
	// owedTokens were promised to requests that have not yet reached their first token.
	owedTokens float64
	// mayBeChecks is how many more small prompts can be health checks.
	mayBeChecks float64

	ranks    ranks
	arrivals arrivals
	log      logFacts
	ignored  ignoredParams

	role model.Role
	// everArrived is set once KV has come, and everTraced once the probes have seen a transfer.
	everArrived, everTraced bool
}

// recentRequests is how many requests a meter's ratios rest on.
const recentRequests = 200

// Read implements detector.Meter.
func (m *Meter) Read(engine model.Engine) model.Account {
	e := view{&engine, m}
	m.log.read(e.Log)
	m.everTraced = m.everTraced || e.Trace.Up() && slices.ContainsFunc(e.Trace.Value, func(t model.Trace) bool { return len(t.Flows) > 0 })
	step := m.step(e)
	m.role = e.inferRole()

	account := e.account(step)
	arrived := step != nil && step.Arrived > 0 && account.Can.CountHandovers.Has
	m.everArrived = account.Part.Receives && (m.everArrived || arrived)
	return account
}

// step returns the work since the last scrape, or nil if there is nothing new to count.
func (m *Meter) step(e view) *model.Work {
	at, scrape := e.Metrics.Time, e.Metrics.Value
	if !e.Metrics.Up() || at.Equal(m.readAt) {
		return nil
	}
	m.readAt, m.lazy, m.vanished = at, scrape.Lazy, ""
	last, now := m.totals, totalsOf(scrape, &m.totals)

	first, fell := m.countedAt.IsZero(), now.fellSince(&last)
	restarted := fell || now.startMovedSince(&last)
	if series, lost := now.lostSince(&last); lost && !restarted && last.Started > 0 {
		m.vanished = missingSeries(series)
		return nil // this work is counted when the series is back
	}
	if restarted {
		now = totalsOf(scrape, &totals{})
		m.owedTokens, m.arrivals.unended, m.arrivals.pulled = 0, 0, false
	}
	_, gained := last.lostSince(&now)
	switch {
	case fell:
		last = totals{} // all that it has counted is new
	case restarted, gained && !first && !m.lazy && last.Started > 0:
		last = now // the counts may have been carried over, so differences mean nothing
	}

	step := now.Work
	step.AddScaled(&last.Work, -1)
	step.From, step.To, step.Unwatched, step.Restarted = m.countedAt, at, first, restarted
	if first {
		step.From = now.startOfLife(at)
	}
	step.Seconds = max(0, at.Sub(step.From).Seconds())
	m.totals, m.countedAt = now, at

	m.settleTokens(&step)
	m.ranks.observe(&now, e.Settings, m.role)
	m.ranks.toRequests(&step, now.transfers-last.transfers)
	m.arrivals.count(&step, e, &last)
	if !first {
		step.Offered = m.countOffers(&step)
	}
	m.recent.Remember(step, recentRequests)

	// Before 0.15 no series counts expiries, but each is logged.
	if !e.counts(model.ExpiredRequests).Has {
		step.Expired = m.log.expired
	}
	m.ignored.observe(m.log.ignoredParams, &step)
	m.log.expired, m.log.ignoredParams = 0, 0
	return &step
}

// countOffers tells the router's requests from health checks. Both ask for one token, but a health
// check's prompt is tiny, or small and seldom: a chat template makes some 30 tokens of a single word.
func (m *Meter) countOffers(step *model.Work) float64 {
	// The allowance carries over a little, since checks do not keep to the scrapes.
	const mostSaved = 2
	m.mayBeChecks = min(m.mayBeChecks, mostSaved) + model.MostHealthChecks*step.Seconds
	checks := min(step.Prompts.Between(model.TinyPrompt, model.SmallPrompt), m.mayBeChecks)
	m.mayBeChecks -= checks
	return max(0, min(step.OneToken(), step.Prompts[model.TinyPrompt])-checks-step.Errored)
}

// settleTokens removes what is only an effect of when each counter moves.
func (m *Meter) settleTokens(step *model.Work) {
	if !m.totals.bySource() {
		// Computed tokens are then the prompt's less the hits. Hits are counted when a request
		// is scheduled and the prompt at its first token, so the difference may go below zero for a while.
		step.ComputedTokens -= m.owedTokens
		m.owedTokens = max(0, -step.ComputedTokens)
		if m.totals.Waiting == 0 {
			m.owedTokens = 0 // what is left belonged to cancelled requests
		}
	}
	step.Started -= step.Errored
	for _, count := range step.Counts() {
		*count = max(0, *count)
	}
}

// logFacts is what the engine's log adds to its series.
type logFacts struct {
	model.LogFacts
	readAt time.Time
	// These count the logged requests that no step has taken yet.
	expired, ignoredParams float64
}

func (l *logFacts) read(log model.Reading[[]model.LogBatch]) {
	if log.Time.Equal(l.readAt) {
		return
	}
	l.readAt = log.Time
	for _, batch := range log.Value {
		l.LogFacts = batch.Facts
		for _, event := range batch.Events {
			switch {
			case event.Old:
			case event.Cause == catalogue.LeaseExpired:
				l.expired += float64(event.Count)
			case event.Cause == catalogue.ConnectorMissing:
				l.ignoredParams += float64(event.Count)
			}
		}
	}
}
