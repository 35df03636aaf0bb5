package catalogue

import "github.com/kvscope/kvscope/internal/model"

var engineHungEntry = KindEntry{
	Kind:    model.EngineHung,
	Meaning: "An engine holds running requests and makes no progress",
	Harm:    "Its requests never end, and neither do those that the router goes on sending: its /health may stay 200. A hung decode also strands their blocks on prefill.",
	Confirm: "`kvscope_requests_running` stays above 0, while `kvscope_served_prompt_tokens_total` and `kvscope_kv_cache_usage_ratio` stand still.",

	PageAlert:   "KVEngineHung",
	TicketAlert: "KVEngineStalled",
	Causes: []CauseEntry{{
		Cause: model.Undetermined,
		Remedy: "Take it out of the router's pool. Save `py-spy dump --pid PID` of its scheduler and of each worker, and look for an XID in dmesg " +
			"and for an NCCL timeout in its log. Then restart it.",
	}},
}
