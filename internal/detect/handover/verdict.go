package handover

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/stranded"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	p := poolOf(e)
	for _, kind := range []model.Kind{model.TransferStopped, model.TransferPartial} {
		verdicts.Add(kind, e.FromMetrics(e.Account.Part.Receives, e.Account.Can.CountHandovers, func() model.Verdict { return d.verdict(e, kind, p) }))
	}

	// Stranded blocks page when most of a pool's hand-overs reach nobody. The prefill's own share
	// must agree, since hand-overs to other nodes' decodes are lost to this node's ledger too.
	loss := p.ledger.loss
	_, ownShare := stranded.Of(e).Stranded()
	if loss.kind == model.BlocksStranded && e.Account.Part.Offers && ownShare >= model.GraveShare {
		if own := verdicts.Fault(model.BlocksStranded, ""); own != nil {
			own.Severity = loss.severity
			detector.Say(own, "%s", loss.evidence())
		}
	}
}

// verdict is a decode's, of transfer_stopped or transfer_partial. A proof takes the place of all suspicion.
func (d *Detector) verdict(e *detector.Engine, kind model.Kind, p *pool) model.Verdict {
	loss := p.ledger.loss
	recomputed := loss.kind == model.TransferStopped || loss.kind == model.TransferPartial
	hadPart := !d.computedLongAt.Before(loss.from)
	switch {
	case kind == loss.kind && hadPart:
		return d.provedVerdict(e, p)
	case kind == model.TransferStopped:
		suspected := d.decode.stoppedVerdict(e, p)
		if recomputed && loss.severity == model.Critical && suspected.Severity != model.Critical {
			return detector.Healthy()
		}
		return suspected
	case recomputed:
		return detector.Healthy()
	default:
		return d.decode.partialVerdict(e, p)
	}
}

func (d *Detector) provedVerdict(e *detector.Engine, p *pool) model.Verdict {
	loss := p.ledger.loss
	verdict := detector.Fault(cmp.Or(loss.cause, model.Undetermined), loss.severity, loss.evidence())
	detector.Say(&verdict, "Decode computed about %s itself in that time.", wording.Count(max(loss.counts.long, p.now.dryLong), "long prompt"))
	sayUnmoved(&verdict, e, d.decode.dry.ExternalTokens)
	switch {
	case p.now.unissued != "":
		verdict.CauseEvidence = p.unissuedEvidence()
	case loss.cause == catalogue.ParamsNotForwarded:
		verdict.CauseEvidence = fmt.Sprintf("Prefill still holds the blocks of about %s of them, or has let them expire.", wording.Number(min(loss.counts.unfetched(), loss.counts.lost())))
	case loss.cause == catalogue.ParamsNotIssued:
		verdict.CauseEvidence = "Prefill neither holds their blocks nor lets them expire: it keeps none for decode."
	}
	return verdict
}

// sayUnmoved answers an operator who sees external tokens rise on a dashboard, and so doubts the finding.
func sayUnmoved(verdict *model.Verdict, e *detector.Engine, externalTokens float64) {
	if words := e.Account.Words; externalTokens > 0 {
		detector.Say(verdict, "%s still rose by %s tokens, but %s moved none of them.", words.ExternalTokens, wording.Number(externalTokens), words.Transport)
	}
}

func (l provedLoss) evidence() string {
	c := l.counts
	var others string
	if pending := c.failed + max(0, c.waiting); pending >= 1 {
		others = fmt.Sprintf(", while %s failed or still wait", wording.Number(pending))
	}
	return fmt.Sprintf("The prefills in sight offered %s since %s, and the decodes in sight received %s%s: %s were lost.",
		wording.Count(c.offered, "hand-over"), wording.Clock(l.from), wording.Number(c.received), others, wording.Percent(c.of(c.lost()).Share()))
}

func (p *pool) unissuedEvidence() string {
	return fmt.Sprintf("The memory of the prefill engine %s shows that it keeps no blocks for decode.", p.now.unissued)
}

// causeOfSuspicion says what the pool's prefill shows of a decode that computes long prompts. dry is nil if KV still arrives.
func (p *pool) causeOfSuspicion(dry *model.Work) (model.Cause, string) {
	switch {
	case p.now.unissued != "":
		return catalogue.ParamsNotIssued, p.unissuedEvidence()
	case p.now.unread != "":
		return model.Undetermined, fmt.Sprintf("The metrics of %s cannot be read, so the hand-overs cannot be counted.", p.now.unread)
	case p.now.prefills == 0:
		return model.Undetermined, "No prefill engine of this pool is in sight, so whether hand-overs are lost shows only in Prometheus."
	case p.now.unfinished > 0 && dry != nil && p.now.offeredNone(dry):
		return model.Undetermined, fmt.Sprintf("The prefills in sight have %s, and finish none: they may hang.", wording.Requests(p.now.unfinished))
	case len(p.ledger.rounds) == 0:
		return model.Undetermined, ""
	case dry != nil && !dry.Unwatched && p.now.offeredNone(dry):
		return catalogue.PrefillBypassed, "The prefills in sight have been offered none of these requests."
	}
	// In a shorter time, the long prompts that end on decode may have been offered before the ledger began.
	const leastWatched = 30 * time.Second
	recent, from := p.ledger.within(p.now.at, model.LedgerWindows[0])
	loss := catalogue.Loss{Computed: recent.long, Lost: recent.lost() - p.ledger.excusedShare()*recent.offered}
	if p.now.at.Sub(from) >= leastWatched && recent.long >= p.thresholds.MinRequests && catalogue.CauseOfLoss(loss) == catalogue.PrefillBypassed {
		return catalogue.PrefillBypassed, fmt.Sprintf("The prefills in sight offered %s since %s, and %s arrived, so they never saw the rest.",
			wording.Count(recent.offered, "hand-over"), wording.Clock(from), wording.Number(recent.received))
	}
	return model.Undetermined, ""
}
