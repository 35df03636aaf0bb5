package handover

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// suspectedStop raises transfer_stopped from decode alone: it computes long prompts, and no KV arrives.
// A router may choose that, so only time makes it critical, and it lapses when the prompts stop.
type suspectedStop struct {
	// work is the traffic since the first of those prompts, and long is their number.
	work model.Work
	long float64
	// began is when kvscope saw the first, and grew when it saw the latest.
	began, grew time.Time
	// lossBefore is the share of the long prompts that it was computing even before.
	lossBefore float64
	raised     bool
}

const (
	// A suspicion lapses after usualGaps times its mean gap between long prompts, within these bounds.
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
func (d *suspectedStop) observe(step model.Work, side *decodeSide) {
	if d.began.IsZero() {
		d.began, d.grew = step.To, step.To
		computed := model.LostPerLong * max(0, side.partial.Bad)
		d.lossBefore = computed / (computed + side.partial.Total - side.partial.Bad + 2*side.thresholds.MinRequests)
	}
	d.work.Add(step)
	// Until kvscope has seen good health, the engine's lifetime shows its short prompts. A fault in it only hides long ones.
	before := &side.healthy
	if _, known := spill(before, side.profile.doubtful()); !known {
		before = &side.recent
	}
	long, noise := side.profile.long(&d.work, before)
	usual := side.usualLong()
	if side.healthy.Seconds > 0 {
		const drift = 1.5 // its rate may have risen since
		long -= d.work.Seconds * drift * min(mostMonitoringRate, usual.Bad/side.healthy.Seconds)
	}
	if long > d.long && (step.Computed[side.profile.doubtful()] > 0 || side.profile.longOnAverage(&step) > 0) {
		d.grew = step.To
	}
	d.long = long
	needed := max(side.thresholds.MinRequests, min(longestUsualRun, share.UnlikelyRun(usual.Share())), min(longestLossyRun, share.UnlikelyRun(d.lossBefore)))
	// A stop leaves decode about as many long prompts as used to arrive. Far fewer are the largest of the short ones.
	tooFew := !d.raised && long < leastOfUsual*d.work.Started*side.recent.Arrived/max(1, side.recent.Started)
	d.raised = d.raised || !tooFew && long-noise >= needed
	if long <= 0 || tooFew && long >= needed || step.To.Sub(d.grew) > d.lapse() {
		*d = suspectedStop{}
	}
}

func (d *suspectedStop) lapse() time.Duration {
	if !d.raised {
		return longestLapse
	}
	return min(max(detector.Seconds(usualGaps*d.work.Seconds/d.long), leastLapse), longestLapse)
}

func (side *decodeSide) stoppedVerdict(e *detector.Engine, p *pool) model.Verdict {
	d := &side.stopped
	if !d.raised {
		return detector.Healthy()
	}
	since := "since " + wording.Clock(d.work.From)
	if d.work.Unwatched {
		since = "since the engine started"
	}
	verdict := detector.Fault(model.Undetermined, model.Warning,
		fmt.Sprintf("No KV has arrived %s, while decode computed %s tokens itself, in %s or more.",
			since, wording.Number(d.work.ComputedTokens), wording.Count(d.long, "long prompt")))
	verdict.Cause, verdict.CauseEvidence = p.causeOfSuspicion(&d.work)
	say := func(format string, args ...any) { detector.Say(&verdict, format, args...) }
	sayUnmoved(&verdict, e, d.work.ExternalTokens)
	if hint := e.Account.Words.NoConnector; hint != "" {
		say("%s", hint)
	}
	if side.everArrived {
		say("The prompts whose KV did arrive had %s uncached tokens on average.", wording.Number(side.profile.tokens))
	}

	patience := detector.Seconds(side.thresholds.BypassSeconds)
	switch {
	case side.everArrivals < side.thresholds.MinRequests && !side.thresholds.ShortPromptSet:
		say("It has received little or no KV, so the router's threshold may be higher still. Set short_prompt_tokens to that threshold and declare its role, and this will page.")
	case !side.everArrived && e.Account.DeclaredRole == "":
		say("Its role is not declared. If it is a decode engine, give it %s, or role: decode in kvscope's config file, "+
			"and this will page. If it serves alone, set role: aggregated.", e.Account.Words.DeclareDecode)
	case d.grew.Sub(d.began) < patience:
		say("A router may choose this for a while. It turns critical if it goes on for %s.", wording.Duration(patience))
	case side.everArrivals >= side.thresholds.MinRequests && !side.thresholds.ShortPromptSet && !side.missesArrivals(&d.work):
		say("Few of these prompts are as large as those that used to have KV, so the gap may be chance. It turns critical when more of those come.")
	default:
		verdict.Severity = model.Critical
	}
	return verdict
}
