package detect

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// frozenDetector raises engine_hung. vLLM's API server goes on serving the last figures that the engine
// gave it, so a hang shows as running requests on a page that no longer changes.
type frozenDetector struct {
	last    progress
	since   time.Time
	frozen  stopwatch
	verdict model.Verdict
}

// progress has the figures of which at least one moves with each step. While a
// long prompt is computed in chunks, that is the cache in use.
type progress struct{ started, finished, generated, running, usage, transfers float64 }

const (
	// A batch on decode yields tokens many times a second, so it gets little time. Both multiply hung_seconds.
	batchPatience, promptPatience = 2, 5
	// A prompt may be computed in a single step. It is given promptSlack times what the engine's usual speed would take.
	promptSlack = 4
	// slowestSpeed, in tokens a second, stands in for that speed until it is known.
	slowestSpeed = 1000
)

func (e *engine) detectFrozen() {
	d, page, life := &e.frozen, e.Metrics.Value, &e.meter.totals
	now := progress{life.started, life.finished, page.Counters[model.GeneratedTokens], life.running, page.Gauges[model.CacheUsage], life.transfers}
	awake, tellsSleep := page.Gauges[model.Awake]
	if now != d.last || now.running == 0 || tellsSleep && awake == 0 {
		*d = frozenDetector{last: now, since: e.step.to}
	}
	d.verdict = model.Verdict{Judgement: model.Healthy}
	if d.frozen.reaches(e.longestStep(), true, e.step.to) {
		d.verdict = fault(model.Undetermined, model.Critical, fmt.Sprintf(
			"It has %s running, and has produced no token and taken no cache since %s.", requests(now.running), wording.Clock(d.since)))
	}
}

// longestStep is how long a healthy engine's page may stand still.
func (e *engine) longestStep() time.Duration {
	life, gauges := &e.meter.totals, e.Metrics.Value.Gauges
	patience := batchPatience * e.hungAfter()
	if e.role != model.RoleDecode || life.running <= 1 {
		patience = promptPatience * e.hungAfter()
	}
	speed := float64(slowestSpeed)
	if life.prefillSeconds > 0 {
		speed = max(speed, life.computedTokens/life.prefillSeconds)
	}
	promptTokens := gauges[model.CacheUsage] * gauges[model.CacheTokens] / max(1, life.running)
	return patience + seconds(promptSlack*promptTokens/speed)
}

func (e *engine) frozenVerdict() model.Verdict {
	var lacking string
	if _, known := e.Metrics.Value.Gauges[model.RunningRequests]; !known && !e.Metrics.Value.Lazy {
		lacking = missingSeries(model.RunningRequests)
	}
	return e.verdict(model.EngineHung, e.role != model.RoleAggregated, "", lacking, func() model.Verdict { return e.frozen.verdict })
}
