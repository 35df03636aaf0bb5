package handover

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// suspectedLoss raises transfer_partial from decode alone: KV still arrives, but decode computes more
// of the long prompts than it used to. That may be the router's choice, so it is never more than a warning.
type suspectedLoss struct {
	share.Episode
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
func (d *suspectedLoss) observe(step model.Work, seen share.Tally, side *decodeSide) {
	if !step.Sized || side.healthy.Arrived < minBaseline && !d.Raised {
		return
	}
	usual, fewest := side.usualLong().Share(), side.thresholds.MinRequests
	tolerated := usual + side.thresholds.PartialShare*(1-usual)
	if d.Raised {
		d.Recover(seen, (usual+tolerated)/2, tolerated, fewest)
		return
	}
	d.Accumulate(step.From, seen, tolerated, fewest)
	if !d.Open() {
		*d = suspectedLoss{}
		return
	}
	lasted := step.To.Sub(d.From)
	goesOn := step.Arrived > 0 && seen.Bad > 0 && lasted >= leastLossSpan && d.Lasts() && d.Excess >= fewest/2
	d.usual, d.Raised = usual, goesOn && share.Test{Fewest: fewest, Usual: (usual + tolerated) / 2}.Holds(d.Tally)
	if !d.Raised && lasted > longestDoubt {
		*d = suspectedLoss{}
	}
}

func (side *decodeSide) partialVerdict(e *detector.Engine, p *pool) model.Verdict {
	d := &side.partial
	switch {
	case !e.Account.Can.SizeComputed.Has && !p.now.hasBothSides():
		return detector.Blind(e.Account.Can.SizeComputed.Lacking())
	case !d.Raised || side.stopped.raised:
		return detector.Healthy()
	}
	verdict := detector.Fault(model.Undetermined, model.Warning,
		fmt.Sprintf("Decode computed %s of %s (%s) itself since %s.", wording.Number(d.Bad), wording.Count(d.Total, "long prompt"), wording.Percent(d.Share()), wording.Clock(d.From)),
		fmt.Sprintf("Before that it computed %s of them.", wording.Percent(d.usual)))
	verdict.Cause, verdict.CauseEvidence = p.causeOfSuspicion(nil)
	return verdict
}
