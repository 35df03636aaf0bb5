package meter

import "github.com/kvscope/kvscope/internal/model"

// Series that only SGLang has. The schedulers' stages include health checks, and the front end's requests include those that failed.
const (
	// The front end's.
	Ended         model.Series = "sglang_ended"
	Aborted       model.Series = "sglang_aborted"
	Open          model.Series = "sglang_open"
	AnswerSeconds model.Series = "sglang_answer_seconds"

	// The schedulers', once for each request.
	FailedEarly  model.Series = "sglang_failed_early"
	FailedLate   model.Series = "sglang_failed_late"
	WorkedTokens model.Series = "sglang_worked_tokens"
	// A request passes these stages on decode: Taken in, Allocated its memory, and Moved. On prefill it passes only the last.
	Taken     model.Series = "sglang_taken"
	Allocated model.Series = "sglang_allocated"
	Moved     model.Series = "sglang_moved"
	// These gauges of prefill's are written only after a batch, so they lag in a stall.
	Unasked model.Series = "sglang_unasked"
	Sending model.Series = "sglang_sending"
)

// totals are what an engine has counted since it started.
type totals struct {
	ended, aborted, firstTokens, promptTokens float64
	failedEarly, failedLate, workedTokens     float64
	taken, allocated                          float64
	moved, answers, prefills                  model.Histogram
}

// totalsOf takes a series that is absent for zero, since SGLang writes each only once it has counted something.
func totalsOf(m model.Metrics) totals {
	c, h := m.Counters, m.Histograms
	return totals{
		ended: c[Ended], aborted: c[Aborted], firstTokens: h[model.FirstTokenSeconds].Count, promptTokens: c[model.PromptTokens],
		failedEarly: c[FailedEarly], failedLate: c[FailedLate], workedTokens: c[WorkedTokens],
		taken: h[Taken].Count, allocated: h[Allocated].Count,
		moved: h[Moved], answers: h[AnswerSeconds], prefills: h[model.PrefillSeconds],
	}
}

// hasStages is false where the series of the stages are missing or renamed. They appear with the first request that succeeds.
func hasStages(m model.Metrics) bool {
	has := func(series model.Series) bool { _, present := m.Histograms[series]; return present }
	return m.Counters[Ended] <= m.Counters[FailedEarly]+m.Counters[FailedLate] || has(Moved) && (m.Role != model.RoleDecode || has(Taken) && has(Allocated))
}

func (t *totals) failed() float64 { return t.failedEarly + t.failedLate }

// fellSince reports whether the counters began again.
func (t *totals) fellSince(last *totals) bool {
	return t.ended < last.ended || t.moved.Count < last.moved.Count || t.taken < last.taken || t.failed() < last.failed()
}

// longestSince bounds the largest value that a histogram has gained, by the edge of its bucket. It is zero if it has gained none.
func longestSince(now, last model.Histogram) float64 {
	for _, bucket := range now.Buckets {
		if now.Count > last.Count && now.Above(bucket.Bound) <= last.Above(bucket.Bound) {
			return bucket.Bound
		}
	}
	return now.Sum - last.Sum
}
