package detect

import (
	"fmt"
	"math"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// stoppedDetector raises transfer_stopped when enough requests in a row were
// owed a transfer, and none came.
type stoppedDetector struct {
	// run holds the steps since KV last arrived.
	run []traffic
	// lastArrival is the step before the run, in which a fault would have begun.
	lastArrival traffic
	// lossBefore is the share that was being missed even then.
	lossBefore float64

	raised bool
	// incident is all traffic since the first miss.
	incident         traffic
	watched          watched
	missed, recovery float64
}

const (
	// Older steps are merged, for the sake of thin traffic, until they hold enough to have told.
	maxRunSteps, maxRunRequests = 32, 1000
	// cacheRunFactor is how many hits in another connector count as one miss, at the least.
	cacheRunFactor = 8
)

func (d *stoppedDetector) observe(step traffic, arriving bool, in *intake) {
	if arriving {
		d.run, d.lastArrival, d.lossBefore = d.run[:0], step, in.partial.recentShare(in.thresholds)
		return
	}
	if step.idle() {
		return
	}
	if d.run = append(d.run, step); len(d.run) > maxRunSteps {
		if d.run[0].started > maxRunRequests {
			d.run[0] = traffic{}
		}
		d.run[0].add(d.run[1])
		d.run = slices.Delete(d.run, 1, 2)
	}

	usual := in.usual
	span, missed := d.worstSpan(&in.profile, usual, in.thresholds)
	needed := max(in.thresholds.MinRequests, unlikelyRun(d.lossBefore))
	if missed < needed-roundingSlack || usual.total > 0 && !differs(tally{missed, missed}, usual.tally) {
		return
	}
	*d = stoppedDetector{raised: true, incident: span, missed: missed}
	d.watched.add(span)
}

// roundingSlack keeps a count of 7.9, as estimates give, from waiting for a ninth request.
const roundingSlack = 0.25

// worstSpan returns the latest part of the run that has the most misses. Trying
// each start keeps an hour of short prompts from diluting the long ones after it.
func (d *stoppedDetector) worstSpan(p *profile, usual baseline, thresholds model.Thresholds) (worst traffic, most float64) {
	var span traffic
	extend := func(earlier traffic, limit float64) {
		if !span.to.IsZero() {
			earlier.add(span)
		}
		span = earlier
		if missed := min(limit, unusualMisses(p, &span, usual, thresholds)); missed > most+roundingSlack {
			worst, most = span, missed
		}
	}
	for _, step := range slices.Backward(d.run) {
		extend(step, math.Inf(1))
	}
	// The order within a step is unknown, so misses beside arrivals never suffice alone.
	if most >= 1-roundingSlack && !d.lastArrival.to.IsZero() {
		extend(d.lastArrival, most+thresholds.MinRequests-1)
	}
	return worst, most
}

// unusualMisses leaves out health checks, and the misses that good health explains.
func unusualMisses(p *profile, span *traffic, usual baseline, thresholds model.Thresholds) float64 {
	missed := p.missed(span, usual.clean())
	if span.cacheMayWin && span.unmovedTokens > 0 {
		// Such hits keep NIXL idle in good health too, so only a long run of them tells.
		recomputed := *span
		recomputed.unmovedTokens = 0
		weight := thresholds.MinRequests / max(cacheRunFactor*thresholds.MinRequests, unlikelyRun(usual.cachedShare))
		missed = max(p.missed(&recomputed, usual.clean()), weight*missed)
	}
	if !usual.oneToken {
		missed = min(missed, span.generations+span.running)
	}
	besideArrivals := 3 * usual.share() * span.finishedArrivals()
	return missed - max(besideArrivals, usual.probes(span))
}

// recover follows a raised fault, and reports whether enough KV has arrived to end it.
func (d *stoppedDetector) recover(step traffic, missed float64, thresholds model.Thresholds) bool {
	d.incident.add(step)
	d.watched.add(step)
	// It takes two steps, and more than a trickle beside the misses.
	d.recovery = max(0, d.recovery+min(step.arrived-missed/2, thresholds.MinRequests/2))
	if d.recovery < thresholds.MinRequests {
		return false
	}
	*d = stoppedDetector{}
	return true
}

// reconsider withdraws a finding that new thresholds would not have raised.
func (d *stoppedDetector) reconsider(in *intake) {
	span := d.incident
	span.longSteps = 0
	if d.raised && in.profile.missed(&span, true) < in.thresholds.MinRequests-roundingSlack {
		*d = stoppedDetector{}
	}
}

func (e *engine) stoppedVerdict(p *pool) model.Verdict {
	in := &e.intake
	d := &in.stopped
	if !d.raised {
		return model.Verdict{Judgement: model.Healthy}
	}
	incident := &d.incident
	d.missed = max(d.missed, in.profile.missed(incident, true))
	cause, causeEvidence := p.cause(&d.watched, in.profile.missed(&d.watched.traffic, true), true, in.thresholds)
	if askedInVain(incident) {
		cause = model.Undetermined
		causeEvidence = "Decode did ask for the KV, so the transfers themselves fail: search its log for 'NIXL transfer failure' and 'Handshake'."
	}

	verdict := model.Verdict{Judgement: model.Faulty, Cause: cause, CauseEvidence: causeEvidence, Severity: model.Critical}
	say := func(format string, args ...any) {
		verdict.Evidence = append(verdict.Evidence, fmt.Sprintf(format, args...))
	}
	say("%s with prompts over %s tokens got no KV from prefill %s.", requests(d.missed), wording.Number(edges[in.profile.prompts.floor]), since(incident))
	say("Decode computed %s prompt tokens itself in that time.", wording.Number(incident.computedTokens))
	if hidden := incident.unmovedTokens; hidden > 0 {
		say("external_kv_transfer still rose by %s tokens, but NIXL moved none of them.", wording.Number(hidden))
	}
	if usual := in.usual; usual.total > 0 && in.witnessed {
		if in.earlier.total > 0 && in.earlier.share() < usual.share() {
			usual = in.earlier
		}
		say("Before that, %s of such prompts arrived by transfer.", wording.Percent(1-usual.share()))
	}
	if in.everArrived && !in.witnessed {
		say("It may have begun earlier: kvscope has seen no KV arrive since it began to watch this engine.")
	}
	if in.everArrived && !in.thresholds.ShortPromptSet && cause == model.PrefillBypassed {
		say("If the router is meant to skip prefill for these sizes, set short_prompt_tokens.")
	}
	if !e.Metrics.Value.NIXL && !e.Metrics.Value.Lazy {
		say("The engine shows no NIXL series: check that it has a --kv-transfer-config, and no --kv-offloading-size, which replaces it.")
	}
	if !in.everArrived {
		say("It has never received KV, so what counts as long is a guess: set short_prompt_tokens if the router skips prefill for larger prompts.")
	}
	if doubt := e.reasonNotToPage(p); doubt != "" {
		verdict.Severity = model.Warning
		verdict.Evidence = append(verdict.Evidence, doubt)
	}
	return verdict
}

// reasonNotToPage says why a stop is not certain, or not harmful, enough to wake anyone.
func (e *engine) reasonNotToPage(p *pool) string {
	in := &e.intake
	incident, enough := &in.stopped.incident, in.thresholds.MinRequests
	busyPrefill := incident.pool.handedOff >= enough/2
	switch {
	case incident.otherConnector && incident.computedTokens < incident.unmovedTokens/4:
		return "Its cache connector supplied nearly all of these prompts, so little was recomputed."
	case in.everArrived:
		return ""
	case e.declaredRole() == "" && !busyPrefill:
		return "Its role is not declared. If it is a decode engine, give it kv_role kv_consumer, or role: decode in kvscope's config file, " +
			"and this will page. If it serves alone, set role: aggregated."
	case p.now.neverReceived <= p.now.receiving:
		return "Other engines of its pool on this node do receive KV."
	default:
		return ""
	}
}
