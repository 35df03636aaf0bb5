package logs

import (
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// rule is a line that kvscope knows.
type rule struct {
	// match is searched for in the message, outside quoted text. Its named
	// groups are read by failureOf and learn.
	match string
	role  role
	kind  model.Kind
	cause model.Cause
	// level is the lowest at which the line counts.
	level level
	// scope is what a heading or a frame adds to its traceback, and what an ending needs.
	scope scope
	// site must be part of the name of the file that logged the line.
	site string
	// redact takes out of the message what must not be kept.
	redact func(message string) string
}

// role is what a line tells.
type role int

const (
	fault        role = iota // a failure and its cause
	heading                  // a failure whose cause may follow in a traceback
	traceback                // the line that begins one
	frame                    // where a traceback passed; with a kind, it stands in for a missing heading
	ending                   // the exception that ends one
	aftermath                // something failed; it counts only if no line says what
	expiry                   // a lease ran out
	unrecognized             // a read that prefill did not expect
	tableTitle               // the operation that one of UCX's protocol tables is about
	tableRow                 // a fault if that operation moves GPU memory
	throughput               // a fault if its figures are low
	fact                     // something that the engine says of itself
	launch                   // the engine starts
	harmless                 // alarming at most
)

// scope is the set of places that a traceback is known to have passed.
type scope uint8

const (
	inListener scope = 1 << iota
	inHandshake
	inValidation
	inLoadMetadata
)

const (
	misconfigured = model.Misconfigured
	handshake     = model.HandshakeFailed
	transfer      = model.TransferFailed
	stranded      = model.BlocksStranded
	degraded      = model.TransportDegraded
	undetermined  = model.Undetermined
)

// rules holds the wordings of vLLM since 0.9, of NIXL and of UCX. The first that matches wins.
// A line that simply names a cause belongs in that cause's entry in model.Catalogue, and not here.
var rules = slices.Concat(leadingRules, cataloguedRules(), trailingRules)

func cataloguedRules() (found []rule) {
	for _, kind := range model.Catalogue {
		for _, cause := range kind.Causes {
			for _, line := range cause.Lines {
				found = append(found, rule{match: line, kind: kind.Kind, cause: cause.Cause})
			}
		}
	}
	return found
}

var leadingRules = []rule{
	// Failures as vLLM announces them. A failure type that names a handshake changes the kind.
	{match: `NIXL transfer failure: (?P<type>\w{1,64})`, role: heading, kind: transfer, cause: undetermined},
	{match: `Handshake with (?P<peer>\S+) failed`, role: heading, kind: handshake, cause: undetermined, scope: inHandshake},
	{match: `Handshake failed for request (?P<request>[^\s,]+)`, role: heading, kind: handshake, cause: undetermined, scope: inHandshake},
	{match: `Failed handshake to D (?P<peer>\S+) for push (?P<request>\S+)`, role: heading, kind: handshake, cause: undetermined, scope: inHandshake},
	{match: `Exception in thread (?:nixl_handshake_listener|Thread-\d+ \(_nixl_handshake_listener)`, role: heading, kind: handshake, cause: model.SideChannelListenerDied, scope: inListener},
	{match: `NIXL transfer (?:failed|setup/initiation failed|exception) for request (?P<request>\S*[^\s.])`, role: heading, kind: transfer, cause: undetermined},
	{match: `NIXL send_notif failed for request (?P<request>\S*[^\s:])`, role: heading, kind: transfer, cause: undetermined},
	{match: `nixl-push-writer error; continuing|Failed to decode PUSH_REG notification`, role: heading, kind: transfer, cause: undetermined},

	// Tracebacks.
	{match: `Traceback \(most recent call last\)`, role: traceback},
	{match: `, in _nixl_handshake_listener\b`, role: frame, kind: handshake, cause: model.SideChannelListenerDied, scope: inListener},
	{match: `, in _nixl_handshake\b`, role: frame, kind: handshake, cause: undetermined, scope: inHandshake},
	{match: `agent\.loadRemoteMD\(`, role: frame, kind: handshake, cause: model.RemoteMetadataRejected, scope: inLoadMetadata},
	{match: `File \S*_api\.py\W+line \d+, in add_remote_agent\b`, role: frame, scope: inLoadMetadata},
	{match: `, in _validate_remote_agent_handshake\b`, role: frame, kind: handshake, cause: undetermined, scope: inValidation},
	{match: `, in add_remote_agent\b|, in block_size_ratio\b|, in tp_ratio\b`, role: frame, scope: inValidation},
	{match: `agent\.registerMem\(`, role: frame, kind: misconfigured, cause: model.MemoryRegistrationFailed},
	{match: `agent\.createBackend\(`, role: frame, kind: misconfigured, cause: model.BackendInitFailed},
	{match: `Address already in use|Address in use`, role: ending, scope: inListener, kind: misconfigured, cause: model.SideChannelPortInUse},
	{match: `Cannot assign requested address|Can't assign requested address|Address not available|No such device`, role: ending, scope: inListener, kind: misconfigured, cause: model.SideChannelAddressNotLocal},
	{match: `NIXL_ERR_[A-Z_]+`, role: ending, scope: inLoadMetadata, kind: handshake, cause: model.RemoteMetadataRejected},
	{match: `^(?:Assertion|Runtime|Value|NotImplemented)Error`, role: ending, scope: inValidation, kind: handshake, cause: model.TopologyMismatch},
	{match: `^(?:zmq\.(?:error\.)?)?Again\b`, role: ending, scope: inHandshake, kind: handshake, cause: model.SideChannelTimeout},
	{match: `^msgspec\.`, role: ending, scope: inHandshake, kind: handshake, cause: model.WireFormatMismatch},

	// Causes that need more than a pattern. UCX logs a completion error below its warning level when NIXL handles it.
	{match: `Got invalid KVTransferParams`, kind: misconfigured, cause: model.InvalidTransferParams, redact: keysOnly},
	{match: `NIXL is not available`, level: levelError, kind: misconfigured, cause: model.NIXLMissing},
	{match: `\(synd 0x[0-9a-f]+ vend |completion(?:\[\d+\])? with error`, level: levelAny, kind: transfer, cause: model.RDMACompletionError},
}

var trailingRules = []rule{
	// Handshakes.
	{match: `zmq\.error\.Again`, site: "nixl", kind: handshake, cause: model.SideChannelTimeout},
	{match: `No remote agents for engine (?P<peer>[^\s;]+); cannot send registration`, kind: handshake, cause: undetermined},

	// Transfers.
	{match: `(?:\(['"])?Transfer failed with state`, kind: transfer, cause: undetermined},
	{match: `registration for request (?P<request>.+?) timed out after \S+ without a push completion`, kind: transfer, cause: undetermined},
	{match: `PUSH_REG notif missing request_id`, kind: transfer, cause: undetermined},
	{match: `Recovered from KV load failure: (?P<count>\d+)|Failing (?P<count>\d+) request\(s\) due to KV load failure`, role: aftermath, kind: transfer, cause: undetermined},
	{match: `Skipping KV post-processing for failed request|Could not check local NIXL metadata`, role: aftermath, kind: transfer, cause: undetermined},
	{match: `nixl\w+Error\W+NIXL_ERR_[A-Z_]+|could send the inter-agent notifications`, role: aftermath, kind: transfer, cause: undetermined},
	{match: `Failed to send heartbeat to engine (?P<peer>\S+)`, level: levelAny, role: aftermath, kind: transfer, cause: undetermined},

	// Leases.
	{match: `Releasing expired KV blocks(?: for request (?P<request>.+?)(?: which\b|$))?`, role: expiry, kind: stranded, cause: model.LeaseExpired},
	{match: `Declining expired remote read for (?P<request>.+?) from engine (?P<peer>\S*[^\s.])`, kind: stranded, cause: model.LeaseExpired},
	{match: `invalid KV blocks for unrecognized request (?P<request>.+?)(?: were\b|$)`, role: unrecognized, kind: stranded, cause: model.UnknownRequestNotified},
	{match: `Unrecognized request (?P<request>.+?) notif\b`, role: unrecognized, kind: stranded, cause: model.UnknownRequestNotified},

	// Speed. Emulation of small sizes only is normal, and so is TCP for active messages.
	{match: `(?P<operation>[a-z][a-z ]+ by ucp_[^|]*)`, level: levelAny, role: tableTitle},
	{match: `\.\.inf *\|[^|]*software emulation`, level: levelAny, role: tableRow, kind: degraded, cause: model.EmulatedDataPath},
	{match: `\brma_am\(tcp/`, level: levelAny, kind: degraded, cause: model.EmulatedDataPath},
	{match: `KV Transfer metrics: `, level: levelAny, role: throughput, kind: degraded, cause: model.LowThroughput},

	// Facts.
	{match: `Initializing NIXL (?:worker|Scheduler) (?P<engine>\S+)`, level: levelAny, role: fact},
	{match: `NIXL compatibility check passed \(hash: (?P<hash>\w+)\)`, level: levelAny, role: fact},
	{match: `Detected kv cache layout (?P<layout>\w+)|NixlConnector setting KV cache layout to (?P<layout>\w+)`, level: levelAny, role: fact},
	{match: argumentsMark, level: levelAny, role: launch, redact: func(string) string { return argumentsMark }},

	// Lines that healthy engines print.
	{match: `NIXL is (?:not )?available|NIXL agent config is not available|NIXL was already imported`, level: levelAny, role: harmless},
	{match: `Using kv_role='kv_both' with NixlConnector is deprecated|Connection listener got unexpected message`, level: levelAny, role: harmless},
	{match: `\(slow NIXL submission\)|No (?:local )?blocks to push for request|nixl-push-writer thread started`, level: levelAny, role: harmless},
	{match: `Initializing NIXL wrapper|Registering KV_Caches|Transfer plan: |Hybrid Memory Allocator is enabled with NIXL`, level: levelAny, role: harmless},
	{match: `Bidirectional KV transfer is enabled|Evicted stale remote engine|Remote engine at \S+ changed from`, level: levelAny, role: harmless},
}
