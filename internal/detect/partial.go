package detect

import (
	"fmt"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// partialDetector raises transfer_partial when KV still arrives, but for a
// smaller share of the long prompts than it used to.
type partialDetector struct {
	excess
	// episode is all traffic since the share began to look high.
	episode traffic
	watched watched
}

const (
	// minBaseline is the fewest requests that say what used to arrive.
	minBaseline = 20
	// An episode this long that proves nothing is taken for the engine's normal.
	maxEpisodeRequests, maxEpisodeSteps = 200, 24
)

func (d *partialDetector) observe(step traffic, arriving bool, in *intake) {
	usual := usualShare(in)
	if (usual.total < minBaseline || in.lacksSizes()) && !d.raised {
		*d = partialDetector{}
		return
	}
	tolerated := usual.share() + in.thresholds.PartialShare*(1-usual.share())
	if !step.sized {
		tolerated = min(2*tolerated, (1+tolerated)/2) // sums of tokens are a noisy count
	}
	var seen tally
	seen.bad, seen.total = in.profile.owedAtEnd(&step)

	if d.raised {
		d.episode.add(step)
		d.watched.add(step)
		// Only arrivals confirm health; short prompts and idleness do not.
		if d.recover(seen, (usual.share()+tolerated)/2, tolerated, in.thresholds) {
			*d = partialDetector{}
		}
		return
	}
	if d.accumulate(step.from, seen, tolerated, in.thresholds); !d.open() {
		*d = partialDetector{}
		return
	}
	d.episode.add(step)
	d.watched.add(step)
	switch {
	case arriving && d.sustained(in.thresholds) && d.proven(in, usual, tolerated):
		d.raised = true
	case d.total > maxEpisodeRequests && d.steps > maxEpisodeSteps,
		d.bad >= in.thresholds.MinRequests && in.profile.longPrompts(&d.episode) < d.bad/4: // they were short
		*d = partialDetector{}
	}
}

// proven recounts the episode with every guard against short prompts and leftovers.
func (d *partialDetector) proven(in *intake, usual tally, tolerated float64) bool {
	p, missed := &in.profile, 0.0
	if d.episode.sized {
		missed = p.missedAtEnd(&d.episode)
	} else if p.meanIsLong(&d.episode) {
		missed = d.episode.started - d.episode.arrived
	}
	missed = min(missed, d.bad)
	seen := tally{missed, missed + d.total - d.bad}
	allowed := max(tolerated*seen.total, in.usual.probes(&d.episode))
	return missed-allowed >= in.thresholds.MinRequests-roundingSlack && differs(seen, usual)
}

func usualShare(in *intake) (usual tally) {
	if in.everArrived {
		usual.bad, usual.total = in.profile.owedAtEnd(&in.history)
		// Some long prompts that came without a transfer were spared only by the cache.
		spared := min(in.profile.longButCached(&in.history), in.thresholds.PartialShare*usual.total-usual.bad)
		usual.bad, usual.total = usual.bad+max(0, spared), usual.total+max(0, spared)
	}
	return usual
}

// lacksSizes reports whether a partial loss would hide among the prompts that
// the engine computes anyway, for want of the histogram that tells them apart.
func (in *intake) lacksSizes() bool {
	return in.usual.total > 0 && !in.history.sized && !in.usual.clean()
}

// recentShare is the share being missed now, held low while it rests on few requests.
func (d *partialDetector) recentShare(thresholds model.Thresholds) float64 {
	return d.bad / (d.total + thresholds.MinRequests)
}

func (e *engine) partialVerdict(p *pool) model.Verdict {
	in := &e.intake
	d := &in.partial
	if !d.raised && in.lacksSizes() {
		return model.Verdict{Missing: missingSeries(model.ComputedSizes)}
	}
	if !d.raised {
		return model.Verdict{Judgement: model.Healthy}
	}
	usual := usualShare(in)
	computed, owed := in.profile.owedAtEnd(&d.watched.traffic)
	cause, causeEvidence := p.cause(&d.watched, computed-usual.share()*owed, false, in.thresholds)
	return model.Verdict{
		Judgement: model.Faulty, Cause: cause, CauseEvidence: causeEvidence, Severity: model.Warning,
		Evidence: []string{
			fmt.Sprintf("%s of %s with long prompts (%s) got no KV from prefill %s.", wording.Number(d.bad), requests(d.total), wording.Percent(d.share()), since(&d.episode)),
			fmt.Sprintf("Decode computed %s prompt tokens itself in that time.", wording.Number(d.episode.computedTokens)),
			fmt.Sprintf("Before that, %s of such prompts arrived by transfer.", wording.Percent(1-usual.share())),
		},
	}
}
