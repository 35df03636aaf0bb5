package join

import (
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// logOf picks what a server's log says of the i-th engine of its page. What names none of them goes to the first.
func logOf(log model.Reading[[]model.LogBatch], page model.Page, i int) model.Reading[[]model.LogBatch] {
	if len(page) == 1 {
		return log
	}
	ofAnother := func(event model.LogEvent) bool {
		return i != max(0, slices.IndexFunc(page, func(m model.Metrics) bool { return m.Rank == event.DataParallelRank }))
	}
	log.Value = slices.Clone(log.Value)
	for j := range log.Value {
		batch := &log.Value[j]
		batch.Events = slices.DeleteFunc(slices.Clone(batch.Events), ofAnother)
		batch.Facts.EngineIDs = slices.DeleteFunc(slices.Clone(batch.Facts.EngineIDs), func(id string) bool { return !strings.HasSuffix(id, "_dp"+page[i].Rank) })
		if i > 0 {
			batch.Skipped = model.LogSkips{}
		}
	}
	return log
}
