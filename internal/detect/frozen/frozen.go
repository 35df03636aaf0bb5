// Package frozen asks whether an engine has stopped stepping.
//
// The process that serves the metrics is not the one that computes, and it goes on serving the last
// figures that it was given. So a hang shows as running requests on scrapes that no longer change.
package frozen

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows one engine.
type Detector struct {
	last   progress
	since  time.Time
	still  detector.Stopwatch
	frozen bool
}

// progress has the figures of which at least one moves with each step. While a
// long prompt is computed in chunks, that is the cache in use.
type progress struct{ started, finished, generated, running, usage, transfers float64 }

const (
	// A batch on decode yields tokens many times a second, so it gets less time than a prompt. Both multiply hung_seconds.
	batchPatience, promptPatience = 2, 5
	// A prompt may be computed in a single step. It is given promptSlack times what the engine's usual speed would take.
	promptSlack = 4
	// slowestSpeed, in tokens a second, stands in for that speed until it is known.
	slowestSpeed = 1000
)

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	a := &e.Account
	if a.Step == nil {
		return
	}
	now := progress{a.Life.Started, a.Life.Finished, a.Load.GeneratedTokens, a.Life.Running, a.Load.CacheUsage, a.Transfers.Count}
	if now != d.last || now.running == 0 || a.Load.Asleep {
		*d = Detector{last: now, since: a.Step.To}
	}
	limit := longestStep(e)
	d.still.Note(true, a.Step.To, limit)
	d.frozen = d.still.Reached(limit)
}

// longestStep is how long a healthy engine's figures may stand still.
func longestStep(e *detector.Engine) time.Duration {
	life, load := &e.Account.Life, &e.Account.Load
	patience := float64(batchPatience)
	if e.Account.Role != model.RoleDecode || life.Running <= 1 {
		patience = promptPatience
	}
	speed := float64(slowestSpeed)
	if life.PrefillSeconds > 0 {
		speed = max(speed, life.ComputedTokens/life.PrefillSeconds)
	}
	promptTokens := load.CacheUsage * load.CacheTokens / max(1, life.Running)
	return detector.Seconds(patience*e.Policy.Thresholds.HungSeconds + promptSlack*promptTokens/speed)
}

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	if e.Metrics.Up() && e.Account.Role == model.RoleAggregated {
		verdicts.Add(model.EngineHung, detector.Healthy())
		return
	}
	verdicts.Add(model.EngineHung, e.FromMetrics(true, e.Account.Can.CountRunning, func() model.Verdict {
		if !d.frozen {
			return detector.Healthy()
		}
		return detector.Fault(model.Undetermined, model.Critical, fmt.Sprintf(
			"It has %s running, and has produced no token and taken no cache since %s.", wording.Requests(d.last.running), wording.Clock(d.since)))
	}))
}
