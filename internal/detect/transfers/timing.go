package transfers

import (
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// Timing is a number of successful transfers, with their sizes and times added up.
type Timing struct {
	Transfers, Bytes, Seconds float64
}

// AddScaled adds a multiple of another.
func (t *Timing) AddScaled(other Timing, factor float64) {
	t.Transfers += factor * other.Transfers
	t.Bytes += factor * other.Bytes
	t.Seconds += factor * other.Seconds
}

// MeanBytes is the size of one transfer.
func (t Timing) MeanBytes() float64 { return t.Bytes / t.Transfers }

// MeanSeconds is the time of one transfer.
func (t Timing) MeanSeconds() float64 { return t.Seconds / t.Transfers }

// BySize is timings split by model.SizeClassOf.
type BySize [model.SizeClasses]Timing

// SizesOf returns a traced flow's timings.
func SizesOf(flow model.Flow) (sizes BySize) {
	for i, class := range flow.BySize {
		sizes[i] = Timing{float64(class.Transfers), float64(class.Bytes), class.Time.Seconds()}
	}
	return sizes
}

// AddScaled adds a multiple of another.
func (s *BySize) AddScaled(other BySize, factor float64) {
	for i := range s {
		s[i].AddScaled(other[i], factor)
	}
}

// Total adds up the classes.
func (s *BySize) Total() (all Timing) {
	for _, class := range s {
		all.AddScaled(class, 1)
	}
	return all
}

// Noticeable is the least extra time for each transfer that a user would feel beside a prefill.
const Noticeable = 50 * time.Millisecond

// PollingDelay is how much of a transfer's time, between two scrapes, may have been no fault of its link: an engine starts
// a transfer in one of its steps, and sees the end only in another. It is zero if the length of a step is not known.
func PollingDelay(before, now model.TransferTotals) (seconds float64) {
	mean := func(then, now model.Histogram) float64 {
		if now.Count < then.Count {
			then = model.Histogram{} // it has restarted
		}
		return max(0, now.Sum-then.Sum) / max(1, now.Count-then.Count)
	}
	// The gap between tokens is one step. A prefill has no gaps, but takes at least a step for a request.
	const steps = 2
	return steps * max(mean(before.TokenGaps, now.TokenGaps), mean(before.Prefills, now.Prefills))
}
