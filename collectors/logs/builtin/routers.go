package builtin

import (
	"regexp"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// routers has what llm-d, Dynamo, vllm-project/router, SGLang's gateway, production-stack and AIBrix
// log when a prompt gets no KV from prefill. Go's klog puts the message in quotes.
var routers = &rule.Set{Rules: []rule.Rule{
	{
		Match: `"?(?:(?:warning: )?missing 'kv_transfer_params' field in prefiller response|No kv_transfer_params found in prefill response|` +
			`Prefill response did not contain kv_transfer_params|no kv_transfer_params in prefill response)`,
		Level: unwrap.Info, Role: rule.Router, Kind: model.TransferStopped, Cause: catalogue.ParamsNotIssued,
	},
	{
		Match: `"?(?:Remote prefill failed, falling back to decode-only|fallback to decode(?:"|$|\t))`,
		Level: unwrap.Info, Role: rule.Router, Kind: model.TransferStopped, Cause: catalogue.PrefillBypassed,
		Remedy: "The router fell back on decode because prefill failed or was not there. Check that prefill is ready and registered with the router, " +
			"and give prefill's log to `kvscope explain`.",
	},
	{
		Match: `"?(?:No deciders\.prefill configured|Prefix-based PD disabled)`,
		Level: unwrap.Info, Role: rule.Router, Kind: model.TransferStopped, Cause: catalogue.PrefillBypassed,
		Remedy: "The router is set never to use prefill. In llm-d's EndpointPickerConfig, give the disaggregation handler a prefill decider, with nonCachedTokens above 0.",
	},
	{
		Match: `"?(?:[Pp]refill request failed|prefill_request_failed|Remote prefill failed, failing request|Prefill server (?:failed \(CRITICAL\)|returned error status)|` +
			`Prefill failed(?:, aborting paired decode request| with status)|HTTP error in prefiller:)`,
		Level: unwrap.Info, Role: rule.Router, Kind: model.TransferStopped, Cause: catalogue.PrefillRequestFailed, Read: readPrefillStatus,
		Summary: "The router's requests to prefill fail, so those prompts get no KV.",
	},
	{Match: `Conditional disagg routing to decode worker`, Level: unwrap.Info, Role: rule.Harmless, About: "prompts that the router chose to keep from prefill"},
	{Match: `"?waiting for vLLM to be ready`, Level: unwrap.Info, Role: rule.Harmless, About: "the sidecar's wait for vLLM to start"},
}}

// clientError matches the status with which prefill refuses a bad request. A timeout or an overload is prefill's own.
var clientError = regexp.MustCompile(`(?i)(?:^|code|status|returned|prefiller)\W{0,3}4(?:0[0-79]|1\d|2[0-8])\b`)

func readPrefillStatus(m *rule.Match, _ *rule.Failure, _ *rule.Memory) rule.Verdict {
	if clientError.MatchString(m.Line.Message[m.Start():]) || clientError.MatchString(m.Line.Status) {
		return rule.Ignored
	}
	return rule.Failed
}
