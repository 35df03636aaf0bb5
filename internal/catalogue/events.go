package catalogue

import (
	"cmp"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// DescribeVerdict returns a fault's summary and remedy: its own, or else those that fit its circumstances.
func DescribeVerdict(v *model.Verdict) (summary, remedy string) {
	summary, _ = Describe(v.Kind, v.Cause)
	// A cause from the config file has no remedy here.
	remedy = cmp.Or(v.Remedy, RemedyUnder(v.Circumstances, v.Kind, v.Cause), RemedyUnder(v.Circumstances, v.Kind, model.Undetermined))
	return cmp.Or(v.Summary, summary), remedy
}

// DescribeEvent is DescribeVerdict for a logged event.
func DescribeEvent(e *model.LogEvent) (summary, remedy string) {
	return DescribeVerdict(&model.Verdict{Kind: e.Kind, Cause: e.Cause, Summary: e.Summary, Remedy: e.Remedy, Circumstances: e.Circumstances})
}

// CompareCauses orders events as the catalogue does: causes before their
// symptoms. A cause from the config file comes first in its kind.
func CompareCauses(a, b model.LogEvent) int {
	position := func(e model.LogEvent) int {
		return slices.IndexFunc(Of(e.Kind).Causes, func(entry CauseEntry) bool { return entry.Cause == e.Cause })
	}
	return cmp.Or(a.Kind.Compare(b.Kind), cmp.Compare(position(a), position(b)))
}
