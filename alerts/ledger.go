package alerts

// The ledger's series, by cluster and pool. Tokens are per second.
// PrefilledTokens = ReceivedTokens + CachedTokens + WastedTokens, where all of decode's prompts pass through prefill.
const (
	PrefilledTokens  = "pool:kvscope_prefilled_tokens:rate2m"
	ReceivedTokens   = "pool:kvscope_received_tokens:rate2m"
	CachedTokens     = "pool:kvscope_cached_tokens:rate2m"
	ComputedTokens   = "pool:kvscope_computed_tokens:rate2m"
	WastedTokens     = "pool:kvscope_wasted_tokens:rate2m"
	TwiceTokens      = "pool:kvscope_computed_twice_tokens:rate2m"
	TwiceRatio       = "pool:kvscope_computed_twice:ratio_rate2m"
	TransferredRatio = "pool:kvscope_transferred:ratio_rate2m"
	FailedRatio      = "pool:kvscope_failed_transfers:ratio_rate2m"
)

// The ledger's series by engine.
const (
	EngineReceivedTokens = "engine:kvscope_received_tokens:rate2m"
	EngineComputedTokens = "engine:kvscope_computed_tokens:rate2m"
	EngineFailedRatio    = "engine:kvscope_failed_transfers:ratio_rate2m"
)

// perSecond sums, so that a kvscope that comes back at another address continues its engines' rates.
func perSecond(selector string) string { return "sum by ($engine) (rate(" + selector + "[2m]))" }

// hadRole also matches an engine that has just left, whose tokens the other side's rate still has.
func hadRole(roles string) string {
	return `last_over_time(kvscope_engine_info{role=~"` + roles + `"}[2m])`
}

const received = `# external_kv_transfer also counts offload hits and failed loads, so it is void where nothing arrives.
0 * $decoded and on ($engine) (
  kvscope_finding{kind=~"transfer_stopped|transfer_failed|handshake_failed"}
  unless on ($engine) $transfers > 0
  unless on ($engine) kvscope_compat_info{mode="$push"}
)
or $external and $decoded
or 0 * $decoded`

func ledgerRules() []Rule {
	return []Rule{
		record("transfers", "engine:kvscope_transfers:rate2m", perSecond("kvscope_connector_transfer_size_bytes_count")),
		record("failures", "engine:kvscope_failed_transfers:rate2m", perSecond("kvscope_connector_failed_transfers_total")),
		record("engineFailedRatio", EngineFailedRatio, "$failures / (($failures + $transfers) > 0)").
			help("Share of the engine's transfers that fail."),
		record("failedRatio", FailedRatio, "sum by ($pool) ($failures) / (sum by ($pool) ($failures + $transfers) > 0)").
			help("Share of the pool's transfers that fail."),

		record("decoded", "engine:kvscope_decode_prompt_tokens:rate2m",
			perSecond("kvscope_served_prompt_tokens_total")+"\nunless on ($engine) "+hadRole("prefill|aggregated")),
		record("external", "engine:kvscope_external_tokens:rate2m", "# The best count that the engine's version has.\n"+
			perSecond("kvscope_peer_tokens_total")+"\nor "+perSecond(`kvscope_prompt_tokens_total{source="external_kv_transfer"}`)+
			"\nor "+perSecond("kvscope_promised_tokens_total")),
		record("engineReceived", EngineReceivedTokens, received).
			help("Prompt tokens a second whose KV a decode received."),
		record("engineComputed", EngineComputedTokens, "(\n  "+
			perSecond(`kvscope_prompt_tokens_total{source="local_compute"}`)+"\n  or "+perSecond("kvscope_request_computed_tokens_sum")+`
  or clamp_min($decoded - $engineReceived, 0)
)
# vLLM can book a failed load, which it then recomputed, as external.
+ (($external - $engineReceived) and $engineFailedRatio == 1 or 0 * $decoded)
and $decoded`).
			help("Prompt tokens a second that a decode computed itself."),

		record("prefilled", PrefilledTokens,
			"sum by ($pool) (rate(kvscope_served_prompt_tokens_total[2m]) and on ($engine) "+hadRole("prefill")+")").
			help("Prompt tokens a second that prefill made ready for hand-off."),
		record("received", ReceivedTokens, "sum by ($pool) ($engineReceived)").
			help("Prompt tokens a second whose KV decode received."),
		record("computed", ComputedTokens, "sum by ($pool) ($engineComputed)").
			help("Prompt tokens a second that decode computed, including short prompts that rightly skipped prefill."),
		record("cached", CachedTokens, "clamp_min(sum by ($pool) ($decoded) - $received - $computed, 0)").
			help("Prompt tokens a second that decode already had, in its prefix cache or an offload tier."),
		record("wasted", WastedTokens, "clamp_min($prefilled - $received - $cached, 0)").
			help("Prefilled, and neither received nor already there: computed twice, cancelled or failed. Absent unless both sides are seen."),
		record("twice", TwiceTokens, "$wasted < $computed or $computed and $wasted").
			help("Computed twice: the smaller of what was wasted and what decode computed."),
		record("twiceRatio", TwiceRatio, "$twice / (($twice + $received) > 0)").
			help("Share of the KV that decode needed from prefill, and computed again. Cache hits do not dilute it."),
		record("transferredRatio", TransferredRatio, "$received / (($received + $computed) > 0)").
			help("Share of decode's uncached prompt tokens that it received."),
	}
}
