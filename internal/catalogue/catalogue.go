// Package catalogue gives every kind and cause of a finding its meaning and its remedy.
// Findings, alerts and the runbooks all take their words from it.
package catalogue

import (
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// Causes of a missing transfer.
const (
	ParamsNotIssued    model.Cause = "params_not_issued"
	ParamsNotForwarded model.Cause = "params_not_forwarded"
	PrefillBypassed    model.Cause = "prefill_bypassed"
)

// KindEntry is the catalogue's entry for one kind.
type KindEntry struct {
	Kind    model.Kind
	Meaning string
	// Harm and Confirm are the runbook's: what it costs, and how to see it for oneself.
	Harm, Confirm string
	// PageAlert and TicketAlert name the alerts for its critical and its
	// warning findings. A kind that never pages under its own name has no PageAlert.
	PageAlert, TicketAlert string
	Causes                 []CauseEntry
}

// CauseEntry is the catalogue's entry for one cause of a kind.
type CauseEntry struct {
	Cause model.Cause
	// Meaning is empty where there is nothing to add to the kind's.
	Meaning string
	// Harm and Confirm are likewise empty where the kind's say it all.
	Harm, Confirm string
	Remedy        string
	// Lines are patterns (RE2) for the warnings and errors in an engine's log that name this cause.
	// They may have the groups request and peer. Nature says what such a line proves.
	Lines  []string
	Nature Nature
}

// Nature is how much one logged failure says of an engine.
type Nature int

// Natures.
const (
	// Passing failures may come with any restart of a peer, so they are weighed against the traffic.
	Passing Nature = iota
	// Certain ones cannot be an accident of timing: one is enough.
	Certain
	// A Condition holds for the life of the process.
	Condition
	// A Fatal one is a condition that keeps the engine from serving.
	Fatal
)

// Entries are in the order of model.Kinds. Within a kind, causes come before their symptoms.
var Entries = []KindEntry{
	{
		Kind:        model.Misconfigured,
		Meaning:     "The engine's set-up breaks KV transfer, or puts it at risk",
		Harm:        "It depends on the setting: from an engine that never starts to a risk that has cost nothing yet.",
		Confirm:     "`kvscope doctor` on the engine's node prints the setting, and why it is wrong there.",
		TicketAlert: "KVMisconfigured",
		Causes: slices.Concat(loggedSettingCauses, settingCauses, legSettingCauses, []CauseEntry{{
			Cause:  model.Undetermined,
			Remedy: "Compare the engine's flags, its transport's variables, and its devices with those of one that works.",
		}}),
	},
	engineHungEntry,
	{
		Kind:        model.HandshakeFailed,
		Meaning:     "Prefill and decode cannot connect to each other",
		Harm:        "Requests between the two engines end in HTTP 500, or under vLLM's recompute policy are computed twice. Prefill keeps them until they time out.",
		Confirm:     "`kvscope_log_failures_total` rises, and names the peer. `kvscope explain` on decode's log gives the reason.",
		PageAlert:   "KVHandshakeFailing",
		TicketAlert: "KVHandshakeErrors",
		Causes:      handshakeCauses,
	},
	{
		Kind:        model.TransferFailed,
		Meaning:     "KV transfers end in errors, or never end",
		Harm:        "Requests end in HTTP 500, wait without end, or under vLLM's recompute policy are computed twice. On hybrid models, vLLM 0.18 to 0.29 can answer them with garbage.",
		Confirm:     "`kvscope_connector_failed_transfers_total` rises, or requests wait while `kvscope_connector_transfer_size_bytes_count` stands still. With vLLM, a rising external_kv_transfer does not rule it out.",
		PageAlert:   "KVTransferFailing",
		TicketAlert: "KVTransferErrors",
		Causes: slices.Concat(loggedFailureCauses, writeCauses, hangingCauses, verifiedCauses, []CauseEntry{{
			Cause: model.Undetermined,
			Remedy: "Search the engine's log for 'NIXL transfer failure': the last line of the traceback gives the reason. " +
				"Check that prefill is up, that its VLLM_NIXL_SIDE_CHANNEL_HOST and port can be reached from decode, " +
				"and that both run the same vLLM version, model and dtype.",
		}}),
	},
	{
		Kind:        model.TransferStopped,
		Meaning:     "Decode gets no KV from prefill, and serves the prompts by itself",
		Harm:        "Answers stay right, so nothing else complains. But each prompt stalls decode's other requests, latency rises under load, and prefill's GPUs do nothing of use.",
		Confirm:     "`kvscope_handovers_received_total` stands still on decode, while its `kvscope_long_prompts_computed_total` rises. Compare both with prefill's `kvscope_handovers_offered_total`.",
		PageAlert:   "KVTransferStopped",
		TicketAlert: "KVTransferMissing",
		Causes:      slices.Concat(missedTransferCauses, routerCauses),
	},
	{
		Kind:        model.TransferPartial,
		Meaning:     "Decode computes a share of the prompts whose KV should come from prefill",
		Harm:        "Answers stay right. Those prompts stall decode's other requests, and any work that prefill did on them is lost.",
		Confirm:     "`kvscope_long_prompts_computed_total` rises on decode. Hand-overs are lost if the pool's `kvscope_handovers_offered_total` rises faster than its `kvscope_handovers_received_total`; if not, the router chose so.",
		TicketAlert: "KVTransferPartial",
		Causes:      missedTransferCauses,
	},
	{
		Kind:        model.BlocksStranded,
		Meaning:     "Prefill holds KV blocks that are not fetched in time",
		Harm:        "The held blocks take room from new prompts. Once the cache is full, prefill queues everything, though it computes nothing.",
		Confirm:     "`kvscope_reqs_to_send` and `kvscope_kv_cache_usage_ratio` are high on prefill while few requests run, or `kvscope_connector_expired_requests_total` rises.",
		PageAlert:   "KVCacheStranded",
		TicketAlert: "KVBlocksStranded",
		Causes:      slices.Concat(loggedStrandingCauses, heldCauses),
	},
	{
		Kind:        model.TransportDegraded,
		Meaning:     "KV arrives, but slowly",
		Harm:        "Each request waits longer for its first token, and holds its blocks on both sides for longer.",
		Confirm:     "Compare `kvscope_kv_path_speed_bytes_per_second` with the link's rate, and with another engine's. `kvscope_kv_path_info` names the path.",
		TicketAlert: "KVTransportDegraded",
		Causes: slices.Concat(loggedSlownessCauses, pathCauses, measuredSlownessCauses, []CauseEntry{{
			Cause:  model.Undetermined,
			Remedy: "Start decode with UCX_PROTO_INFO=y to see which transport carries the KV, and check the links between the two engines.",
		}}),
	},
	{
		Kind:        model.LinkUnhealthy,
		Meaning:     "A link that the engine uses is down or has errors",
		Harm:        "Transfers over the link slow down or fail, and so may the engine's own collectives.",
		Confirm:     "The finding's evidence names the device and the counter.",
		TicketAlert: "KVLinkUnhealthy",
		Causes:      linkCauses,
	},
}

var missedTransferCauses = []CauseEntry{
	{
		Cause:   ParamsNotIssued,
		Meaning: "prefill does the work but holds nothing for decode",
		Harm:    "Those prompts are computed twice.",
		Confirm: "Prefill's prompt tokens rise, yet nothing expires there and `kvscope_reqs_to_send` stays at 0, while `kvscope_reqs_to_process` grows.",
		Remedy: "Roll back the last change to prefill's vLLM, its connector or the router. To tell which, send prefill a request with " +
			"kv_transfer_params.do_remote_decode set. If the reply has kv_transfer_params, it is the router that no longer sets that flag.",
	},
	{
		Cause:   ParamsNotForwarded,
		Meaning: "prefill holds the blocks but decode never asks for them",
		Harm:    "Those prompts are computed twice, and their blocks fill prefill's cache until each lease ends.",
		Confirm: "`kvscope_reqs_to_send` is high on prefill, and its log says 'Releasing expired KV blocks'. Decode logs nothing.",
		Remedy: "Make the router copy kv_transfer_params from prefill's reply into the request to decode, on every API route. " +
			"Roll back the last change to the router or its sidecar.",
	},
	{
		Cause:   PrefillBypassed,
		Meaning: "the requests do not pass through prefill",
		Harm:    "Decode does the work of both sides, while prefill stands idle.",
		Confirm: "`kvscope_handovers_offered_total` is flat on all the pool's prefills, or rises by only what decode receives.",
		Remedy: "Check that the router lists prefill as ready, that its size threshold for using prefill has not been raised, " +
			"and that clients do not call decode directly. If the router is meant to skip prefill for this long, raise bypass_seconds.",
	},
	{
		Cause: model.Undetermined,
		Remedy: "Look at this pool's prefill. If it is idle, the router bypasses it. If its requests expire, the router drops " +
			"kv_transfer_params. If it is busy and nothing expires, it returns none. Roll back the last change to that part.",
	},
}

// Describe returns the summary and the remedy for a kind and cause.
func Describe(kind model.Kind, cause model.Cause) (summary, remedy string) {
	entry := Of(kind)
	known := entry.Cause(cause)
	if known.Meaning == "" {
		return entry.Meaning + ".", known.Remedy
	}
	return entry.Meaning + ": " + known.Meaning + ".", known.Remedy
}

// NatureOf is Passing for a cause that only the config file has.
func NatureOf(kind model.Kind, cause model.Cause) Nature { return Of(kind).Cause(cause).Nature }

// Of returns the entry of one of the model.Kinds.
func Of(kind model.Kind) KindEntry { return Entries[slices.Index(model.Kinds, kind)] }

// Cause returns the entry for one of the kind's causes; zero if it has no such cause.
func (e KindEntry) Cause(cause model.Cause) CauseEntry {
	for _, known := range e.Causes {
		if known.Cause == cause {
			return known
		}
	}
	return CauseEntry{}
}
