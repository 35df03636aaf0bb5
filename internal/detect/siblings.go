package detect

import (
	"fmt"
	"slices"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// withSiblings names the cause of stranded blocks where requests with n above 1 account for most of them.
// Prefill holds each sibling under an id of its own, and its reply tells decode of only one.
func (e *engine) withSiblings(verdict model.Verdict) model.Verdict {
	siblings := 1 - e.meter.parents()
	stranded := max(e.stranded.expired.share(), e.stranded.unclaimed.share(), e.stranded.expired.usual.share())
	if verdict.Judgement != model.Faulty || !slices.Contains(unfetchedCauses, verdict.Cause) || siblings < max(stranded/2, leastCancelled) {
		return verdict
	}
	verdict.Cause, verdict.Summary, verdict.Remedy = catalogue.SiblingsStranded, "", ""
	verdict.CauseEvidence = fmt.Sprintf("Of the requests that this engine has lately prefilled, %s are siblings of another, from an n above 1.", about(siblings))
	return verdict
}
