package classify

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file says what the lines of a Python traceback show of where it passed.

// scope is the set of places that a traceback is known to have passed.
type scope uint16

const (
	inListener scope = 1 << iota
	inHandshake
	inValidation
	inLoadMetadata
	// inConnector is any KV connector, inNIXL that connector or its library, and inScheduler the handling of a connector's results.
	inConnector
	inNIXL
	inScheduler
	inStartUp
	// inRequest is code that reads what a client sent, and inExecutor passes on a worker's exception.
	inRequest
	inExecutor
	// inOutputLoop is the one place where the front end runs a connector's code, for its metrics.
	inOutputLoop
	// fatal ends the process, or inThread the thread. Where it is caught, the engine goes on, and inCleanUp it was ending anyway.
	fatal
	inThread
	caught
	inCleanUp
	// afterOther is raised while an exception that is none of ours was being handled.
	afterOther

	inKVTransfer = inConnector | inNIXL | inScheduler
	// fate is what a traceback hands on to one that is chained to it.
	fate = fatal | inThread | caught | inCleanUp | inStartUp | afterOther
)

var tracebackRules = []rule{
	{match: `(?:EngineCore|WorkerProc) failed to start`, role: heading, scope: fatal | inStartUp},
	{match: `EngineCore (?:encountered a fatal error|hit an exception)|WorkerProc (?:hit an exception|failed)|RayWorkerProc failed|Error executing method`, role: heading, scope: fatal},
	{match: `AsyncLLM output_handler failed`, level: levelError, role: heading, scope: fatal | inOutputLoop},
	{match: `Exception in thread `, role: heading, scope: fatal | inThread},
	{match: `exception calling callback for|Invocation of \w+ method failed`, role: heading, scope: caught},
	{match: `Exception ignored (?:in|on|while)`, role: heading, scope: inCleanUp},
	{match: `Traceback \(most recent call last\)`, role: traceback},
	{match: `During handling of the above exception|The above exception was the direct cause`, role: chain},
	// Python's dump on a signal has no comma before "in".
	{match: `File \W?(?P<file>[^\s"]+)\W?, line (?P<line>\d+)(?P<comma>,?) in (?P<function>[\w<>.:]+)`, role: frame},
	{match: `(?P<target>\w+ = )?(?:self\.)?agent\.loadRemoteMD\(`, role: statement, kind: handshake, cause: catalogue.RemoteMetadataRejected, scope: inLoadMetadata | inNIXL},
	{match: `(?:self\.)?agent\.registerMem\(`, role: statement, kind: misconfigured, cause: catalogue.MemoryRegistrationFailed, scope: inNIXL},
	{match: `(?P<target>[\w.\[\]]+ = )?(?:self\.)?agent\.createBackend\(`, role: statement, kind: misconfigured, cause: catalogue.BackendInitFailed, scope: inNIXL},

	{match: `Address already in use|Address in use`, role: ending, scope: inListener, kind: misconfigured, cause: catalogue.SideChannelPortInUse},
	{match: `Cannot assign requested address|Can't assign requested address|Address not available|No such device`, role: ending, scope: inListener, kind: misconfigured, cause: catalogue.SideChannelAddressNotLocal},
	{match: `(?P<status>NIXL_ERR_[A-Z_]+)`, role: ending, scope: inLoadMetadata, kind: handshake, cause: catalogue.RemoteMetadataRejected},
	{match: `^(?:Assertion|Runtime|Value|NotImplemented)Error`, role: ending, scope: inValidation, kind: handshake, cause: catalogue.TopologyMismatch},
	{match: `^(?:zmq\.(?:error\.)?)?Again\b(?:: Resource temporarily unavailable)?`, role: ending, scope: inHandshake, kind: handshake, cause: catalogue.SideChannelTimeout},
	{match: `^msgspec\.`, role: ending, scope: inHandshake, kind: handshake, cause: catalogue.WireFormatMismatch},
	// pydantic drops the frames of a check that fails, so only the words show whose it was. After a bracket it prints all the settings.
	{match: `^[^\[]*?(?:KVTransferConfig|kv[-_]transfer[-_]config|KV ?[cC]onnector|Nixl(?:Pull|Push)?Connector)`, role: ending, scope: inStartUp, kind: misconfigured, cause: catalogue.ConnectorRefusedConfig},
}

// region is a set of frames, by their file and function. Either may be nil.
type region struct {
	file, function *regexp.Regexp
	scope          scope
	// With a kind, the frame stands in for a missing heading.
	kind  model.Kind
	cause model.Cause
}

func files(expression string) *regexp.Regexp { return regexp.MustCompile(expression) }
func functions(names string) *regexp.Regexp  { return regexp.MustCompile("^(?:" + names + ")$") }

