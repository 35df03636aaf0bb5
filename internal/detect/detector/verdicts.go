package detector

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// Fault returns the verdict that something is wrong.
func Fault(cause model.Cause, severity model.Severity, evidence ...string) model.Verdict {
	return model.Verdict{Judgement: model.Faulty, Cause: cause, Severity: severity, Evidence: evidence}
}

// Healthy returns the verdict of a detector that can see, and sees nothing wrong.
func Healthy() model.Verdict { return model.Verdict{Judgement: model.Healthy} }

// Blind returns the verdict of a detector that cannot tell, for the reason given.
func Blind(missing string) model.Verdict { return model.Verdict{Missing: missing} }

// Say adds a sentence to a verdict's evidence.
func Say(verdict *model.Verdict, format string, args ...any) {
	verdict.Evidence = append(slices.Clip(verdict.Evidence), fmt.Sprintf(format, args...))
}

// WarnIf is the severity of a fault that is worth a ticket only if it hurts.
func WarnIf(hurts bool) model.Severity {
	if hurts {
		return model.Warning
	}
	return model.Info
}

// FromMetrics asks judge only if the question applies to the engine, and its metrics can answer it.
func (e *Engine) FromMetrics(applies bool, needs model.Capability, judge func() model.Verdict) model.Verdict {
	switch {
	case !e.Metrics.Up():
		return Blind("the engine's metrics cannot be read")
	case !applies && e.Account.Part.Unclear != "":
		return Blind(e.Account.Part.Unclear)
	case !applies:
		return Healthy()
	case !needs.Has:
		return Blind(needs.Lacking())
	default:
		return judge()
	}
}

// Join makes one verdict of two faults of a kind. The first names the cause, unless it knows none.
func Join(first, second model.Verdict) model.Verdict {
	if first.Cause == model.Undetermined {
		first, second = second, first
	}
	first.Evidence = slices.Concat(first.Evidence, second.Evidence)
	if second.Severity.Compare(first.Severity) > 0 {
		first.Severity = second.Severity
	}
	return first
}

// Verdicts joins what an engine's detectors say into one verdict for each kind.
//
// Any detector's fault is the engine's. The fault ends when every detector that saw it has stopped
// seeing it without going blind: another detector's Healthy does not clear what it never saw.
// Where there is no fault, one detector that can see is enough.
type Verdicts struct {
	kinds map[model.Kind]*opinions
	// author is the detector that is judging.
	author Detector
}

// opinions are the verdicts of one kind.
type opinions struct {
	// faults has one, or one for each cause where the kind is PerCause.
	faults  []model.Verdict
	healthy bool
	missing string
	// witnesses see the fault in this round, or saw it and are now blind. before are those of the last round.
	witnesses, before []Detector
}

// Add gives a verdict. A zero one says nothing.
func (v *Verdicts) Add(kind model.Kind, verdict model.Verdict) {
	o := v.of(kind)
	verdict.Kind = kind
	switch {
	case verdict.Judgement == model.Faulty:
		o.witnesses = append(o.witnesses, v.author)
		if known := v.Fault(kind, verdict.Cause); known != nil {
			*known = Join(*known, verdict)
		} else {
			o.faults = append(o.faults, verdict)
		}
	case verdict.Judgement == model.Healthy:
		o.healthy = true
	case verdict.Missing != "":
		o.missing = verdict.Missing
		if slices.Contains(o.before, v.author) {
			o.witnesses = append(o.witnesses, v.author)
		}
	}
}

// Uncovered says why a kind cannot be judged, should no other detector judge it. Unlike a Blind verdict, it keeps no fault open.
func (v *Verdicts) Uncovered(kind model.Kind, missing string) { v.of(kind).missing = missing }

// Fault returns the fault of a kind that has been added so far, for a later detector to
// amend; nil if there is none. The cause matters only where the kind is PerCause.
func (v *Verdicts) Fault(kind model.Kind, cause model.Cause) *model.Verdict {
	for i := range v.of(kind).faults {
		if fault := &v.kinds[kind].faults[i]; !kind.PerCause() || fault.Cause == cause {
			return fault
		}
	}
	return nil
}

// Faults returns all the faults that have been added so far.
func (v *Verdicts) Faults() (faults []*model.Verdict) {
	for _, kind := range model.Kinds {
		for i := range v.of(kind).faults {
			faults = append(faults, &v.kinds[kind].faults[i])
		}
	}
	return faults
}

// Joined returns a kind's verdict as it stands so far.
func (v *Verdicts) Joined(kind model.Kind) (joined model.Verdict) {
	switch o := v.of(kind); {
	case len(o.faults) > 0 && kind.PerCause():
		joined = model.Verdict{Judgement: model.Faulty, Causes: o.faults}
	case len(o.faults) > 0:
		joined = o.faults[0]
	case len(o.witnesses) == 0 && (o.healthy || len(o.before) > 0):
		joined = Healthy()
	default:
		joined = Blind(cmp.Or(o.missing, "no detector can judge that on this kind of engine"))
	}
	joined.Kind = kind
	return joined
}

// Ask lets one of an engine's detectors judge.
func (v *Verdicts) Ask(d Detector, e *Engine) {
	v.author = d
	d.Judge(e, v)
}

// Close ends a round, and returns the verdict of each kind.
func (v *Verdicts) Close() []model.Verdict {
	joined := make([]model.Verdict, 0, len(model.Kinds))
	for _, kind := range model.Kinds {
		joined = append(joined, v.Joined(kind))
		*v.of(kind) = opinions{before: v.of(kind).witnesses}
	}
	return joined
}

func (v *Verdicts) of(kind model.Kind) *opinions {
	if v.kinds == nil {
		v.kinds = map[model.Kind]*opinions{}
	}
	if v.kinds[kind] == nil {
		v.kinds[kind] = &opinions{}
	}
	return v.kinds[kind]
}
