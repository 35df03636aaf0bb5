package catalogue

import "github.com/kvscope/kvscope/internal/model"

// Causes of engines where prefill writes the KV, and decode waits for it. Their
// routers send each request to both at once: those are its two legs.
const (
	PeerBanned        model.Cause = "peer_banned"
	PrefillLegLost    model.Cause = "prefill_leg_lost"
	DecodeLegLost     model.Cause = "decode_leg_lost"
	SendersBlocked    model.Cause = "senders_blocked"
	WriteFailed       model.Cause = "write_failed"
	ReceiveBufferFull model.Cause = "receive_buffer_full"
	RoCEGIDMissing    model.Cause = "roce_gid_missing"
)

// IsLostLeg reports whether a cause says that one side never got the requests.
func IsLostLeg(cause model.Cause) bool { return cause == PrefillLegLost || cause == DecodeLegLost }

// RemedyOfBan is the remedy of PeerBanned, for a decode that is known by name.
func RemedyOfBan(decode string) string {
	return "Restart " + decode + ": prefill lifts the ban when it registers anew. Then find out why the first write failed. " +
		"With SGLANG_ENABLE_FAILED_SESSION_PROBE=1 (SGLang 0.5.13 and later), prefill lifts such bans by itself."
}

// writeCauses are causes of TransferFailed.
var writeCauses = []CauseEntry{
	{
		Cause:   ReceiveBufferFull,
		Meaning: "the buffer that receives KV is full, and requests wait for room in it",
		Harm:    "Requests hang while /health stays 200. KV that no request claims is never freed, so it does not pass by itself.",
		Confirm: "The log repeats 'Failed to allocate memory object, retrying' (LMCache), or has 'Cannot assign cache transfer buffer' (TensorRT-LLM).",
		Remedy: "Restart the engine that logs it, which empties the buffer. Then make the buffer larger (pd_buffer_size in LMCache), " +
			"and find out why requests that were prefilled did not reach decode.",
	},
	{
		Cause:   PeerBanned,
		Meaning: "one write to a decode failed, and prefill has refused that decode ever since",
		Harm:    "Every request between the two fails at once, even after decode has recovered. Both pass /health, and decode's log blames prefill.",
		Confirm: "Prefill's log has 'Session ADDRESS failed', and then 'remote mooncake session ADDRESS is not alive' for each request.",
		Remedy:  RemedyOfBan("the decode at the address that the evidence names"),
	},
	{
		Cause:   WriteFailed,
		Meaning: "prefill could not write the KV to decode",
		Harm:    "Those requests fail, or wait without end. Over Mooncake, SGLang's prefill then bans that decode.",
		Confirm: "Prefill's log has the failed write, with the transport's error just before it. Decode's has at most that prefill reported it.",
		Remedy: "Give prefill's log to `kvscope explain`: the transport's error is there. Check that decode was up and not stalled at that time, " +
			"and that prefill reaches the transport's ports and RDMA cards on decode's node.",
	},
	{
		Cause:   PrefillLegLost,
		Meaning: "decode waits for the KV of requests that prefill does not seem to have got",
		Harm:    "Each such request holds its memory on decode until it times out, which takes minutes. Then it fails, in a stream under HTTP 200.",
		Confirm: "With SGLang, decode's log has 'timed out … in KVPoll.WaitingForInput', and no prefill's log has the same bootstrap_room. " +
			"With vLLM over Mooncake, decode's asks pile up on a prefill that gets no requests.",
		Remedy: "Look in the router's log for failed requests to prefill. It must send each request to both engines, and tell decode of the prefill that it chose. " +
			"If prefill did get them, it is overloaded or its writes fail: give its log to `kvscope explain`.",
	},
	{
		Cause:   DecodeLegLost,
		Meaning: "prefill waits for decode to ask for the KV of requests that decode does not seem to have got",
		Harm:    "Each such request waits on prefill until it times out, which takes minutes, and is never answered.",
		Confirm: "With SGLang, prefill's log has 'timed out … in KVPoll.Bootstrapping', and no decode's log has the same bootstrap_room.",
		Remedy: "Look in the router's log for failed requests to decode. It must send each request to both engines. " +
			"If decode did get them, its cache is full or it cannot reach prefill's bootstrap port: give its log to `kvscope explain`.",
	},
	{
		Cause:   SendersBlocked,
		Meaning: "prefill's few senders wait for requests that decode asks for, and prefill does not have ready",
		Harm: "Over Mooncake, each such ask takes one of vLLM's 20 senders for 8 minutes. Once all are taken, no KV leaves that prefill. " +
			"Cancelled requests are enough, since decode may ask for one that prefill has dropped, or has sent already. So are a few requests that the router sends only to decode.",
		Confirm: "`unanswered_asks` is above `senders` in prefill's `/api/v1/engines`. As each sender gives up, both engines log 'Timeout waiting for P side ready'.",
		Remedy: "Restart prefill with a higher num_workers in kv_connector_extra_config, or a shorter VLLM_MOONCAKE_ABORT_REQUEST_TIMEOUT. " +
			"Then look in the router's log for cancellations, and for failed requests to prefill.",
	},
}

var missingGIDCause = CauseEntry{
	Cause:   RoCEGIDMissing,
	Nature:  Condition,
	Meaning: "an RDMA port has no address (GID) at the index that the transport uses",
	Harm:    "The transport leaves that card out, or cannot connect over it. Transfers then fail, and the engines blame each other.",
	Confirm: "`show_gids` in the engine's container lists no RoCE v2 entry for that device and index.",
	Remedy: "Set MC_GID_INDEX on both engines to the RoCE v2 entry that `show_gids` lists inside the container, and restart them. " +
		"If it lists none, the pod has no address on the RDMA network: use the host's network, or attach the pod to that one.",
}
