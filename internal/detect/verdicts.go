package detect

import (
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// This file makes verdicts, and joins those that several sources give of one kind.

// firstFaulty gives the first fault the evidence and the highest severity of all. Without a fault, it returns the last verdict.
func firstFaulty(verdicts ...model.Verdict) model.Verdict {
	last := verdicts[len(verdicts)-1]
	faults := slices.DeleteFunc(verdicts, func(v model.Verdict) bool { return v.Judgement != model.Faulty })
	if len(faults) == 0 {
		return last
	}
	joined := faults[0]
	joined.Kind = last.Kind
	for _, other := range faults[1:] {
		joined = backedBy(joined, other)
	}
	return joined
}

// backedBy adds another fault's evidence to a verdict, and gives it the higher severity.
func backedBy(verdict, other model.Verdict) model.Verdict {
	verdict.Evidence = slices.Concat(verdict.Evidence, other.Evidence)
	if other.Severity.Compare(verdict.Severity) > 0 {
		verdict.Severity = other.Severity
	}
	return verdict
}

func fault(cause model.Cause, severity model.Severity, evidence ...string) model.Verdict {
	return model.Verdict{Judgement: model.Faulty, Cause: cause, Severity: severity, Evidence: evidence}
}
