package slow

import (
	"math"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/transfers"
	"github.com/kvscope/kvscope/internal/model"
)

// batch is a run of transfers that is judged as one, once it has enough of them.
type batch struct {
	transfers.BySize
	from time.Time
	// before is where the engine's own totals stood at that time.
	before model.TransferTotals
}

func newBatch(e *detector.Engine, from time.Time) batch {
	return batch{from: from, before: e.Account.Transfers}
}

// allowedBy returns the most time that the batch could take on a path as good as that of the reference.
//
// A transfer takes a fixed time plus one for each byte. So a smaller one never takes longer than a
// larger one, and one of twice the size takes at most twice as long. Any class of the reference with enough transfers gives such a bound.
func (b *batch) allowedBy(reference transfers.BySize, fewest float64) (seconds float64, known bool) {
	bounds := slices.Concat(reference[:], []transfers.Timing{reference.Total()})
	for _, class := range b.BySize {
		if class.Transfers <= 0 {
			continue
		}
		each := math.Inf(1)
		for _, bound := range bounds {
			if bound.Transfers >= fewest && bound.Bytes > 0 {
				each = min(each, bound.MeanSeconds()*max(1, class.MeanBytes()/bound.MeanBytes()))
			}
		}
		seconds += each * class.Transfers
	}
	return seconds, !math.IsInf(seconds, 1)
}

// isSlow judges the batch against the time that it was allowed. The least excess is for each transfer.
func (b *batch) isSlow(e *detector.Engine, allowed, ranks float64, leastExcess time.Duration) bool {
	all := b.Total()
	// Transfers that overlap share the link, so each takes longer on a link that is as fast as ever.
	took := min(all.Seconds, ranks*e.Now.Sub(b.from).Seconds())
	waited := all.Transfers * transfers.PollingDelay(b.before, e.Account.Transfers)
	return took > e.Policy.Thresholds.SlowFactor*allowed && all.Seconds-waited > allowed+all.Transfers*leastExcess.Seconds()
}
