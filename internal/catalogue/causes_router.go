package catalogue

import "github.com/kvscope/kvscope/internal/model"

// PrefillRequestFailed is a cause that only a router's log shows.
const PrefillRequestFailed model.Cause = "prefill_request_failed"

var routerCauses = []CauseEntry{{
	Cause:   PrefillRequestFailed,
	Meaning: "the router's requests to prefill fail",
	Harm:    "Most routers return the error to the client. Some go on to decode, which computes the prompt or waits for KV that never comes.",
	Confirm: "The router's log has a line such as 'prefill request failed', with prefill's address or status.",
	Remedy:  "Check that prefill is ready and that the router reaches its HTTP port. If it answers with an error, give its log to `kvscope explain`.",
}}
