// Package meter settles SGLang's series and queues into a model.Account.
//
// It goes by counters, since the gauges of the queues are written only after a batch, and so stand still in a stall:
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/managers/scheduler_components/metrics_reporter.py
package meter

import (
	"cmp"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// Meter follows one server, with all its data-parallel ranks.
type Meter struct {
	readAt time.Time
	totals totals
	// role is what its series last showed.
	role         model.Role
	life, recent model.Work

	// The schedulers and the front end count the same event a moment apart, and a scrape may come between. unmatched carries
	// the moves and failures that the front end has yet to answer, and the aborts that a scheduler has yet to count.
	unmatched struct{ moves, failures, aborts float64 }
	legs      model.Legs
	queues    queues
}

// recentRequests is how many requests the recent work stands for.
const recentRequests = 200

// Read implements detector.Meter.
func (m *Meter) Read(e model.Engine) model.Account {
	var step *model.Work
	if e.Metrics.Up() && hasStages(e.Metrics.Value) && !e.Metrics.Time.Equal(m.readAt) {
		m.role = roleOf(e.Metrics.Value)
		step = m.step(e.Metrics.Value, e.Metrics.Time)
	}
	return m.account(&e, step)
}

// roleOf also goes by the stages, since releases before 0.5.9 call every engine unified.
func roleOf(scrape model.Metrics) model.Role {
	switch {
	case scrape.Role != "":
		return scrape.Role
	case scrape.Histograms[Taken].Count > 0:
		return model.RoleDecode
	case scrape.Histograms[Moved].Count > 0:
		return model.RolePrefill
	default:
		return ""
	}
}

// step returns the work since the last scrape.
func (m *Meter) step(scrape model.Metrics, at time.Time) *model.Work {
	last, now := m.totals, totalsOf(scrape)
	step := &model.Work{From: cmp.Or(m.readAt, at), To: at, Unwatched: m.readAt.IsZero(), Restarted: now.fellSince(&last), Sized: true}
	if step.Restarted {
		*m, last = Meter{role: m.role}, totals{}
	}
	m.readAt, m.totals = at, now

	step.Seconds = max(0, at.Sub(step.From).Seconds())
	step.Finished, step.PromptTokens = now.ended-last.ended, now.promptTokens-last.promptTokens
	step.Running, step.Waiting = scrape.Gauges[model.RunningRequests], scrape.Gauges[model.WaitingRequests]
	step.Failed = m.countFailures(now.failed()-last.failed(), now.aborted-last.aborted)
	step.Errored = step.Failed
	if m.role == model.RoleDecode {
		failedAnswers := step.Failed + m.unmatched.failures
		step.Arrived = m.countDeliveries(now.firstTokens-last.firstTokens, now.moved.Count-last.moved.Count, step)
		step.Started, step.MultiToken = step.Arrived, step.Finished
		step.ReceivedTokens = step.PromptTokens * max(0, step.Finished-failedAnswers-probes(step)) / max(1, step.Finished)
		step.ExternalTokens, step.ArrivedTokens = step.ReceivedTokens, step.ReceivedTokens
	} else {
		step.Transferred = m.countDeliveries(step.Finished, now.moved.Count-last.moved.Count, step)
		step.Started, step.Offered = step.Finished, step.Transferred+step.Failed
		step.ComputedTokens, step.PrefillSeconds = now.workedTokens-last.workedTokens, now.prefills.Sum-last.prefills.Sum
	}
	m.life.Add(*step)
	m.recent.Remember(*step, recentRequests)
	m.legs = m.countLegs(scrape, &last, step)
	return step
}

// countFailures leaves out cancellations, which a scheduler may count as failures just after the front end has counted them as aborts.
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/managers/tokenizer_manager.py#L2006
func (m *Meter) countFailures(failures, aborts float64) float64 {
	cancelled := min(failures, m.unmatched.aborts+aborts)
	m.unmatched.aborts = min(aborts, m.unmatched.aborts+aborts-cancelled)
	return failures - cancelled
}

// countDeliveries needs two counts to agree. The schedulers' moves include health checks, which take a fake
// transfer, and the front end's answers include failures. A request that is among both was handed over.
func (m *Meter) countDeliveries(answers, moves float64, step *model.Work) float64 {
	u := &m.unmatched
	// The front end hears of a failure a moment after the scheduler has counted it.
	succeeded := answers - probes(step) - step.Failed - u.failures
	u.failures = min(step.Failed, max(0, -succeeded))
	delivered := max(0, min(succeeded, u.moves+moves))
	// Moves that no answer has matched are health checks, unless they are new or their requests still run or queue.
	u.moves = min(u.moves+moves-delivered, moves+step.Running+step.Waiting)
	return delivered
}

// probes are the health checks that pass the front end as requests, as Dynamo's do. They have a prompt of a token or two.
func probes(step *model.Work) float64 {
	const mostTokens = 2
	if step.PromptTokens <= mostTokens*step.Finished {
		return step.Finished
	}
	return 0
}
