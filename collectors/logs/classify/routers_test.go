package classify

import "testing"

func routerLines() map[string][]string {
	const klog, rust = "E0801 12:00:00.000000       1 connector.go:90] ", "2026-08-01T12:00:00.0Z ERROR router::pd: "
	return map[string][]string{
		"params_not_issued×1": {
			`{"level":"info","msg":"warning: missing 'kv_transfer_params' field in prefiller response"}`,
			"[2026-08-01 12:00:00,000] WARNING: Prefill response did not contain kv_transfer_params (request.py:1:router)",
			klog + `"no kv_transfer_params in prefill response (SHFS)" request_id="r"`, rust + "No kv_transfer_params found in prefill response",
		},
		"prefill_bypassed×1": {
			klog + `"fallback to decode" request_id="r"`, `{"msg":"fallback to decode"}`, rust + "Remote prefill failed, falling back to decode-only.",
			`{"level":"info","msg":"No deciders.prefill configured, P/D disaggregation disabled"}`, `{"level":"info","msg":"Prefix-based PD disabled (NonCachedTokens=0)"}`,
		},
		"prefill_request_failed×1": {
			`{"level":"error","msg":"prefill request failed","code":503}`, klog + `"prefill_request_failed" err="timeout"`, rust + "Remote prefill failed, failing request",
			rust + "Two-stage processing failed: Prefill request failed to http://10.0.0.1:8000: refused", rust + "Prefill server failed (CRITICAL) prefill_url=p",
			rust + "Prefill server returned error status prefill_url=p status=500", "[2026-08-01 12:00:00,000] ERROR: Prefill failed with status 429: busy",
		},
		"": {
			`{"level":"error","msg":"prefill request failed","code":400}`, "[2026-08-01 12:00:00,000] ERROR: Prefill failed with status 404: no such model",
			klog + `"request failed" body="prefill request failed"`, rust + "Bad request error=Prefill failed with status 500",
			rust + "Conditional disagg routing to decode worker", logged(1, "ERROR", "prefill request failed"),
		},
	}
}

func TestRoutersAreHeardOnlyInAPaste(t *testing.T) {
	for want, lines := range routerLines() {
		for _, text := range lines {
			if paste, live := brief(pasted(text)), brief(classify(text)); paste != want || live != "" {
				t.Errorf("got %q pasted and %q live, want %q and nothing, from:\n%s", paste, live, want, text)
			}
		}
	}
}
