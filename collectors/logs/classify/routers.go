package classify

import (
	"regexp"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

const stopped = model.TransferStopped

// routerRules are what llm-d, Dynamo, vllm-project/router, SGLang's gateway, production-stack and AIBrix
// log when a prompt gets no KV from prefill. Go's klog puts the message in quotes.
var routerRules = []rule{
	{
		match: `"?(?:(?:warning: )?missing 'kv_transfer_params' field in prefiller response|No kv_transfer_params found in prefill response|` +
			`Prefill response did not contain kv_transfer_params|no kv_transfer_params in prefill response)`,
		level: levelAny, role: router, kind: stopped, cause: catalogue.ParamsNotIssued,
	},
	{
		match: `"?(?:Remote prefill failed, falling back to decode-only|fallback to decode(?:"|$|\t))`,
		level: levelAny, role: router, kind: stopped, cause: catalogue.PrefillBypassed,
		remedy: "The router fell back on decode because prefill failed or was not there. Check that prefill is ready and registered with the router, " +
			"and give prefill's log to `kvscope explain`.",
	},
	{
		match: `"?(?:No deciders\.prefill configured|Prefix-based PD disabled)`,
		level: levelAny, role: router, kind: stopped, cause: catalogue.PrefillBypassed,
		remedy: "The router is set never to use prefill. In llm-d's EndpointPickerConfig, give the disaggregation handler a prefill decider, with nonCachedTokens above 0.",
	},
	{
		match: `"?(?:[Pp]refill request failed|prefill_request_failed|Remote prefill failed, failing request|Prefill server (?:failed \(CRITICAL\)|returned error status)|` +
			`Prefill failed(?:, aborting paired decode request| with status)|HTTP error in prefiller:)`,
		level: levelAny, role: router, kind: stopped, cause: catalogue.PrefillRequestFailed,
		summary: "The router's requests to prefill fail, so those prompts get no KV.",
	},
	{match: `Conditional disagg routing to decode worker`, level: levelAny, role: harmless, about: "prompts that the router chose to keep from prefill"},
	{match: `"?waiting for vLLM to be ready`, level: levelAny, role: harmless, about: "the sidecar's wait for vLLM to start"},
}

// clientError matches the status with which prefill refuses a bad request. A timeout or an overload is prefill's own.
var clientError = regexp.MustCompile(`(?i)(?:^|code|status|returned|prefiller)\W{0,3}4(?:0[0-79]|1\d|2[0-8])\b`)

// readRouterLine reports whether the line tells of a fault. Only a pasted log can be a router's.
func (c *Classifier) readRouterLine(l line, m *match) bool {
	refused := clientError.MatchString(l.message[m.spans[0]:]) || clientError.MatchString(l.status)
	if c.reading == nil || refused && m.cause == catalogue.PrefillRequestFailed {
		return false
	}
	c.merge(failureOf(l, m), c.now)
	return true
}
