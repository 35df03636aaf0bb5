package sglang

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// This file follows a scheduler process's objects to its hand-overs. It goes by the names of attributes,
// not of classes, and decodes only those that it names: never a prompt or a key.

// A scheduler has the queues of its own side: https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/managers/scheduler.py#L1288
const (
	attrBootstrap = "disagg_prefill_bootstrap_queue"
	attrInflight  = "disagg_prefill_inflight_queue"
	attrPrealloc  = "disagg_decode_prealloc_queue"
	attrTransfer  = "disagg_decode_transfer_queue"
	attrWaiting   = "waiting_queue"
)

// maxBanned is above the decode ranks that one prefill rank writes to.
const maxBanned = 256

var errUnknownScheduler = model.Failf(model.ReasonUnsupported, "its scheduler's queue has no kv_manager, so this version of SGLang is not known")

// chain reads one process.
type chain struct {
	python *cpython.Process
	// scheduler lives as long as its process, so it is looked for only until it is found.
	scheduler cpython.Value
	// hadListener is set once a listener of this manager has been seen.
	manager     cpython.Value
	hadListener bool
}

func newChain(python *cpython.Process) engine.Chain { return &chain{python: python} }

// Start returns the dict of the process's living threads.
func (c *chain) Start(ctx context.Context) (cpython.Value, error) {
	module, err := c.python.Module(ctx, "threading")
	if err != nil {
		return cpython.Value{}, err
	}
	globals, err := c.python.Attributes(ctx, module, "_active")
	return globals["_active"], err
}

func (c *chain) Follow(ctx context.Context, active cpython.Value, title string) (*engine.Rank, error) {
	if active.Kind != cpython.Dict {
		return nil, nil
	}
	threads, err := c.readThreads(ctx, active)
	if err == nil && c.scheduler.Kind == cpython.Absent {
		c.scheduler, err = c.findScheduler(ctx, threads)
	}
	if err != nil {
		return nil, err
	}
	scheduler, err := c.python.Attributes(ctx, c.scheduler, attrBootstrap, attrPrealloc, attrTransfer, "page_size", "is_initializing")
	if starting, _ := scheduler["is_initializing"].Truth(); starting || err != nil {
		return nil, err
	}
	role, first := model.RolePrefill, scheduler[attrBootstrap]
	if first.Kind != cpython.Other {
		role, first = model.RoleDecode, scheduler[attrPrealloc]
	}
	if first.Kind != cpython.Other {
		return nil, nil // it serves alone, or is no scheduler
	}

	state := model.RankState{
		Details: &model.ConnectorDetails{Kind: model.ConnectorWritten, BlockSize: count(scheduler["page_size"])},
		Queues:  &model.Queues{Role: role},
	}
	if err := c.readManager(ctx, first, &state); err != nil {
		return nil, err
	}
	state.Queues.Listening = c.listening(threads, c.manager)
	state.Queues.ByStage, err = c.readQueues(ctx, c.queuesOf(role, scheduler))
	if err != nil {
		return nil, err
	}
	return placed(state, title), nil
}

// readManager reads the KV manager that a queue hands its requests to.
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/common/conn.py#L142
func (c *chain) readManager(ctx context.Context, queue cpython.Value, into *model.RankState) error {
	found, err := c.python.Attributes(ctx, queue, "kv_manager")
	switch {
	case err != nil:
		return err
	case found["kv_manager"].Kind != cpython.Other:
		return errUnknownScheduler
	case found["kv_manager"] != c.manager:
		c.manager, c.hadListener = found["kv_manager"], false
	}
	manager, err := c.python.Attributes(ctx, c.manager, "attn_tp_size", "kv_cache_dtype_str", "engine", "failed_sessions")
	if err != nil {
		return err
	}
	into.Details.TensorParallel, into.Details.CacheDType = count(manager["attn_tp_size"]), label(manager["kv_cache_dtype_str"])

	// Only Mooncake has sessions. One failed write puts the peer's among the failed, until it registers anew:
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/mooncake/conn.py#L1831
	transport, err := c.python.Attributes(ctx, manager["engine"], "session_id")
	into.Queues.Address = label(transport["session_id"])
	if err != nil || manager["failed_sessions"].Kind != cpython.Set {
		return err
	}
	banned, err := c.python.Members(ctx, manager["failed_sessions"], maxBanned)
	into.Queues.BannedCount = &banned.Len
	for _, session := range banned.Keys {
		into.Queues.Banned = append(into.Queues.Banned, label(session))
	}
	slices.Sort(into.Queues.Banned)
	return err
}

// placed names a scheduler's rank. Its title has those of its ranks that are one of several.
func placed(state model.RankState, title string) *engine.Rank {
	ranks := ranksIn(title)
	state.Queues.Shard, state.Rank = ranks["DP"], strconv.Itoa(ranks["TP"])
	var outer []string
	for _, kind := range []string{"DP", "PP"} {
		if rank, given := ranks[kind]; given {
			outer = append(outer, strings.ToLower(kind)+strconv.Itoa(rank))
		}
	}
	if outer != nil {
		state.Rank = strings.Join(outer, "-") + "-tp" + state.Rank
	}
	return &engine.Rank{Place: []int{ranks["DP"], ranks["PP"], ranks["TP"]}, State: state}
}

// count is zero for anything but an int that could count something.
func count(value cpython.Value) int { return int(max(0, min(value.Int(), math.MaxInt32))) }

func label(value cpython.Value) string { return model.CleanLabel(value.Text()) }