var regions = []region{
	{function: functions(`_nixl_handshake_listener`), scope: inListener | inNIXL, kind: handshake, cause: catalogue.SideChannelListenerDied},
	{function: functions(`_nixl_handshake`), scope: inHandshake | inNIXL, kind: handshake, cause: undetermined},
	{function: functions(`_validate_remote_agent_handshake`), scope: inValidation | inNIXL, kind: handshake, cause: undetermined},
	{file: files(`_api\.py$`), function: functions(`add_remote_agent`), scope: inLoadMetadata | inNIXL},
	{function: functions(`add_remote_agent|block_size_ratio|tp_ratio`), scope: inValidation},
	{file: files(`nixl\w*/_api\.py$`), function: functions(`register_memory`), scope: inNIXL, kind: misconfigured, cause: catalogue.MemoryRegistrationFailed},
	{file: files(`nixl\w*/_api\.py$`), function: functions(`create_backend`), scope: inNIXL, kind: misconfigured, cause: catalogue.BackendInitFailed},

	// nixl_ep serves expert parallelism, and not KV.
	{file: files(`(?:^|/)nixl(?:_cu\d+|_rocm)?/|nixl_(?:connector|utils)\.py$`), scope: inNIXL},
	{file: files(`(?:^|/)kv_(?:transfer|connector)(?:/|\.py$)`), scope: inConnector},
	// A connector from outside vLLM's tree is known by where plug-ins keep it, or by the methods that it must have.
	{file: files(`/distributed/\w+_connector\w*\.py$|/lmcache/integration/`), scope: inConnector},
	{function: functions(`start_load_kv|wait_for_layer_load|save_kv_layer|wait_for_save|register_kv_caches|get_num_new_matched_tokens`), scope: inConnector},
	{function: functions(`_verify_kv_transfer_compat|_post_init_kv_transfer_config`), scope: inConnector | inStartUp},
	{function: functions(`_update_from_kv_xfer_finished|_update_waiting_for_remote_kv|_connector_finished|_\w+_invalid_blocks|_build_kv_connector_meta`), scope: inScheduler},

	{
		function: functions(`parse_args|create_engine_config|from_vllm_config|build_async_engine_client\w*|init_worker|init_device|load_model|` +
			`_initialize_kv_caches|initialize_from_config|initialize_kv_cache|ensure_kv_transfer_initialized|create_connector`),
		scope: inStartUp,
	},
	{file: files(`/(?:starlette|fastapi|uvicorn|renderers|structured_output)/|serving\w*\.py$|chat_utils\.py$|processor\.py$`), scope: inRequest},
	{file: files(`multiproc_executor\.py$`), function: functions(`get_response|collective_rpc`), scope: inExecutor},
	{function: functions(`run_engine_core|worker_main|worker_busy_loop`), scope: fatal},
	{function: functions(`_invoke_callbacks|done_callback|request_ready`), scope: caught},
}

var (
	// These say when a connector was entered, if they are its outermost frame.
	enteredAtStartUp = functions(`__init__|__post_init__|<module>|get_connector_class\w*|get_required_kvcache_layout|set_(?:host_)?xfer_\w+|_?init(?:ialize)?_\w+|_?register_\w*kv_caches?`)
	enteredAtCleanUp = functions(`shutdown|__del__|ensure_kv_transfer_shutdown`)
	// glue wraps the model's whole forward pass, so it is to blame only where nothing is further in.
	glue = files(`kv_connector_model_runner_mixin\.py$|/worker/gpu/kv_connector\.py$`)
)

// location is what one frame shows.
type location struct {
	// name is for people, and line for a transcript.
	name, line string
	// scope is added to its traceback's, and so is entered if it is the outermost frame of KV transfer.
	scope, entered scope
	glue, inVLLM   bool
	// names is the first of its regions that stands for a failure.
	names *region
}

// locate remembers its answers, since every failure of a storm has the same frames.
func (c *Classifier) locate(m *match) location {
	text := m.message[m.spans[0]:m.spans[1]]
	at, known := c.locations.get(text)
	if !known {
		at = locate(packagePath(m.group("file")), m.group("line"), m.group("function"))
		at.line = fmt.Sprintf(`File "%s", line %s%s in %s`, packagePath(m.group("file")), m.group("line"), m.group("comma"), m.group("function"))
		c.locations.put(strings.Clone(text), at)
	}
	return at
}

func locate(path, line, function string) location {
	at := location{name: fmt.Sprintf("%s (%s:%s)", function, path, line), glue: glue.MatchString(path), inVLLM: strings.HasPrefix(path, "vllm/")}
	if at.glue {
		return at
	}
	for i := range regions {
		r := &regions[i]
		if r.function != nil && !r.function.MatchString(function) || r.file != nil && !r.file.MatchString("/"+path) {
			continue
		}
		at.scope |= r.scope
		if at.names == nil && r.kind != "" {
			at.names = r
		}
	}
	switch {
	case at.scope&inKVTransfer == 0:
	case enteredAtStartUp.MatchString(function):
		at.entered = inStartUp
	case enteredAtCleanUp.MatchString(function):
		at.entered = inCleanUp
	}
	return at
}

// packagePath leaves out where a package is installed, which may name a user. LMCache has a folder named vllm too.
func packagePath(path string) string {
	for _, root := range []string{"-packages/", "/lmcache/integration/", "/vllm/"} {
		if at := strings.LastIndex("/"+path, root); at >= 0 {
			return path[at+strings.Index(root, "/"):]
		}
	}
	return path
}
