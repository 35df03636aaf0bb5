package detect

import (
	"fmt"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// failedDetector raises transfer_failed when a lasting share of the requests
// that tried a transfer failed.
type failedDetector struct {
	excess
	// recent fades, so that the severity follows a fault that gets worse.
	recent  tally
	errored float64
}

// criticalFailedShare is the share of failures that pages.
const criticalFailedShare = 0.5

func (d *failedDetector) observe(step traffic, thresholds model.Thresholds) {
	seen := tally{step.failed, step.failed + max(step.moved, step.arrived)}
	if d.raised {
		if d.recover(seen, thresholds.FailedShare/2, thresholds.FailedShare, thresholds) {
			*d = failedDetector{}
			return
		}
	} else if d.accumulate(step.from, seen, thresholds.FailedShare, thresholds); !d.open() {
		*d = failedDetector{}
		return
	}
	d.raised = d.raised || d.sustained(thresholds)
	d.errored += step.errored
	keep := 1 - min(0.5, seen.total/(8*thresholds.MinRequests))
	d.recent = tally{keep*d.recent.bad + seen.bad, keep*d.recent.total + seen.total}
}

func (d *failedDetector) verdict() model.Verdict {
	if !d.raised {
		return model.Verdict{Judgement: model.Healthy}
	}
	verdict := model.Verdict{Judgement: model.Faulty, Cause: model.Undetermined, Severity: model.Warning}
	if d.recent.share() >= criticalFailedShare {
		verdict.Severity = model.Critical
	}
	outcome := "No request ended in an error: vLLM recomputed the prompts or, with a hybrid model, may have answered from missing KV."
	if d.errored > 0 {
		outcome = fmt.Sprintf("%s ended in an error in that time.", requests(d.errored))
	}
	verdict.Evidence = []string{
		fmt.Sprintf("The KV transfer failed for %s of %s (%s) since %s.", wording.Number(d.bad), requests(d.total), wording.Percent(d.share()), wording.Clock(d.from)),
		outcome,
	}
	return verdict
}

// failedVerdict joins vLLM's count of failures to what shows of single transfers and peers.
func (e *engine) failedVerdict(unclear string) model.Verdict {
	counted := e.verdict(model.TransferFailed, e.usesNIXL(), unclear, e.lacks(model.FailedTransfers), e.failed.verdict)
	if counted.Judgement == model.Faulty {
		counted.Evidence = append(counted.Evidence, e.flows.worstPeer(e.failed.from)...)
	}
	// What only the trace or the log raised must not wait for a counter that is not there.
	if counted.Judgement == model.Blind && !e.failed.raised && (e.Trace.Up() && e.flows.ranks > 0 || e.hang.ended) {
		counted = model.Verdict{Kind: model.TransferFailed, Judgement: model.Healthy}
	}
	return firstFaulty(e.hang.verdict, e.lostPeerVerdict(), counted)
}
