package detect

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// suspectedStop raises transfer_stopped from decode alone: it computes long prompts, and no KV arrives.
// A router may choose that, so only time makes it critical, and it lapses when the prompts stop.
type suspectedStop struct {
	// spell is the traffic since the first of those prompts, and long is their number.
	spell traffic
	long  float64
	// began is when kvscope saw the first, and grew when it saw the latest.
	began, grew time.Time
	// lossBefore is the share of the long prompts that it was computing even before.
	lossBefore float64
	// afterHealth is false if it follows closely on another stop, or on a partial loss.
	afterHealth bool
	raised      bool
}

const (
	// A spell lapses after usualGaps times its mean gap between long prompts, within these bounds.
	usualGaps                = 8
	leastLapse, longestLapse = time.Minute, 5 * time.Minute
	// mostMonitoringRate, a second, bounds the long prompts that are put down to monitoring, which goes on when users sleep.
	mostMonitoringRate = 0.1
	// leastOfUsual is the least part of its lost hand-overs that a decode recognises by their size.
	leastOfUsual = 0.1
	// These bound how many long prompts in a row are put down to chance: in good health, and during a partial loss.
	longestUsualRun, longestLossyRun = 50, 200
)

// observe takes a step in which no KV arrived.
func (d *suspectedStop) observe(step traffic, in *intake) {
	if d.began.IsZero() {
		d.began, d.grew = step.to, step.to
		d.afterHealth = in.arrivals >= in.thresholds.MinRequests && !in.partial.raised || !in.witnessed
		computed := model.LostPerLong * max(0, in.partial.bad)
		d.lossBefore = computed / (computed + in.partial.total - in.partial.bad + 2*in.thresholds.MinRequests)
	}
	d.spell.add(step)
	// Until kvscope has seen good health, the engine's lifetime shows its short prompts. A fault in it only hides long ones.
	before := &in.healthy
	if _, known := spill(before, in.profile.doubtful()); !known {
		before = &in.recent
	}
	long, noise := in.profile.long(&d.spell, before)
	usual := in.usualLong()
	if in.healthy.seconds > 0 {
		const drift = 1.5
		long -= d.spell.seconds * drift * min(mostMonitoringRate, usual.bad/in.healthy.seconds)
	}
	if long > d.long && (step.computed.above[in.profile.doubtful()] > 0 || in.profile.longOnAverage(&step) > 0) {
		d.grew = step.to
	}
	d.long = long
	needed := max(in.thresholds.MinRequests, min(longestUsualRun, unlikelyRun(usual.share())), min(longestLossyRun, unlikelyRun(d.lossBefore)))
	// A stop leaves decode about as many long prompts as used to arrive. Far fewer are the largest of the short ones.
	tooFew := !d.raised && long < leastOfUsual*d.spell.started*in.recent.arrived/max(1, in.recent.started)
	d.raised = d.raised || !tooFew && long-noise >= needed
	if long <= 0 || tooFew && long >= needed || step.to.Sub(d.grew) > d.lapse() {
		*d = suspectedStop{}
	}
}

func (d *suspectedStop) lapse() time.Duration {
	if !d.raised {
		return longestLapse
	}
	return min(max(seconds(usualGaps*d.spell.seconds/d.long), leastLapse), longestLapse)
}

func (e *engine) suspectedStopVerdict(p *pool) model.Verdict {
	in := &e.intake
	d := &in.stopped
	if !d.raised {
		return model.Verdict{Judgement: model.Healthy}
	}
	verdict := fault(model.Undetermined, model.Warning,
		fmt.Sprintf("No KV has arrived %s, while decode computed %s tokens itself, in %s or more.",
			since(&d.spell), wording.Number(d.spell.computedTokens), wording.Count(d.long, "long prompt")))
	verdict.Cause, verdict.CauseEvidence = p.causeOfSuspicion(&d.spell)
	say := func(format string, args ...any) {
		verdict.Evidence = append(verdict.Evidence, fmt.Sprintf(format, args...))
	}
	if hidden := d.spell.externalTokens; hidden > 0 {
		say("external_kv_transfer still rose by %s tokens, but NIXL moved none of them.", wording.Number(hidden))
	}
	if !e.Metrics.Value.NIXL && !e.Metrics.Value.Lazy {
		say("The engine shows no NIXL series: check that it has a --kv-transfer-config, and no --kv-offloading-size, which replaces it.")
	}
	if in.everArrived {
		say("The prompts whose KV did arrive had %s uncached tokens on average.", wording.Number(in.profile.tokens))
	}

	patience := seconds(in.thresholds.BypassSeconds)
	switch {
	case in.everArrivals < in.thresholds.MinRequests && !in.thresholds.ShortPromptSet:
		say("It has received little or no KV, so the router's threshold may be higher still. Set short_prompt_tokens to that threshold and declare its role, and this will page.")
	case !in.everArrived && e.declaredRole() == "":
		say("Its role is not declared. If it is a decode engine, give it kv_role kv_consumer, or role: decode in kvscope's config file, " +
			"and this will page. If it serves alone, set role: aggregated.")
	case d.grew.Sub(d.began) < patience:
		say("A router may choose this for a while. It turns critical if it goes on for %s.", wording.Duration(patience))
	default:
		verdict.Severity = model.Critical
	}
	return verdict
}
