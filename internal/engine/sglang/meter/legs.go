package meter

import (
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
)

// countLegs works out the queues that the gauges do not show. last are the totals at the step's beginning.
func (m *Meter) countLegs(scrape model.Metrics, last *totals, step *model.Work) model.Legs {
	now := &m.totals
	legs := model.Legs{At: step.To, Delivered: step.Delivered()}
	// A health check works on a token or two.
	works := now.workedTokens-last.workedTokens > model.TinyPrompt.Tokens()
	// Dynamo calls the engine without its HTTP server, which counts the open requests.
	open, countsOpen := scrape.Gauges[Open]

	var longest float64
	if m.role == model.RoleDecode {
		// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/decode.py
		legs.ForPeer = max(0, now.allocated-now.moved.Count-now.failedLate)
		forMemory := max(0, now.taken-now.allocated-now.failedEarly)
		if countsOpen {
			legs.ForPeer = min(legs.ForPeer, open)
			forMemory = min(forMemory, open-legs.ForPeer)
		}
		legs.Waiting, legs.Began, legs.Busy = legs.ForPeer+forMemory, now.allocated-last.allocated, works && forMemory > 0
		legs.Passed, longest = now.moved.Count-last.moved.Count, longestSince(now.moved, last.moved)
		legs.Missed = legs.Began + now.failedEarly - last.failedEarly - legs.Passed
	} else {
		// Prefill answers a request as soon as its KV has gone. So each open HTTP request still waits, for decode or for its turn to be computed.
		if !countsOpen {
			open = scrape.Gauges[Unasked] + scrape.Gauges[Sending] + step.Waiting + step.Running
		}
		legs.Waiting, legs.ForPeer, legs.Busy = open, max(0, open-step.Waiting), works
		legs.Began = max(0, open-m.legs.Waiting+step.Finished+now.aborted-last.aborted)
		legs.Missed = legs.Began - legs.Delivered
		// A request that timed out is answered too, and must not pass for a long wait that ended well.
		if step.Failed+m.unmatched.failures == 0 && step.Finished <= step.Transferred {
			legs.Passed, longest = step.Finished, longestSince(now.answers, last.answers)
		}
	}
	if !step.Unwatched {
		legs.LongestWait = detector.Seconds(longest)
	}
	return legs
}

// legsOf goes by the counters, with the true ages from the schedulers' memory, or by the memory alone.
func (m *Meter) legsOf(e *model.Engine, role model.Role, timeout time.Duration) *model.Legs {
	var legs model.Legs
	if e.State.Up() && len(e.State.Value) > 0 {
		legs = m.queues.read(e.State, role, timeout)
	}
	if e.Metrics.Up() && hasStages(e.Metrics.Value) {
		counted := m.legs
		counted.Ages = legs.Ages
		legs = counted
	}
	if legs.At.IsZero() {
		return nil
	}
	legs.Timeout = timeout
	return &legs
}
