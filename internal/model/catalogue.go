package model

import "slices"

// Kind is what is wrong. Each kind has a detector of the same name.
type Kind string

// Kinds of finding.
const (
	Misconfigured     Kind = "misconfigured"
	HandshakeFailed   Kind = "handshake_failed"
	TransferFailed    Kind = "transfer_failed"
	TransferStopped   Kind = "transfer_stopped"
	TransferPartial   Kind = "transfer_partial"
	BlocksStranded    Kind = "blocks_stranded"
	TransportDegraded Kind = "transport_degraded"
	LinkUnhealthy     Kind = "link_unhealthy"
)

// Cause is why it is wrong.
type Cause string

// Causes. Any other is more specific than Undetermined.
const (
	Undetermined       Cause = "undetermined"
	ParamsNotIssued    Cause = "params_not_issued"
	ParamsNotForwarded Cause = "params_not_forwarded"
	PrefillBypassed    Cause = "prefill_bypassed"
)

// KindEntry is the catalogue's entry for one kind.
type KindEntry struct {
	Kind    Kind
	Meaning string
	// PageAlert and TicketAlert name the alerts for its critical and its
	// warning findings. A kind that is never critical has no PageAlert.
	PageAlert, TicketAlert string
	Causes                 []CauseEntry
	// PerCause gives an engine a finding for each cause, where they are separate faults.
	PerCause bool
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
		Kind:        Misconfigured,
		Meaning:     "The engine's set-up breaks KV transfer, or puts it at risk",
		TicketAlert: "KVMisconfigured",
		PerCause:    true,
		Causes: slices.Concat(loggedSettingCauses, settingCauses, []CauseEntry{{
			Cause:  Undetermined,
			Remedy: "Compare the engine's flags, its VLLM_NIXL_* and UCX_* variables and its devices with those of one that works.",
		}}),
	},
	{
		Kind:        HandshakeFailed,
		Meaning:     "Prefill and decode cannot connect to each other",
		PageAlert:   "KVHandshakeFailing",
		TicketAlert: "KVHandshakeErrors",
		Causes:      handshakeCauses,
	},
	{
		Kind:        TransferFailed,
		Meaning:     "KV transfers end in errors, or never end",
		PageAlert:   "KVTransferFailing",
		TicketAlert: "KVTransferErrors",
		Causes: slices.Concat(loggedFailureCauses, hangingCauses, verifiedCauses, []CauseEntry{{
			Cause: Undetermined,
			Remedy: "Search the engine's log for 'NIXL transfer failure': the last line of the traceback gives the reason. " +
				"Check that prefill is up, that its VLLM_NIXL_SIDE_CHANNEL_HOST and port can be reached from decode, " +
				"and that both run the same vLLM version, model and dtype.",
		}}),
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
		Meaning:     "Prefill holds KV blocks that are not fetched in time",
		PageAlert:   "KVCacheStranded",
		TicketAlert: "KVBlocksStranded",
		Causes:      slices.Concat(loggedStrandingCauses, heldCauses),
	},
	{
		Kind:        TransportDegraded,
		Meaning:     "KV arrives, but slowly",
		TicketAlert: "KVTransportDegraded",
		Causes: slices.Concat(loggedSlownessCauses, pathCauses, measuredSlownessCauses, []CauseEntry{{
			Cause:  Undetermined,
			Remedy: "Start decode with UCX_PROTO_INFO=y to see which transport carries the KV, and check the links between the two engines.",
		}}),
	},
	{
		Kind:        LinkUnhealthy,
		Meaning:     "A link that the engine uses is down or has errors",
		TicketAlert: "KVLinkUnhealthy",
		PerCause:    true,
		Causes:      linkCauses,
	},
}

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

// PerCause reports whether an engine has a finding of this kind for each cause.
func (k Kind) PerCause() bool {
	i := kindIndex(k)
	return i >= 0 && Catalogue[i].PerCause
}
