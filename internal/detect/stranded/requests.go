package stranded

import (
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
)

// requests are what stranded ones are set against: all that finished, and the offers among them, which leave out health checks.
type requests struct {
	finished, offered detector.History
	// lifetime adds up all steps.
	lifetime struct{ finished, offered float64 }
}

// leastOffered is the share of offers below which an engine's users are taken to send prompts as small as health checks.
const leastOffered = 0.1

func (r *requests) noteRequests(step *model.Work, lease time.Duration) {
	r.finished.Add(step.To, step.Finished, lease)
	r.offered.Add(step.To, step.Offered, lease)
	if !step.Unwatched {
		r.lifetime.finished += step.Finished
		r.lifetime.offered += step.Offered
	}
}

// inUse counts those that finished in a span, unless it had only health checks. They go on while users sleep, and must not pass for a recovery.
func (r *requests) inUse(from, to time.Time) float64 {
	if r.offered.Between(from, to) <= 0 && r.lifetime.offered > leastOffered*r.lifetime.finished {
		return 0
	}
	return r.finished.Between(from, to)
}
