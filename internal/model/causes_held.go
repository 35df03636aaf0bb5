package model

// Causes of BlocksStranded that the workers' memory shows.
const (
	NeverClaimed      Cause = "never_claimed"
	ExpiryBlocked     Cause = "expiry_blocked"
	RenewedWithoutEnd Cause = "renewed_without_end"
	RanksDisagree     Cause = "ranks_disagree"
)

var heldCauses = []CauseEntry{
	{
		Cause:   RenewedWithoutEnd,
		Meaning: "decode renews their lease but never reads them",
		Remedy: "Find the decode engine whose waiting requests never drain (kvscope_requests_deferred), and search its log for these request ids. " +
			"Cancel the requests or restart that engine: the blocks are freed one lease after its heartbeats end.",
	},
	{
		Cause:   RanksDisagree,
		Meaning: "some ranks hold requests that others have released",
		Remedy: "Decode tells only some of prefill's ranks that it is done, or tells them under the wrong request id. Search prefill's log for " +
			"'unrecognized request'. Give both sides the same tensor-parallel size, or roll back the last change of vLLM.",
	},
	{
		Cause:   ExpiryBlocked,
		Meaning: "their lease has run out, and vLLM does not free them",
		Remedy: "Before 0.31, vLLM's expiry scan stops at the first entry that decode still renews: shorten decode's queue, or upgrade. " +
			"If no live entry is ahead, check whether prefill still serves requests, and restart it if not. " +
			"Before 0.27, ranks on other nodes take deadlines from the scheduler's clock: upgrade, or keep prefill on one node.",
	},
	{
		Cause:   NeverClaimed,
		Meaning: "no decode reads them or renews their lease",
		Remedy:  unfetchedRemedy,
	},
	{Cause: Undetermined, Remedy: unfetchedRemedy},
}

const unfetchedRemedy = "Look for a finding on this pool's decode engines first. If there is none, check that they have a NIXL connector, " +
	"whether the router drops or retries requests after prefill, and whether it holds them for longer than kv_lease_duration."
