package model

import "slices"

// Kind is what is wrong. Each kind has a detector of the same name.
type Kind string

// Kinds of finding.
const (
	TransferFailed  Kind = "transfer_failed"
	TransferStopped Kind = "transfer_stopped"
	TransferPartial Kind = "transfer_partial"
	BlocksStranded  Kind = "blocks_stranded"
)

// Cause is why it is wrong.
type Cause string

// Causes. Any other is more specific than Undetermined.
const (
	Undetermined       Cause = "undetermined"
	ParamsNotIssued    Cause = "params_not_issued"
	ParamsNotForwarded Cause = "params_not_forwarded"
	PrefillBypassed    Cause = "prefill_bypassed"
	NeverClaimed       Cause = "never_claimed"
	ExpiryBlocked      Cause = "expiry_blocked"
	RenewedWithoutEnd  Cause = "renewed_without_end"
	RanksDisagree      Cause = "ranks_disagree"
)

// KindEntry is the catalogue's entry for one kind.
type KindEntry struct {
	Kind    Kind
	Meaning string
	// PageAlert and TicketAlert name the alerts for its critical and its
	// warning findings. A kind that is never critical has no PageAlert.
	PageAlert, TicketAlert string
	Causes                 []CauseEntry
}

// CauseEntry is the catalogue's entry for one cause of a kind.
type CauseEntry struct {
	Cause Cause
	// Meaning is empty where there is nothing to add to the kind's.
	Meaning string
	Remedy  string
}

// Catalogue gives every kind and cause its meaning and remedy. Findings,
// alerts and the manual are made from it. Causes come before their symptoms.
var Catalogue = []KindEntry{
	{
		Kind:        TransferFailed,
		Meaning:     "KV transfers end in errors",
		PageAlert:   "KVTransferFailing",
		TicketAlert: "KVTransferErrors",
		Causes: []CauseEntry{{
			Cause: Undetermined,
			Remedy: "Search the engine's log for 'NIXL transfer failure': the last line of the traceback gives the reason. " +
				"Check that prefill is up, that its VLLM_NIXL_SIDE_CHANNEL_HOST and port can be reached from decode, " +
				"and that both run the same vLLM version, model and dtype.",
		}},
	},
	{
		Kind:        TransferStopped,
		Meaning:     "Decode gets no KV from prefill, and serves the prompts by itself",
		PageAlert:   "KVTransferStopped",
		TicketAlert: "KVTransferMissing",
		Causes:      missedTransferCauses,
	},
	{
		Kind:        TransferPartial,
		Meaning:     "Decode computes a share of the prompts whose KV used to arrive from prefill",
		TicketAlert: "KVTransferPartial",
		Causes:      missedTransferCauses,
	},
	{
		Kind:        BlocksStranded,
		Meaning:     "Prefill holds KV blocks that nobody fetches",
		PageAlert:   "KVCacheStranded",
		TicketAlert: "KVBlocksStranded",
		Causes:      heldCauses,
	},
}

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
			"If no live entry is ahead, check whether prefill still serves requests, and restart it if not.",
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

var missedTransferCauses = []CauseEntry{
	{
		Cause:   ParamsNotIssued,
		Meaning: "prefill does the work but holds nothing for decode",
		Remedy: "Send prefill a request with kv_transfer_params.do_remote_decode set, and look for kv_transfer_params in the reply. " +
			"If they are missing, roll back prefill's vLLM or connector change. If they are there, the router no longer sets that flag.",
	},
	{
		Cause:   ParamsNotForwarded,
		Meaning: "prefill holds the blocks but decode never asks for them",
		Remedy: "Make the router copy kv_transfer_params from prefill's reply into the request to decode, on every API route. " +
			"Roll back the last change to the router or its sidecar.",
	},
	{
		Cause:   PrefillBypassed,
		Meaning: "the requests do not pass through prefill",
		Remedy: "Check that the router lists prefill as ready, that its size threshold for using prefill has not been raised, " +
			"and that clients do not call decode directly.",
	},
	{
		Cause: Undetermined,
		Remedy: "Look at this pool's prefill. If it is idle, the router bypasses it. If its requests expire, the router drops " +
			"kv_transfer_params. If it is busy and nothing expires, it returns none. Roll back the last change to that part.",
	},
}

// Describe returns the summary and the remedy for a kind and cause.
func Describe(kind Kind, cause Cause) (summary, remedy string) {
	entry := Catalogue[kindIndex(kind)]
	for _, known := range entry.Causes {
		if known.Cause != cause {
			continue
		}
		if known.Meaning == "" {
			return entry.Meaning + ".", known.Remedy
		}
		return entry.Meaning + ": " + known.Meaning + ".", known.Remedy
	}
	return entry.Meaning + ".", ""
}

func kindIndex(kind Kind) int {
	return slices.IndexFunc(Catalogue, func(entry KindEntry) bool { return entry.Kind == kind })
}
