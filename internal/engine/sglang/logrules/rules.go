package logrules

import (
	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// Some wordings come only from older versions, whose logs people still paste.

const (
	misconfigured = model.Misconfigured
	handshake     = model.HandshakeFailed
	transfer      = model.TransferFailed
	undetermined  = model.Undetermined
)

// Every failed request gets one line on each side: a stage, the request, and a reason. The two sides know it
// under different ids, so it is named by its bootstrap room. The id is a client's, in Python's quotes.
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/prefill.py#L941
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/decode.py#L811
const (
	anyStage   = `(?P<side>Prefill|Decode) (?:transfer|bootstrap|handshake) failed for request `
	untilID    = `rank=\d+ (?:decode_req\.)?req\.rid=`
	request    = untilID + `(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*") (?:decode_req\.)?req\.bootstrap_room=(?P<request>\d+)`
	withReason = ` with exception (?:KVTransferError\(bootstrap_room=\d+\): )?`
	address    = `(?P<address>[\w.:\[\]%-]+:\d+)`
)

// because matches a reason in such a line, or by itself.
func because(reason string) string {
	return `(?:` + anyStage + request + withReason + `)?(?:` + reason + `)`
}

var failedRequests = []rule.Rule{
	// One failed write puts that decode in failed_sessions, and all later requests for it fail without a try.
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/mooncake/conn.py#L1826
	{
		Match: because(`Session ` + address + ` failed\.|Failed to send (?:kv chunk|state components) of \d+|` +
			`Decode instance could be dead, remote mooncake session ` + address + ` is not alive`),
		Kind: transfer, Cause: catalogue.PeerBanned,
	},
	// Decode says this when prefill has told it of a failure.
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/mooncake/conn.py#L2131
	{
		Match: because(`Failed to get kvcache from prefill instance, it might be dead`), Kind: transfer, Cause: catalogue.WriteFailed,
		Summary: "Prefill reports that it could not write the KV to this decode. So prefill is alive, whatever the line says.",
		Remedy: "Look in prefill's log for 'Session ADDRESS failed': after one failed write, prefill refuses this decode for good. " +
			"If every request from that prefill fails, restart this decode. Then give prefill's log to `kvscope explain`, which shows why the write failed.",
	},
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/nixl/conn.py#L1378
	{Match: because(`NIXL transfer encountered ERR|NIXL transport error for room \d+`), Kind: transfer, Cause: catalogue.WriteFailed},
	{Match: anyStage + request + withReason + `NIXL_ERR_REMOTE_DISCONNECT`, Kind: transfer, Cause: catalogue.PeerDisconnected},
	{Match: anyStage + request + withReason + `(?P<status>NIXL_ERR_[A-Z_]+)`, Kind: transfer, Cause: catalogue.WriteFailed},

	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/common/conn.py#L1215
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/common/conn.py#L1469
	{Match: because(`Request \d+ timed out after [\d.]+s in KVPoll\.Bootstrapping`), Kind: transfer, Cause: catalogue.DecodeLegLost},
	{Match: because(`Request \d+ timed out after [\d.]+s in KVPoll\.WaitingForInput`), Kind: transfer, Cause: catalogue.PrefillLegLost},
	{Match: `Some requests timed out when bootstrapping`, Kind: transfer, Cause: catalogue.DecodeLegLost},
	{Match: `Some requests fail to receive KV Cache transfer done signal`, Kind: transfer, Cause: catalogue.PrefillLegLost},

	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/common/conn.py#L1055
	{
		Match: because(`Los(?:t|ing) connection with prefill instance \(bootstrap_addr: ` + address + `\)|` +
			`Prefill server with bootstrap_addr: ` + address + ` is healthy before, but now it is down`),
		Kind: transfer, Cause: catalogue.PeerDisconnected,
	},
	{
		Match: because(`Could not fetch prefill parallel info (?:from|for) bootstrap_addr: ` + address + `|Could not fetch bootstrap info for|` +
			`(?:send_metadata|_register_kv_args) to prefill ` + address + ` failed`),
		Kind: handshake, Cause: catalogue.SideChannelTimeout,
	},
	{Match: `Could not fetch prefill parallel info from ` + address + ` after \d+ attempts`, Read: noteGivingUp, Kind: handshake, Cause: catalogue.SideChannelTimeout},
	{Match: `(?P<side>Decode) handshake failed for request ` + request + withReason + `Aborted by AbortReq`, Read: readAbort, Kind: handshake, Cause: catalogue.SideChannelTimeout},

	// Older versions log this on each rank but the one that has the reason.
	{Match: because(`Failed due to an unknown reason from another rank`), Role: rule.Aftermath, Read: readRepeat, Kind: transfer, Cause: undetermined},
	{Match: `(?P<side>Prefill|Decode) transfer failed for request ` + request, Kind: transfer, Cause: undetermined},
	{Match: `(?P<side>Prefill|Decode) (?:bootstrap|handshake) failed for request ` + request, Kind: handshake, Cause: undetermined},
}

var failures = []rule.Rule{
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/common/conn.py#L530
	{
		Match: `Error fetching prefill (?:server |parallel )?info from bootstrap: (?:HTTPConnectionPool\(host='(?P<host>[\w.:%-]+)', port=(?P<port>\d+))?`,
		Read:  readAttempt, Kind: handshake, Cause: catalogue.SideChannelTimeout,
	},
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/common/conn.py#L744
	{
		Match: `Prefill instance failed to (?:register|connect) to bootstrap server`, Kind: handshake, Cause: catalogue.SideChannelTimeout,
		Summary: "A rank of this prefill could not register with its own bootstrap server. It has started all the same, but no decode can use it.",
		Remedy: "Check that nothing else has --disaggregation-bootstrap-port, that --host is an address which all ranks reach, " +
			"and that no HTTP proxy is set for it. Then restart this prefill.",
	},
	{Match: `Server error: \[Errno \d+\] error while attempting to bind on address .*address already in use`, Kind: misconfigured, Cause: catalogue.SideChannelPortInUse},
	// These are raised at the first request for a prefill, and end decode's scheduler.
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/common/conn.py#L535
	{
		Match: `(?:Page size|KV cache dtype) mismatch: (?:prefill server has (?P<theirs>\w+=[\w.]+), but decode server has (?P<ours>\w+=\w+))?`,
		Kind:  handshake, Cause: catalogue.TopologyMismatch,
	},
	{
		Match: `PD Disaggregation does NOT support PD different TP sizes|PD KV layout mismatch|heterogeneous TP not supported for|` +
			`PD peers must connect matching DCP ranks|Unsupported PD DCP topology|Mamba state layouts differ between prefill and decode|decode registered fewer KV regions`,
		Kind: handshake, Cause: catalogue.TopologyMismatch,
	},
	// Anybody can send one such request, and gets HTTP 400 for it.
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/managers/scheduler.py#L2450
	{Match: `Invalid request: Disaggregated request received without boo?ts?trap room id`, Read: rule.OnlyIfPasted, Kind: misconfigured, Cause: catalogue.InvalidTransferParams},
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/mooncake/conn.py#L1955
	{Match: `Transfer thread failed because of `, Kind: transfer, Cause: catalogue.ConnectorCrashed},
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/decode.py#L1873
	{
		Match: `Context corruption detected: `, Kind: transfer, Cause: undetermined,
		Summary: "Decode received the first token of another request, and aborted this one.",
		Remedy:  "Check that the router gives each request, and each retry, a bootstrap_room of its own. If it does, keep both logs, and report it to SGLang.",
	},
}

var tracebacks = []rule.Rule{
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/managers/scheduler.py#L5068
	{Match: `(?:Scheduler|DataParallelController|TpModelWorkerClient) hit an exception`, Role: rule.Heading, Scope: rule.Fatal},
	{Match: `Exception in thread Thread-\d+ \((?:bootstrap|decode)_thread\)`, Role: rule.Heading, Scope: rule.InListener, Kind: handshake, Cause: catalogue.SideChannelListenerDied},
	{Match: `Unexpected transfer worker error for room \d+`, Role: rule.Heading, Kind: transfer, Cause: undetermined},
}

// healthy are lines that healthy engines print.
var healthy = []rule.Rule{
	{Match: `server_args=ServerArgs\(`, Level: unwrap.Info, Role: rule.Launch, About: "the start of SGLang"},
	{Match: `NIXL KVManager initialized with backend: UCX`, Level: unwrap.Info, Role: rule.Fact, Shows: model.UsesNIXL | model.UsesUCX, About: "NIXL's UCX backend"},
	{Match: `NIXL KVManager initialized with backend: LIBFABRIC`, Level: unwrap.Info, Role: rule.Fact, Shows: model.UsesNIXL | model.UsesLibfabric, About: "NIXL's LIBFABRIC backend"},
	{Match: `End of (?:pd |prefill )?disaggregation (?:mode )?warmup`, Level: unwrap.Info, Role: rule.Harmless, About: "SGLang's warm-up, which moves no KV"},
	{Match: `Session ` + address + ` recovered via probe`, Level: unwrap.Info, Role: rule.Harmless, About: "a ban that SGLang's probe has lifted"},
	{Match: `Failed to get prefill server info: 503`, Role: rule.Harmless, About: "a prefill that was still starting"},
	{Match: anyStage + untilID + `'HEALTH_CHECK`, Role: rule.Harmless},
	{Match: anyStage + request + withReason + `Aborted by (?:AbortReq|decode-side abort notification)`, Role: rule.Harmless, About: cancelled},
	{Match: `Received output for rid=`, Role: rule.Harmless, About: cancelled},

	// These print a client's request id or input as it came.
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/entrypoints/http_server.py#L922
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/entrypoints/openai/serving_base.py#L128
	{Match: `\[http_server\] Error: |Error in request: |Abort request for rid=`, Site: "sglang", Role: rule.Quote},
}

const cancelled = "requests that their clients cancelled"
