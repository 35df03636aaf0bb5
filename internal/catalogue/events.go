package catalogue

import (
	"cmp"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// DescribeEvent returns a logged event's summary and remedy: its own, or else those that fit its circumstances.
func DescribeEvent(e *model.LogEvent) (summary, remedy string) {
	summary, remedy = Describe(e.Kind, e.Cause)
	_, general := Describe(e.Kind, model.Undetermined)
	return cmp.Or(e.Summary, summary), cmp.Or(e.Remedy, RemedyUnder(e.Circumstances, e.Kind, e.Cause), remedy, general)
}

// CompareCauses orders events as the catalogue does: causes before their
// symptoms. A cause from the config file comes first in its kind.
func CompareCauses(a, b model.LogEvent) int {
	position := func(e model.LogEvent) int {
		return slices.IndexFunc(Of(e.Kind).Causes, func(entry CauseEntry) bool { return entry.Cause == e.Cause })
	}
	return cmp.Or(a.Kind.Compare(b.Kind), cmp.Compare(position(a), position(b)))
}
