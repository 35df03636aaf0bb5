package vllm

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// workerAttributes are all that is read of a worker:
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_worker.py
var workerAttributes = []string{
	attrNIXL, attrHeld, attrNeedSend, attrAsks, attrSenders, "vllm_config",
	"engine_id", "tp_rank", "world_size", "tp_size", "compat_hash", "enforce_compat_hash",
	"block_size", "num_blocks", "kv_cache_layout", "backend_name", "kv_buffer_device",
	"_lease_extension", "_bidirectional_kv_xfer_enabled",
	"_remote_agents", "_handshake_futures", "_recving_transfers", "_sending_transfers", "_reqs_to_process",
}

// configs are the objects in which vLLM keeps a worker's settings. They are fixed as it starts.
type configs struct {
	agent, root               cpython.Value
	transfer, extra, parallel attributes
	// outermost is the failure policy that the scheduler takes. A child connector's is only a default.
	outermost cpython.Value
}

func (c *chain) readConfigs(ctx context.Context, agent, root cpython.Value) configs {
	config := c.attributes(ctx, root, "kv_transfer_config", "parallel_config")
	transfer := c.attributes(ctx, config["kv_transfer_config"], "kv_role", "kv_load_failure_policy", "kv_connector_extra_config")
	return configs{
		agent: agent, root: root, transfer: transfer,
		extra:     c.keys(ctx, transfer["kv_connector_extra_config"], "kv_lease_duration", "bidirectional_kv_xfer"),
		parallel:  c.attributes(ctx, config["parallel_config"], parallelAttributes...),
		outermost: c.path(ctx, agent, "_vllm_config", "kv_transfer_config", "kv_load_failure_policy"),
	}
}

// areOf reports whether they were read whole, and from these very objects.
func (c configs) areOf(agent, root cpython.Value) bool {
	return c.agent == agent && c.root == root && c.transfer != nil && c.extra != nil && c.parallel != nil
}

func (c *chain) readDetails(ctx context.Context, worker attributes) *model.ConnectorDetails {
	transfer, extra := c.configs.transfer, c.configs.extra
	details := &model.ConnectorDetails{
		EngineID:      label(worker["engine_id"]),
		CompatHash:    label(worker["compat_hash"]),
		Kind:          model.ConnectorPull,
		KVRole:        label(transfer["kv_role"]),
		FailurePolicy: cmp.Or(label(c.configs.outermost), label(transfer["kv_load_failure_policy"])),

		TensorParallel:   count(worker["world_size"]),
		BlockSize:        count(worker["block_size"]),
		Blocks:           count(worker["num_blocks"]),
		Layout:           label(worker["kv_cache_layout"]),
		AttentionBackend: label(worker["backend_name"]),
		BufferDevice:     label(worker["kv_buffer_device"]),
	}
	c.readCounts(ctx, worker, details)
	if worker.has("_sending_transfers") {
		details.Kind = model.ConnectorPush
	}
	if worker.has(attrNeedSend) {
		details.Kind = model.ConnectorWritten
	}
	if enforces, ok := worker["enforce_compat_hash"].Truth(); ok {
		details.EnforcesCompatHash = &enforces
	}
	// These two settings came to vLLM with leases. Before that they meant nothing.
	if worker.has("_lease_extension") {
		details.Lease = leaseOf(extra["kv_lease_duration"], worker["_lease_extension"])
		details.Bidirectional, _ = cmp.Or(worker["_bidirectional_kv_xfer_enabled"], extra["bidirectional_kv_xfer"]).Truth()
	}
	return details
}

func (c *chain) readCounts(ctx context.Context, worker attributes, into *model.ConnectorDetails) {
	into.Handshakes, into.ToProcess = c.size(ctx, worker["_handshake_futures"]), c.size(ctx, worker["_reqs_to_process"])
	into.Receiving, into.Sending = c.size(ctx, worker["_recving_transfers"]), c.size(ctx, worker["_sending_transfers"])
	if worker.has(attrAsks) {
		c.readSenders(ctx, worker, into)
	}
}

// leaseOf returns the configured lease. If there is none, it works vLLM's default out of the extension, which is two thirds of it:
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_worker.py#L283
func leaseOf(configured, extension cpython.Value) time.Duration {
	seconds, ok := configured.Number()
	if !ok {
		seconds, _ = extension.Number()
		seconds = math.Ceil(seconds * 3 / 2)
	}
	if seconds > 0 {
		return duration(min(seconds, maxLease.Seconds()))
	}
	return 0
}

// count is zero for anything but an int that could count something.
func count(value cpython.Value) int {
	if value.Int() < 0 || value.Int() > math.MaxInt32 {
		return 0
	}
	return int(value.Int())
}

// The methods below read what is optional: whatever is missing or odd gives nothing.

func (c *chain) attributes(ctx context.Context, object cpython.Value, names ...string) attributes {
	found, _ := c.python.Attributes(ctx, object, names...)
	return found
}

func (c *chain) path(ctx context.Context, object cpython.Value, names ...string) cpython.Value {
	for _, name := range names {
		object = c.attributes(ctx, object, name)[name]
	}
	return object
}

func (c *chain) keys(ctx context.Context, dict cpython.Value, keys ...string) attributes {
	if dict.Kind != cpython.Dict {
		return nil
	}
	found, _ := c.python.Lookup(ctx, dict, keys...)
	return found
}

func (c *chain) size(ctx context.Context, container cpython.Value) *int {
	size, err := c.python.Len(ctx, container)
	if err != nil {
		return nil
	}
	return &size
}
