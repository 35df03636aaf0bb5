package logrules

import (
	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file has the wordings of the connectors that do not use NIXL.

const (
	bootstrapURL = `(?:https?://)?(?P<address>[\w.:\[\]%-]+:\d+)`
	// pulling is how decode passes on prefill's reason. The ids are clients', in a Python list.
	pulling = `(?:pulling kv_caches for|Error happens during transferring kvcache for) \[(?:(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?:, )?|` + rule.Omitted + `)*\](?: failed)?: `
)

// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/mooncake/mooncake_connector.py
var overMooncake = []rule.Rule{
	{
		Match: `Initializing Mooncake Transfer Engine (?:worker|Scheduler) (?P<engine>\S+)`, Level: unwrap.Info, Role: rule.Fact,
		Shows: model.UsesMooncake, Read: notePeerConnector, About: "the start of the Mooncake connector",
	},
	{Match: `Failed to connect to bootstrap server ` + bootstrapURL, Kind: handshake, Cause: catalogue.SideChannelTimeout},
	// This follows the line above. By itself it means that a server answered, and did not know the engine.
	{
		Match: `Failed to find remote engine_id (?P<peer>\S+) from bootstrap server ` + bootstrapURL, Kind: handshake, Cause: undetermined,
		Remedy: "If the bootstrap server answered, the router has an engine id from before that prefill restarted, or another prefill's port. " +
			"Restart the router, and compare its list with each prefill's VLLM_MOONCAKE_BOOTSTRAP_PORT.",
	},
	{Match: `Error registering .* with bootstrap server`, Kind: handshake, Cause: undetermined},
	{Match: `Error in Mooncake sender thread: `, Kind: handshake, Cause: catalogue.SideChannelListenerDied},
	{Match: `(?:` + pulling + `)?This D tp_rank \d+ is not paired with P tp_rank`, Kind: handshake, Cause: catalogue.TopologyMismatch},
	{Match: pulling + `KV group count mismatch`, Kind: handshake, Cause: catalogue.TopologyMismatch},
	{Match: `Missing transfer_id in kv_transfer_params from router`, Kind: misconfigured, Cause: catalogue.InvalidTransferParams},
	{Match: `Mooncake batch memory registration failed`, Kind: misconfigured, Cause: catalogue.MemoryRegistrationFailed},

	// This shows only that a sender waited in vain. Prefill may never have got the request, have dropped it, or have sent it already.
	{Match: `(?:` + pulling + `)?Timeout waiting for P side ready`, Kind: transfer, Cause: catalogue.SendersBlocked},
	{Match: `Sending to (?P<address>\S+) failed \(ret=-?\d+\)`, Kind: transfer, Cause: catalogue.WriteFailed},
	{Match: pulling + `Mooncake transfer engine returned -?\d+`, Kind: transfer, Cause: catalogue.WriteFailed},
	{Match: pulling + `|MooncakeXferMetadata transfer failed for|Error processing Mooncake xfer request`, Kind: transfer, Cause: undetermined},
	{Match: `Request (?P<request>.+?) (?:timed out after \d+ seconds without being sent|expired before sending on P side)`, Role: rule.Expiry, Kind: stranded, Cause: catalogue.LeaseExpired},
}

// https://github.com/vllm-project/vllm/tree/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/moriio
var overMoRI = []rule.Rule{
	// NIXL's listener goes on after the same line.
	{Match: `Connection listener got unexpected message`, Site: "moriio", Kind: handshake, Cause: catalogue.SideChannelListenerDied},
	{Match: `Eager MoRIIO handshake failed for (?P<peer>\S+)`, Role: rule.Heading, Kind: handshake, Cause: undetermined},
	{
		Match: `RDMA transfer failed for request (?P<request>\S+): SQ full|MoRIIO READ send queue stayed full past transfer_timeout`, Kind: transfer, Cause: undetermined,
		Summary: "KV transfers fail because the RDMA send queue is full. Those requests wait until they time out.",
		Remedy:  "Raise qp_per_transfer in kv_connector_extra_config, or let fewer long prompts reach this engine at once.",
	},
	{Match: `RDMA transfer failed for request (?P<request>\S+): |RDMA read TIMED OUT for req (?P<request>\S+) after`, Kind: transfer, Cause: undetermined},
	{Match: `(?:Deferred write|Write) task failed for request (?P<request>\S+),`, Role: rule.Heading, Kind: transfer, Cause: catalogue.WriteFailed},
	{
		Match: `Deferred write task for request (?P<request>\S+) expired`, Kind: transfer, Cause: undetermined,
		Summary: "Prefill gave up waiting for decode to say where to write a request's KV.",
		Remedy:  "Look for that request in decode's log and the router's. Decode may never have got it, its client may have cancelled it, or decode had no room for it in time.",
	},
	{Match: `Reaped (?P<count>\d+) deferred sends with no finished_sending notification`, Kind: stranded, Cause: catalogue.LeaseExpired},
}
