package model

import (
	"slices"
	"time"
)

// ProbeCheck is one of the things that kvscope probe tests.
type ProbeCheck string

// Checks.
const (
	ProbeNIXL        ProbeCheck = "nixl"
	ProbeSideChannel ProbeCheck = "side_channel"
)

// ProbeResult is one round of one check. Its JSON form is an interface.
type ProbeResult struct {
	Check   ProbeCheck   `json:"check"`
	Target  string       `json:"target"`
	Time    time.Time    `json:"time"`
	Outcome ProbeOutcome `json:"outcome"`
	// Stage is what failed, Detail how, and Output the last that NIXL and UCX printed.
	Stage  string   `json:"stage,omitempty"`
	Detail string   `json:"detail,omitempty"`
	Output []string `json:"output,omitempty"`

	Initiator        ProbeAgent      `json:"initiator,omitzero"`
	Responder        ProbeAgent      `json:"responder,omitzero"`
	HandshakeSeconds float64         `json:"handshake_seconds,omitempty"`
	Transfers        []ProbeTransfer `json:"transfers"`
}

// ProbeAgent is one end of the transfers.
type ProbeAgent struct {
	Library string `json:"library"`
	Memory  string `json:"memory"`
}

// ProbeTransfer is one shape of transfer, each repeat of which arrived intact.
type ProbeTransfer struct {
	Operation   string `json:"operation"`
	Bytes       int64  `json:"bytes"`
	Descriptors int64  `json:"descriptors"`
	// Seconds is the median of the repeats.
	Seconds        float64 `json:"seconds"`
	BytesPerSecond float64 `json:"bytes_per_second"`
	// Transport and Protocol are in UCX's words, and empty if it printed none.
	Transport string `json:"transport"`
	Protocol  string `json:"protocol"`
}

// ProbeOutcome is how a round ended.
type ProbeOutcome string

// Outcomes.
const (
	ProbeOK               ProbeOutcome = "ok"
	ProbeUnreachable      ProbeOutcome = "unreachable"
	ProbeNotSideChannel   ProbeOutcome = "not_a_side_channel"
	ProbeStartFailed      ProbeOutcome = "start_failed"
	ProbeConnectFailed    ProbeOutcome = "connect_failed"
	ProbeTransferError    ProbeOutcome = "transfer_error"
	ProbeHung             ProbeOutcome = "hung"
	ProbeCrashed          ProbeOutcome = "crashed"
	ProbeCorrupt          ProbeOutcome = "corrupt"
	ProbeNotificationLost ProbeOutcome = "notification_lost"
	ProbeNoLibrary        ProbeOutcome = "no_library"
	ProbeNoGPU            ProbeOutcome = "no_gpu"
	ProbeNotListener      ProbeOutcome = "not_a_listener"
	ProbeRefused          ProbeOutcome = "refused"
	ProbeBusy             ProbeOutcome = "busy"
	ProbeCannotRun        ProbeOutcome = "cannot_run"
)

// ProbeFailure describes an outcome other than ProbeOK.
type ProbeFailure struct {
	Outcome ProbeOutcome
	// Kind is that of the finding. It is empty where the round says nothing of the fabric.
	Kind            Kind
	Meaning, Remedy string
}

// ProbeFailures are apart from the Catalogue because no detector raises them, and they belong to no engine.
var ProbeFailures = []ProbeFailure{
	{ProbeUnreachable, HandshakeFailed, "The target does not answer over TCP",
		"Check that it runs and listens on an address that can be routed from here, and that firewalls and network policies allow the port."},
	{ProbeNotSideChannel, HandshakeFailed, "What listens there is not a ZeroMQ ROUTER",
		"Check the port: it is VLLM_NIXL_SIDE_CHANNEL_PORT plus the data-parallel rank. Look for a proxy or a service mesh in between."},
	{ProbeStartFailed, Misconfigured, "NIXL could not start UCX, or register memory with it",
		"Read NIXL's output. Check UCX_TLS and UCX_NET_DEVICES, the container's RDMA devices, and its limit on locked memory."},
	{ProbeConnectFailed, HandshakeFailed, "Both agents started, but UCX cannot connect them",
		"UCX uses ports and devices of its own. Check that both sides share a transport in UCX_TLS, and that the devices in UCX_NET_DEVICES reach each other on any port."},
	{ProbeTransferError, TransferFailed, "NIXL ended a transfer with an error",
		"Read NIXL's output, and run `kvscope doctor` on both nodes for the state of their links."},
	{ProbeHung, TransferFailed, "The round did not end within its deadline",
		"In the handshake, suspect a firewall that drops UCX's own ports; in large transfers only, the MTU. If the link is merely slow, raise --timeout."},
	{ProbeCrashed, TransferFailed, "The process that ran NIXL died",
		"Read its output. If it was killed, check the container's memory limit. An engine with this NIXL and these settings may die the same way."},
	{ProbeCorrupt, TransferFailed, "NIXL reported success, but the bytes are wrong",
		"Take both nodes out of service: KV that moves between them may give wrong answers. Probe each against a third to find the one at fault."},
	{ProbeNotificationLost, TransferFailed, "A transfer's notification did not arrive as it was sent",
		"Prefill would hold its blocks until they expire. Check that UCX_TLS has a transport for messages, such as tcp or rc, and that both sides run the same NIXL."},
	{ProbeNoLibrary, "", "There is no NIXL library to test",
		"Run the probe in the engine's image, or name libnixl_capi.so with --library. It needs NIXL 0.10.1 or later."},
	{ProbeNoGPU, "", "GPU memory was asked for, and cannot be had",
		"Give the container a GPU with room for a CUDA context, choose another with --gpu, or use --memory host."},
	{ProbeNotListener, "", "What listens there is not this version's `kvscope probe --listen`",
		"Give --peer the address of a listener. For an engine's side channel, use --side-channel."},
	{ProbeRefused, "", "The listener refused the round",
		"Give both sides the same token, and keep --size and --timeout within the listener's --listen.max-size and --timeout."},
	{ProbeBusy, "", "The listener is serving other peers",
		"Try again, or probe it from fewer peers or less often."},
	{ProbeCannotRun, "", "The probe could not run its child process",
		"Check the container's limits on processes and open files, and look for earlier children stuck in a driver."},
}

// Failure describes the outcome, unless it is ProbeOK or unknown.
func (o ProbeOutcome) Failure() (failure ProbeFailure, failed bool) {
	i := slices.IndexFunc(ProbeFailures, func(f ProbeFailure) bool { return f.Outcome == o })
	if i < 0 {
		return ProbeFailure{}, false
	}
	return ProbeFailures[i], true
}
