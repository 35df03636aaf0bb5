// Package transfers counts an engine's KV transfers for the detectors that judge them: by
// peer where the probes trace them, and else from the engine's own series. It judges nothing.
package transfers

import (
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
)

// Counter follows one engine's transfers.
type Counter struct {
	Traced
	// Round is what this round has added, from either source.
	Round Round
	// Earlier is set in the first round, to what the engine transferred before kvscope came.
	Earlier *BySize
	// ByMetrics is set if the last Round came from the engine's own series, which cover its ranks on other nodes too.
	ByMetrics bool

	// reported is the engine's own count at its last scrape, and tracedTo the end of the last Round that was traced.
	reported Timing
	tracedTo time.Time
}

// Round is the successful transfers of one span of time.
type Round struct {
	BySize
	// Counted is false if neither source had a new reading.
	Counted bool
	Span    time.Duration
	// PerRequest is how many transfers make a request.
	PerRequest float64
}

// Of returns the engine's Counter.
func Of(e *detector.Engine) *Counter { return detector.Of[*Counter](e) }

// Observe implements detector.Detector.
func (c *Counter) Observe(e *detector.Engine) {
	c.read(e)
	e.Report.Flows, e.Report.Departed = c.exported, c.departed

	step, reported := e.Account.Step, c.takeReported(e)
	c.Round = Round{PerRequest: c.Round.PerRequest}
	// The first step of a source that is back has the transfers that the other gave meanwhile, and is passed over.
	switch traced := c.Tracing(e); {
	case traced && !c.ByMetrics && c.Step != nil:
		c.Round, c.tracedTo = Round{SizesOf(*c.Step), true, c.Span, c.Ranks}, c.ReadAt
	case step == nil, step.From.Before(c.tracedTo):
	case !traced || c.ByMetrics:
		c.Round, c.ByMetrics = Round{reported, true, step.To.Sub(step.From), e.Account.Transfers.PerRequest}, true
	}
	if c.Tracing(e) && c.Step != nil {
		c.ByMetrics = false
	}
}

// Judge implements detector.Detector.
func (*Counter) Judge(*detector.Engine, *detector.Verdicts) {}

// takeReported returns what the engine's own series have added. They do not pair sizes with times, so all go by the mean size.
func (c *Counter) takeReported(e *detector.Engine) (added BySize) {
	step, totals := e.Account.Step, e.Account.Transfers
	c.Earlier = nil
	if step == nil || !e.Account.Can.TimeTransfers.Has {
		return added
	}
	now := Timing{totals.Count, totals.Bytes, totals.Seconds}
	rise := now
	rise.AddScaled(c.reported, -1)
	c.reported = now
	if !step.Restarted && rise.Transfers > 0 && rise.Bytes > 0 && rise.Seconds >= 0 {
		added[model.SizeClassOf(uint64(rise.MeanBytes()))] = rise
	}
	if step.Unwatched {
		c.Earlier = &added
		return BySize{}
	}
	return added
}
