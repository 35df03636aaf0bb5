package catalogue

import "github.com/kvscope/kvscope/internal/model"

// Causes of BlocksStranded that the workers' memory shows.
const (
	NeverClaimed      model.Cause = "never_claimed"
	ExpiryBlocked     model.Cause = "expiry_blocked"
	RenewedWithoutEnd model.Cause = "renewed_without_end"
	RanksDisagree     model.Cause = "ranks_disagree"
)

// SiblingsStranded is a cause of BlocksStranded that the metrics show.
const SiblingsStranded model.Cause = "siblings_stranded"

// UnfetchedCauses are those of BlocksStranded in which prefill sees only that nobody fetches its blocks, and not why.
// Notices for unknown requests are among them: after a failed transfer, decode may send its notice twice.
var UnfetchedCauses = []model.Cause{NeverClaimed, LeaseExpired, UnknownRequestNotified, model.Undetermined}

var heldCauses = []CauseEntry{
	{
		Cause:   RenewedWithoutEnd,
		Meaning: "decode renews their lease but never reads them",
		Harm:    "The blocks never expire, and those requests never get an answer.",
		Confirm: "`kvscope_reqs_to_send_renewed` is above 0, and `kvscope_reqs_to_send_oldest_age_seconds` only grows.",
		Remedy: "Find the decode engine whose waiting requests never drain (kvscope_requests_deferred), and search its log for these request ids. " +
			"Cancel the requests or restart that engine: the blocks are freed one lease after its heartbeats end.",
	},
	{
		Cause:   RanksDisagree,
		Meaning: "some ranks hold requests that others have released",
		Harm:    "Each request's blocks stay until its lease ends, although decode has read them.",
		Confirm: "`kvscope_reqs_to_send` differs between the ranks of one engine, and stays so.",
		Remedy: "Decode tells only some of prefill's ranks that it is done, or tells them under the wrong request id. Search prefill's log for " +
			"'unrecognized request'. Give both sides the same tensor-parallel size, or roll back the last change of vLLM.",
	},
	{
		Cause:   ExpiryBlocked,
		Meaning: "their lease has run out, and vLLM does not free them",
		Harm:    "The blocks stay for as long as the scan is blocked, and vLLM's count of expiries hides them.",
		Confirm: "`kvscope_reqs_to_send_overdue` stays above 0, while `kvscope_connector_expired_requests_total` stands still.",
		Remedy: "Before 0.31, vLLM's expiry scan stops at the first entry that decode still renews: shorten decode's queue, or upgrade. " +
			"If no live entry is ahead, check whether prefill still serves requests, and restart it if not. " +
			"Before 0.27, ranks on other nodes take deadlines from the scheduler's clock: upgrade, or keep prefill on one node.",
	},
	{
		Cause:   SiblingsStranded,
		Meaning: "requests with n above 1 are prefilled n times, and decode is told of only one",
		Harm:    "Each of the other siblings pins its blocks for a whole lease.",
		Confirm: "On prefill, the sum of vllm:request_params_n outgrows its count as fast as requests expire. The expired ids begin with a sibling's number, as in 1_chatcmpl-.",
		Remedy: "Have clients send n separate requests, which the prefix cache makes cheap, or have the router split them. " +
			"Until then, a shorter kv_lease_duration frees the blocks sooner.",
	},
	{
		Cause:   NeverClaimed,
		Meaning: "no decode reads them or renews their lease",
		Harm:    "Prefill's work on those requests is lost, and each pins its blocks for a whole lease.",
		Confirm: "`kvscope_reqs_to_send_oldest_age_seconds` sits near the lease, with `kvscope_reqs_to_send_renewed` at 0.",
		Remedy:  unfetchedRemedy,
	},
	{Cause: model.Undetermined, Remedy: unfetchedRemedy},
}

const unfetchedRemedy = "Look for a finding on this pool's decode engines first. If there is none, check that they have a NIXL connector, " +
	"whether the router drops or retries requests after prefill, and whether it holds them for longer than kv_lease_duration."
