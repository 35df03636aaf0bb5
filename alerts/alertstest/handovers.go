package alertstest

import (
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// This file has an engine's side of the ledger, as its node would have settled it.

const (
	prefillSeconds = 0.05
	toleratedLoss  = 0.1
)

func (e Engine) offers(p page, series namer) {
	p.counter(series("handovers_offered_total"), e.Requests)
	p.counter(series("handovers_failed_total"), e.Requests*e.Failing)
	p.counter(series("handovers_expired_total"), e.Expiring)
	p.gauge(series("handovers_held"), e.Held)
	p.counter(series("computed_tokens_total"), e.Requests*promptTokens*(1-e.Cached))
	p.counter(series("prefill_seconds_total"), e.Requests*prefillSeconds)
	for nth := 1; nth <= model.RunRequests; nth++ {
		age := series("handover_offer_age_seconds", "nth", strconv.Itoa(nth))
		switch {
		case e.Requests > 0:
			p.gauge(age, float64(nth)/e.Requests)
		case p.has(age):
			p.counter(age, 1)
		}
	}
	e.mutes(p, series)
}

func (e Engine) receipts(p page, series namer) {
	served, uncached := e.Requests*(1-e.Failing), promptTokens*(1-e.Cached)
	received, long, failed := served*(1-e.Computed), served*e.Computed, e.Requests*e.Failing
	p.counter(series("handovers_received_total"), received)
	p.counter(series("handovers_failed_total"), failed)
	p.gauge(series("handovers_waiting"), e.Queued)
	p.counter(series("long_prompts_computed_total"), long)
	p.counter(series("received_tokens_total"), received*uncached)
	p.counter(series("computed_tokens_total"), long*uncached+e.FollowUps*promptTokens*(1-followUpCached))
	// A hand-over that fails has reached the decode too.
	p.streak(series("handover_dry_seconds"), 1, received+failed > 0)
	p.streak(series("handover_dry_long_prompts"), long, received+failed > 0)
	p.gauge(series("tolerated_loss_ratio"), toleratedLoss)
	e.mutes(p, series)
}

func (e Engine) mutes(p page, series namer) {
	for _, mute := range e.Mutes {
		kind, cause, _ := strings.Cut(mute, "/")
		p.gauge(series("muted", "kind", kind, "cause", cause), 1)
	}
}
