package detect

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// suspectedLoss raises transfer_partial from decode alone: KV still arrives, but decode computes more
// of the long prompts than it used to. That may be the router's choice, so it is never more than a warning.
type suspectedLoss struct {
	excess
	// usual is the share that it computed before.
	usual float64
}

const (
	// minBaseline is the fewest arrivals that say what is usual.
	minBaseline = 20
	// leastLossSpan outlasts a batch of direct calls.
	leastLossSpan = 30 * time.Second
	// longestDoubt ends an episode that proves nothing, so that it is learnt as usual.
	longestDoubt = 30 * time.Minute
)

// observe takes a step, with the long prompts that ended in it beside those that arrived.
func (d *suspectedLoss) observe(step traffic, seen tally, in *intake) {
	if !step.sized || in.healthy.arrived < minBaseline && !d.raised {
		return
	}
	usual := in.usualLong().share()
	tolerated := usual + in.thresholds.PartialShare*(1-usual)
	if d.raised {
		if d.recover(seen, (usual+tolerated)/2, tolerated, in.thresholds) {
			*d = suspectedLoss{}
		}
		return
	}
	d.accumulate(step.from, seen, tolerated, in.thresholds)
	if !d.open() {
		*d = suspectedLoss{}
		return
	}
	lasted := step.to.Sub(d.from)
	d.usual, d.raised = usual, step.arrived > 0 && seen.bad > 0 && lasted >= leastLossSpan &&
		d.bad >= in.thresholds.MinRequests && d.score >= in.thresholds.MinRequests/2 && d.exceeds((usual+tolerated)/2)
	if !d.raised && lasted > longestDoubt {
		*d = suspectedLoss{}
	}
}

func (e *engine) suspectedLossVerdict(p *pool) model.Verdict {
	d := &e.intake.partial
	switch {
	case !e.meter.totals.sized && e.meter.totals.finished > 0 && !p.seesBothSides():
		return model.Verdict{Missing: missingSeries(model.ComputedSizes)}
	case !d.raised || e.intake.stopped.raised:
		return model.Verdict{Judgement: model.Healthy}
	}
	verdict := fault(model.Undetermined, model.Warning,
		fmt.Sprintf("Decode computed %s of %s (%s) itself since %s.", wording.Number(d.bad), wording.Count(d.total, "long prompt"), wording.Percent(d.share()), wording.Clock(d.from)),
		fmt.Sprintf("Before that it computed %s of them.", wording.Percent(d.usual)))
	verdict.Cause, verdict.CauseEvidence = p.causeOfSuspicion(nil)
	return verdict
}
