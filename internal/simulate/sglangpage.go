package simulate

import (
	"bytes"
	"fmt"
	"time"
)

var waitBounds = []float64{0.1, 0.4, 1, 2, 4, 10, 20, 40, 60, 80, 100, 200, 400}

// SGLangEngine is one side of an SGLangPair.
type SGLangEngine struct {
	Role string
	// Ranks is how many tensor-parallel schedulers each count every request.
	Ranks int
	// Queues has the requests by what they wait for, the oldest first.
	Queues map[string][]Waiter

	taken, allocated, moved, firstTokens, answers  Histogram
	aborted, failedEarly, failedLate, workedTokens float64
	open, queued, running                          float64
}

// Waiter is a request in a queue.
type Waiter struct {
	Number int
	Age    time.Duration
}

func newSGLangEngine(role string) *SGLangEngine {
	return &SGLangEngine{Role: role, Ranks: 1, moved: Histogram{Bounds: waitBounds}, answers: Histogram{Bounds: waitBounds}}
}

// checkHealth passes every stage with a fake transfer, and the front end does not count it.
func (e *SGLangEngine) checkHealth() {
	e.taken.observe(0, 1)
	e.allocated.observe(0, 1)
	e.moved.observe(0, 1)
	e.workedTokens++
}

func (e *SGLangEngine) answer(after time.Duration) { e.answers.observe(after.Seconds(), 1) }

// fail is answered like any other request.
func (e *SGLangEngine) fail(late bool, after time.Duration) {
	e.countFailure(late)
	e.firstTokens.observe(0, 1)
	e.answer(after)
}

// abort is never answered, and the scheduler takes it for a failure.
func (e *SGLangEngine) abort(late bool) {
	e.aborted++
	e.countFailure(late)
}

func (e *SGLangEngine) countFailure(late bool) {
	if late {
		e.failedLate++
	} else {
		e.failedEarly++
	}
}

// Page returns its reply to GET /metrics.
func (e *SGLangEngine) Page() []byte {
	var page bytes.Buffer
	labels := fmt.Sprintf("engine_type=%q,model_name=%q", e.Role, Model)
	sample := func(name, more string, value float64) {
		fmt.Fprintf(&page, "sglang:%s{%s%s} %g\n", name, labels, more, value)
	}
	histogram := func(name, more string, h *Histogram) {
		var below float64
		for i, bound := range h.Bounds {
			below += h.Buckets[i]
			sample(name+"_bucket", fmt.Sprintf(`%s,le="%g"`, more, bound), below)
		}
		sample(name+"_count", more, h.Count)
		sample(name+"_sum", more, h.Sum)
	}

	fmt.Fprintf(&page, "sglang:http_requests_active{endpoint=\"/generate\",method=\"POST\"} %g\n", e.open)
	sample("num_requests_total", "", e.answers.Count)
	sample("prompt_tokens_total", "", e.answers.Count*pairedPromptTokens)
	sample("num_aborted_requests_total", "", e.aborted)
	histogram("e2e_request_latency_seconds", "", &e.answers)
	if e.Role == "decode" {
		histogram("time_to_first_token_seconds", "", &e.firstTokens)
	}
	for i := range e.Ranks {
		rank := fmt.Sprintf(`,pp_rank="0",tp_rank="%d"`, i)
		stage := func(name string, h *Histogram) {
			histogram("per_stage_req_latency_seconds", rank+`,stage="`+name+`"`, h)
		}
		sample("max_total_num_tokens", rank, 1e6)
		sample("num_running_reqs", rank, e.running)
		sample("num_queue_reqs", rank, e.queued)
		sample("num_bootstrap_failed_reqs_total", rank, e.failedEarly)
		sample("num_transfer_failed_reqs_total", rank, e.failedLate)
		if e.Role == "decode" {
			sample("realtime_tokens_total", rank+`,mode="decode"`, e.workedTokens)
			stage("decode_prepare", &e.taken)
			stage("decode_bootstrap", &e.allocated)
			stage("decode_transferred", &e.moved)
		} else {
			sample("realtime_tokens_total", rank+`,mode="prefill_compute"`, e.workedTokens)
			stage("prefill_transfer_kv_cache", &e.moved)
		}
	}
	return page.Bytes()
}
