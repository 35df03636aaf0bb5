package detect

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// This file words what a pool's ledger shows, and joins it to what one engine suspects.

// intakeVerdict is a decode's verdict of transfer_stopped or transfer_partial. A proof takes the place of all suspicion.
func (e *engine) intakeVerdict(kind model.Kind, p *pool) model.Verdict {
	loss := p.ledger.loss
	recomputed := loss.kind == model.TransferStopped || loss.kind == model.TransferPartial
	switch {
	case recomputed && e.computesInLoss(p) && kind == loss.kind:
		return e.provedVerdict(p)
	case kind == model.TransferStopped:
		suspected := e.suspectedStopVerdict(p)
		if recomputed && loss.severity == model.Critical && suspected.Severity != model.Critical {
			return model.Verdict{Judgement: model.Healthy}
		}
		return suspected
	case recomputed:
		return model.Verdict{Judgement: model.Healthy}
	default:
		return e.suspectedLossVerdict(p)
	}
}

// computesInLoss leaves out the decodes that have had no part in a loss.
func (e *engine) computesInLoss(p *pool) bool { return !e.computedLongAt.Before(p.ledger.loss.from) }

func (e *engine) provedVerdict(p *pool) model.Verdict {
	loss := p.ledger.loss
	verdict := fault(cmp.Or(loss.cause, model.Undetermined), loss.severity, loss.evidence(),
		fmt.Sprintf("Decode computed about %s itself in that time.", wording.Count(max(loss.counts.long, p.now.dryLong), "long prompt")))
	unfetched := wording.Number(min(loss.counts.unfetched(), loss.counts.lost()))
	switch {
	case p.now.unissued != "":
		verdict.CauseEvidence = fmt.Sprintf("The memory of the prefill engine %s shows that it keeps no blocks for decode.", p.now.unissued)
	case loss.cause == catalogue.ParamsNotForwarded:
		verdict.CauseEvidence = fmt.Sprintf("Prefill still holds the blocks of about %s of them, or has let them expire.", unfetched)
	case loss.cause == catalogue.ParamsNotIssued:
		verdict.CauseEvidence = "Prefill neither holds their blocks nor lets them expire: it keeps none for decode."
	}
	if spell := &e.intake.dry; spell.externalTokens > 0 {
		verdict.Evidence = append(verdict.Evidence, fmt.Sprintf("external_kv_transfer still rose by %s tokens, but NIXL moved none of them.", wording.Number(spell.externalTokens)))
	}
	return verdict
}

func (l provedLoss) evidence() string {
	c := l.counts
	return fmt.Sprintf("The prefills in sight offered %s since %s, and the decodes in sight received %s: %s were lost.",
		wording.Count(c.offered, "hand-over"), wording.Clock(l.from), wording.Number(c.received), wording.Percent(c.of(c.lost()).share()))
}

// withStrandedLoss makes a prefill's verdict critical when the ledger shows that most of its pool's hand-overs reach nobody.
func (e *engine) withStrandedLoss(own model.Verdict, p *pool) model.Verdict {
	loss := p.ledger.loss
	// Its own share must agree, since hand-overs to other nodes' decodes are lost to this node's ledger too.
	share := max(e.stranded.expired.share(), e.stranded.unclaimed.share())
	if loss.kind != model.BlocksStranded || !e.offersKV() || own.Judgement != model.Faulty || share < model.GraveShare {
		return own
	}
	return backedBy(own, fault(loss.cause, loss.severity, loss.evidence()))
}

// causeOfSuspicion says what the pool's prefill shows of a decode that computes long prompts. spell is nil if KV still arrives.
func (p *pool) causeOfSuspicion(spell *traffic) (model.Cause, string) {
	switch {
	case p.now.unissued != "":
		return catalogue.ParamsNotIssued, fmt.Sprintf("The memory of the prefill engine %s shows that it keeps no blocks for decode.", p.now.unissued)
	case p.now.unread != "":
		return model.Undetermined, fmt.Sprintf("The metrics of %s cannot be read, so the hand-overs cannot be counted.", p.now.unread)
	case p.now.prefills == 0:
		return model.Undetermined, "No prefill engine of this pool is in sight, so whether hand-overs are lost shows only in Prometheus."
	case len(p.ledger.rounds) == 0:
		return model.Undetermined, ""
	}
	counts, from := p.ledger.within(p.seen, model.LedgerWindows[0])
	if spell != nil && !spell.inherited && p.now.lastOffer.Before(spell.from) {
		return catalogue.PrefillBypassed, "The prefills in sight have been offered none of these requests."
	}
	const leastWatched = 30 * time.Second
	loss := catalogue.Loss{Computed: counts.long, Lost: counts.lost() - p.ledger.excusedShare()*counts.offered}
	if p.seen.Sub(from) >= leastWatched && counts.long >= p.thresholds.MinRequests && catalogue.CauseOfLoss(loss) == catalogue.PrefillBypassed {
		return catalogue.PrefillBypassed, fmt.Sprintf("The prefills in sight offered %s since %s, and %s arrived, so they never saw the rest.",
			wording.Count(counts.offered, "hand-over"), wording.Clock(from), wording.Number(counts.received))
	}
	return model.Undetermined, ""
}
