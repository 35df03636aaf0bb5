package classify

import (
	"slices"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// rule is a line that kvscope knows.
type rule struct {
	// match is searched for in the writer's own words. Its named groups are fields
	// that are read, or safe to pass on; whatever else a wildcard matches is not.
	match string
	role  role
	kind  model.Kind
	cause model.Cause
	// level is the lowest at which the line counts.
	level level
	// scope is what a heading or a statement adds to its traceback, and what an ending needs.
	scope scope
	// site must be part of the name of the file that logged the line.
	site string
	// native lines are never written by vLLM's logger.
	native bool
	// fields returns what may be passed on of the text after the match.
	fields func(rest string) string
	// summary and remedy replace the catalogue's.
	summary, remedy string
	// shows is what the line says of the engine.
	shows model.Circumstances
	// about names a line that is no fault, for whoever asks what was recognised.
	about string
}

// role is what a line tells.
type role int

const (
	fault        role = iota // a failure and its cause
	heading                  // a line that a traceback follows; with a kind, it is a failure by itself
	traceback                // the line that begins one
	chain                    // the line between two
	frame                    // where a traceback passed
	statement                // the source line of a frame; with a kind, it stands in for a missing heading
	ending                   // the exception that ends one
	signal                   // the line that begins a native backtrace
	thread                   // the line before one thread's frames in it
	aftermath                // something failed; it counts only if no line says what
	expiry                   // a lease ran out
	unrecognized             // a read that prefill did not expect
	tableTitle               // the operation that one of UCX's protocol tables is about
	tableRow                 // how UCX does that for large sizes
	lanes                    // the transports that UCX has for a peer
	figures                  // vLLM's periodic line
	router                   // a router's account of a prefill
	fact                     // something that the engine says of itself
	launched                 // the engine starts
	harmless                 // alarming at most
)

// leadsTraceback reports whether more of a traceback may follow such a line.
func (r role) leadsTraceback() bool { return r >= heading && r <= statement }

const (
	misconfigured = model.Misconfigured
	handshake     = model.HandshakeFailed
	transfer      = model.TransferFailed
	stranded      = model.BlocksStranded
	degraded      = model.TransportDegraded
	undetermined  = model.Undetermined
)

// rules holds the wordings of vLLM since 0.9, of NIXL, of UCX and of the routers. The first that matches wins.
// A line that simply names a cause belongs in that cause's entry in catalogue.Entries, and not here.
// A wording of vLLM's must match from the start of its message.
var rules = slices.Concat(failureHeadings, tracebackRules, backtraceRules, leadingRules, cataloguedRules(), trailingRules, routerRules, healthyRules)

func cataloguedRules() (found []rule) {
	for _, kind := range catalogue.Entries {
		for _, cause := range kind.Causes {
			for _, line := range cause.Lines {
				found = append(found, rule{match: line, kind: kind.Kind, cause: cause.Cause})
			}
		}
	}
	return found
}

// failureHeadings are failures as vLLM announces them. A failure type that names a handshake changes the kind.
var failureHeadings = []rule{
	{match: `NIXL transfer failure: (?P<type>\w{1,64})`, role: heading, kind: transfer, cause: undetermined, fields: contextFields},
	{match: `Handshake with (?P<peer>\S+) failed`, role: heading, kind: handshake, cause: undetermined, scope: inHandshake},
	{match: `Handshake failed for request (?P<request>[^\s,]+)`, role: heading, kind: handshake, cause: undetermined, scope: inHandshake},
	{match: `Failed handshake to D (?P<peer>\S+) for push (?P<request>\S+)`, role: heading, kind: handshake, cause: undetermined, scope: inHandshake},
	{match: `Exception in thread (?:nixl_handshake_listener|Thread-\d+ \(_nixl_handshake_listener\)?)`, role: heading, kind: handshake, cause: catalogue.SideChannelListenerDied, scope: inListener},
	{match: `NIXL transfer (?:failed|setup/initiation failed|exception) for request (?P<request>\S*[^\s.])`, role: heading, kind: transfer, cause: undetermined},
	{match: `NIXL send_notif failed for request (?P<request>\S*[^\s:])`, role: heading, kind: transfer, cause: undetermined},
	{match: `nixl-push-writer error; continuing|Failed to decode PUSH_REG notification`, role: heading, kind: transfer, cause: undetermined},
}

// leadingRules are causes that need more than a pattern.
var leadingRules = []rule{
	{match: `Got invalid KVTransferParams`, kind: misconfigured, cause: catalogue.InvalidTransferParams, fields: paramKeys},
	{match: `NIXL is not available`, level: levelError, kind: misconfigured, cause: catalogue.NIXLMissing},
	// UCX logs a completion error below its warning level when NIXL handles it.
	{match: `\(synd 0x(?P<syndrome>[0-9a-f]+) vend |completion(?:\[\d+\])? with error`, level: levelAny, native: true, kind: transfer, cause: catalogue.RDMACompletionError},
}

var trailingRules = []rule{
	// Handshakes.
	{match: `zmq\.error\.Again(?:: Resource temporarily unavailable)?`, site: "nixl", kind: handshake, cause: catalogue.SideChannelTimeout},
	{match: `No remote agents for engine (?P<peer>[^\s;]+); cannot send registration`, kind: handshake, cause: undetermined},

	// Transfers.
	{match: `Transfer failed with state`, kind: transfer, cause: undetermined},
	{match: `(?:NixlPushConnector: )?registration for request (?P<request>.+?) timed out after [\d.]+s without a push completion`, kind: transfer, cause: undetermined},
	{match: `PUSH_REG notif missing request_id`, kind: transfer, cause: undetermined},
	{match: `Recovered from KV load failure: (?P<count>\d+)|Failing (?P<count>\d+) request\(s\) due to KV load failure`, role: aftermath, scope: inScheduler, kind: transfer, cause: undetermined},
	{match: `Skipping KV post-processing for failed request|Could not check local NIXL metadata`, role: aftermath, kind: transfer, cause: undetermined},
	{match: `(?P<class>nixl\w+Error)[:('" ]+(?P<status>NIXL_ERR_[A-Z_]+)|could send the inter-agent notifications`, role: aftermath, kind: transfer, cause: undetermined},
	{match: `Failed to send heartbeat to engine (?P<peer>\S+)`, level: levelAny, role: aftermath, kind: transfer, cause: undetermined},

	// Leases.
	{match: `Releasing expired KV blocks(?: for request (?P<request>.+?)(?: which\b|$))?`, role: expiry, kind: stranded, cause: catalogue.LeaseExpired},
	{match: `Declining expired remote read for (?P<request>.+?) from engine (?P<peer>\S*[^\s.])`, kind: stranded, cause: catalogue.LeaseExpired},
	{match: `(?:Potentially )?invalid KV blocks for unrecognized request (?P<request>.+?)(?: were\b|$)`, role: unrecognized, kind: stranded, cause: catalogue.UnknownRequestNotified},
	{match: `Unrecognized request (?P<request>.+?) notif\b`, role: unrecognized, kind: stranded, cause: catalogue.UnknownRequestNotified},

	// Speed. Emulation of small sizes only is normal, and so is TCP for active messages.
	{match: `(?P<operation>[a-z][a-z ]+ by ucp_[\w *()/\[\],-]*)`, level: levelAny, native: true, role: tableTitle, about: "UCX's protocol tables"},
	{match: `\d*\.\.inf *\|[^|]*(?P<method>software emulation|zero-copy)(?:[^|]*\| *(?P<lane>[\w/:.% -]*\w))?`, level: levelAny, native: true, role: tableRow, kind: degraded, cause: catalogue.EmulatedDataPath},
	{match: `\brma_am\(tcp/`, level: levelAny, native: true, role: lanes, kind: degraded, cause: catalogue.EmulatedDataPath},
	{match: `KV Transfer metrics: `, level: levelAny, role: figures, fields: knownFigures, about: "vLLM's transfer figures"},
}

// hints get a line parsed that no rule may match. Any warning or error may begin a record, be the transport's, or be one that nobody has listed.
var hints = []string{
	"WARNING", " ERROR ", "ERROR 0", "ERROR 1", "ERROR: ", "CRITICAL", "Error: ", "Exception", "Value error, ", "Assertion ", "Fatal: ", "failed:",
	"_agent.cpp", "_utils.cpp", "_backend.cpp", "libfabric",
}

var healthyRules = []rule{
	// Facts.
	{match: `Initializing NIXL (?:worker|Scheduler) (?P<engine>\S+)`, level: levelAny, role: fact, about: "the start of the NIXL connector"},
	{match: `Creating v1 connector with name: (?P<connector>\w+)`, level: levelAny, role: fact},
	{match: `Backend UCX was instantiated`, level: levelAny, role: fact, shows: model.UsesUCX, about: "NIXL's UCX backend"},
	{match: `Backend LIBFABRIC was instantiated`, level: levelAny, role: fact, shows: model.UsesLibfabric, about: "NIXL's LIBFABRIC backend"},
	{match: `does not have fabric property`, level: levelAny, role: fact, shows: model.LacksFabricMemory},
	{match: `NIXL compatibility check passed \(hash: (?P<hash>\w+)\)`, level: levelAny, role: fact, about: "a handshake's passed compatibility check"},
	{match: `Detected kv cache layout (?P<layout>\w+)|NixlConnector setting KV cache layout to (?P<layout>\w+)`, level: levelAny, role: fact},
	{match: `non-default args:`, level: levelAny, role: launched, about: "the start of vLLM"},

	// Lines that healthy engines print.
	{match: `NIXL is (?:not )?available|NIXL agent config is not available|NIXL was already imported`, level: levelAny, role: harmless},
	{match: `Using kv_role='kv_both' with NixlConnector is deprecated|Connection listener got unexpected message`, level: levelAny, role: harmless},
	{match: `_do_start_push_kv for .*\(slow NIXL submission\)|No (?:local )?blocks to push for request|nixl-push-writer thread started`, level: levelAny, role: harmless},
	{match: `Initializing NIXL wrapper|Registering KV_Caches|Transfer plan: |Hybrid Memory Allocator is enabled with NIXL`, level: levelAny, role: harmless},
	{match: `Bidirectional KV transfer is enabled|Evicted stale remote engine|Remote engine at \S+ changed from`, level: levelAny, role: harmless},
	{match: `unused environment variables?:`, level: levelAny, role: harmless, about: "UCX's notice of unused variables"},
}
