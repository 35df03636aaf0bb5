package logrules

import (
	"regexp"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// A wording must match from the start of its message. One that simply names a cause belongs in that cause's
// entry in the catalogue, and not here. Some come only from older versions, whose logs people still paste.

const (
	misconfigured = model.Misconfigured
	handshake     = model.HandshakeFailed
	transfer      = model.TransferFailed
	stranded      = model.BlocksStranded
	undetermined  = model.Undetermined
)

var (
	anySite     = regexp.MustCompile(``)
	metricsSite = regexp.MustCompile(`metrics|loggers\.py`)
)

// tracebacks are the lines before and after a traceback.
var tracebacks = []rule.Rule{
	// The connector has caught a failure.
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_worker.py#L852
	{Match: `NIXL transfer failure: (?P<type>\w{1,64})`, Role: rule.Heading, Kind: transfer, Cause: undetermined, Read: readContext, Rest: contextFields},
	{Match: `Handshake with (?P<peer>\S+) failed`, Role: rule.Heading, Kind: handshake, Cause: undetermined},
	{Match: `Handshake failed for request (?P<request>[^\s,]+)`, Role: rule.Heading, Kind: handshake, Cause: undetermined},
	{Match: `Failed handshake to D (?P<peer>\S+) for push (?P<request>\S+)`, Role: rule.Heading, Kind: handshake, Cause: undetermined},
	{Match: `NIXL transfer (?:failed|setup/initiation failed|exception) for request (?P<request>\S*[^\s.])`, Role: rule.Heading, Kind: transfer, Cause: undetermined},
	{Match: `NIXL send_notif failed for request (?P<request>\S*[^\s:])`, Role: rule.Heading, Kind: transfer, Cause: undetermined},
	{Match: `nixl-push-writer error; continuing|Failed to decode PUSH_REG notification`, Role: rule.Heading, Kind: transfer, Cause: undetermined},

	// A process or a thread dies.
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/engine/core.py#L1346
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/executor/multiproc_executor.py#L1047
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/engine/async_llm.py#L744
	{Match: `(?:EngineCore|WorkerProc) failed to start`, Role: rule.Heading, Scope: rule.Fatal | rule.InStartUp},
	{Match: `EngineCore (?:encountered a fatal error|hit an exception)|WorkerProc (?:hit an exception|failed)|RayWorkerProc failed|Error executing method`, Role: rule.Heading, Scope: rule.Fatal},
	{Match: `AsyncLLM output_handler failed`, Level: unwrap.Error, Role: rule.Heading, Scope: rule.Fatal | rule.InOutputLoop, FrontEnd: anySite},
	{Match: `Exception in thread (?:nixl_handshake_listener|Thread-\d+ \(_nixl_handshake_listener\)?)`, Role: rule.Heading, Kind: handshake, Cause: catalogue.SideChannelListenerDied, Scope: rule.InListener},
	{Match: `Invocation of \w+ method failed`, Role: rule.Heading, Scope: rule.Caught},

	// ZeroMQ's and Python's own words name a cause only together with where they were raised.
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_scheduler.py#L190
	{Match: `Address already in use|Address in use`, Role: rule.Ending, Scope: rule.InListener, Kind: misconfigured, Cause: catalogue.SideChannelPortInUse},
	{Match: `Cannot assign requested address|Can't assign requested address|Address not available|No such device`, Role: rule.Ending, Scope: rule.InListener, Kind: misconfigured, Cause: catalogue.SideChannelAddressNotLocal},
	{Match: `^(?:Assertion|Runtime|Value|NotImplemented)Error`, Role: rule.Ending, Scope: rule.InValidation, Kind: handshake, Cause: catalogue.TopologyMismatch},
	{Match: `^(?:zmq\.(?:error\.)?)?Again\b(?:: Resource temporarily unavailable)?`, Role: rule.Ending, Scope: rule.InHandshake, Kind: handshake, Cause: catalogue.SideChannelTimeout},
	{Match: `^msgspec\.`, Role: rule.Ending, Scope: rule.InHandshake, Kind: handshake, Cause: catalogue.WireFormatMismatch},
	// pydantic drops the frames of a check that fails, so only the words show whose it was. After a bracket it prints all the settings.
	{Match: `^[^\[]*?(?:KVTransferConfig|kv[-_]transfer[-_]config|KV ?[cC]onnector|Nixl(?:Pull|Push)?Connector)`, Role: rule.Ending, Scope: rule.InStartUp, Kind: misconfigured, Cause: catalogue.ConnectorRefusedConfig},
}

var failures = []rule.Rule{
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/pull_scheduler.py#L171
	{Match: `Got invalid KVTransferParams`, Kind: misconfigured, Cause: catalogue.InvalidTransferParams, Rest: paramKeys},
	{Match: `NIXL is not available`, Level: unwrap.Error, Kind: misconfigured, Cause: catalogue.NIXLMissing},
	{Match: `zmq\.error\.Again(?:: Resource temporarily unavailable)?`, Site: "nixl", Kind: handshake, Cause: catalogue.SideChannelTimeout},
	{Match: `No remote agents for engine (?P<peer>[^\s;]+); cannot send registration`, Kind: handshake, Cause: undetermined},
	{Match: `Transfer failed with state`, Kind: transfer, Cause: undetermined},
	{Match: `(?:NixlPushConnector: )?registration for request (?P<request>.+?) timed out after [\d.]+s without a push completion`, Kind: transfer, Cause: undetermined},
	{Match: `PUSH_REG notif missing request_id`, Kind: transfer, Cause: undetermined},
	{Match: `Skipping KV post-processing for failed request|Could not check local NIXL metadata`, Role: rule.Aftermath, Kind: transfer, Cause: undetermined},
	{Match: `Failed to send heartbeat to engine (?P<peer>\S+)`, Level: unwrap.Info, Role: rule.Aftermath, Kind: transfer, Cause: undetermined},
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/core/sched/scheduler.py#L2985
	{Match: `Recovered from KV load failure: (?P<count>\d+)|Failing (?P<count>\d+) request\(s\) due to KV load failure`, Role: rule.Aftermath, Read: readLoadFailure, Kind: transfer, Cause: undetermined},

	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_worker.py#L2169
	{Match: `Releasing expired KV blocks(?: for request (?P<request>.+?)(?: which\b|$))?`, Role: rule.Expiry, Kind: stranded, Cause: catalogue.LeaseExpired},
	{Match: `Declining expired remote read for (?P<request>.+?) from engine (?P<peer>\S*[^\s.])`, Kind: stranded, Cause: catalogue.LeaseExpired},
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/pull_worker.py#L374
	{Match: `(?:Potentially )?invalid KV blocks for unrecognized request (?P<request>.+?)(?: were\b|$)`, Role: rule.UnexpectedRead, Kind: stranded, Cause: catalogue.UnknownRequestNotified},
	{Match: `Unrecognized request (?P<request>.+?) notif\b`, Role: rule.UnexpectedRead, Kind: stranded, Cause: catalogue.UnknownRequestNotified},

	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/metrics.py#L103
	{Match: `KV Transfer metrics: `, Level: unwrap.Info, Role: rule.Report, FrontEnd: metricsSite, Read: readFigures, Routine: routineFigures, Rest: knownFigures, About: "vLLM's transfer figures"},
}

// healthy are lines that healthy engines print.
var healthy = []rule.Rule{
	{Match: `Initializing NIXL (?:worker|Scheduler) (?P<engine>\S+)`, Level: unwrap.Info, Role: rule.Fact, Shows: model.UsesNIXL, Read: notePeerConnector, About: "the start of the NIXL connector"},
	{Match: `NIXL compatibility check passed \(hash: (?P<hash>\w+)\)`, Level: unwrap.Info, Role: rule.Fact, About: "a handshake's passed compatibility check"},
	{Match: `Detected kv cache layout (?P<layout>\w+)|NixlConnector setting KV cache layout to (?P<layout>\w+)`, Level: unwrap.Info, Role: rule.Fact},
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/entrypoints/serve/utils/api_utils.py#L272
	{Match: `non-default args:`, Level: unwrap.Info, Role: rule.Launch, FrontEnd: anySite, About: "the start of vLLM"},
	{Match: `NIXL is (?:not )?available|NIXL agent config is not available|NIXL was already imported`, Level: unwrap.Info, Role: rule.Harmless},
	{Match: `Using kv_role='kv_both' with NixlConnector is deprecated|Connection listener got unexpected message`, Level: unwrap.Info, Role: rule.Harmless},
	{Match: `_do_start_push_kv for .*\(slow NIXL submission\)|No (?:local )?blocks to push for request|nixl-push-writer thread started`, Level: unwrap.Info, Role: rule.Harmless},
	{Match: `Initializing NIXL wrapper|Registering KV_Caches|Transfer plan: |Hybrid Memory Allocator is enabled with NIXL`, Level: unwrap.Info, Role: rule.Harmless},
	{Match: `Bidirectional KV transfer is enabled|Evicted stale remote engine|Remote engine at \S+ changed from`, Level: unwrap.Info, Role: rule.Harmless},
}
