package sglang

import (
	"context"
	"errors"
	"slices"

	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// No global leads to a scheduler, but its threads do: each keeps the function that it runs.

// maxThreads is above the threads of a scheduler, which has a pool of a dozen for each of its senders.
const maxThreads = 512

// These name the functions of threads that serve a KV manager:
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/mooncake/conn.py
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/nixl/conn.py
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/mori/conn.py
var (
	// A listener takes the peers' ZeroMQ messages, and ends at the first that it cannot decode.
	listenerThreads = []string{"bootstrap_thread", "bootstrap_worker", "decode_thread", "decode_worker"}
	// Only prefill has senders, and it starts its listener along with them.
	senderThreads = []string{"transfer_worker", "_transfer_worker"}
	otherThreads  = []string{"heartbeat_checker", "_failed_session_probe_loop"}
)

// readThreads returns the functions that the living threads run.
func (c *chain) readThreads(ctx context.Context, active cpython.Value) (targets []cpython.Function, err error) {
	threads, err := c.python.Contents(ctx, active, maxThreads)
	if err != nil {
		return nil, err
	}
	for _, thread := range threads.Values {
		target, err := c.functionAt(ctx, thread, "_target")
		if err != nil && !errors.Is(err, cpython.ErrCorrupt) { // that one has just ended
			return nil, err
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func (c *chain) functionAt(ctx context.Context, object cpython.Value, name string) (cpython.Function, error) {
	found, err := c.python.Attributes(ctx, object, name)
	if err != nil {
		return cpython.Function{}, err
	}
	return c.python.Function(ctx, found[name])
}

// findScheduler goes through the watchdog, which is given a function that counts the scheduler's steps.
// Before 0.5.7 the watchdog was a method of the scheduler itself. It returns an Absent value if there is none.
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/managers/scheduler_components/invariant_checker.py#L476
func (c *chain) findScheduler(ctx context.Context, threads []cpython.Function) (cpython.Value, error) {
	for _, thread := range threads {
		if thread.Name != "_watchdog_thread" && thread.Name != "watchdog_thread" || len(thread.Captured) == 0 {
			continue
		}
		counter, err := c.functionAt(ctx, thread.Captured[0], "get_counter")
		if err != nil {
			return cpython.Value{}, err
		}
		for _, candidate := range slices.Concat(counter.Captured, thread.Captured) {
			found, err := c.python.Attributes(ctx, candidate, attrWaiting)
			if len(found) > 0 || err != nil {
				return candidate, err
			}
		}
	}
	return cpython.Value{}, nil
}

// listening says whether the manager's listener lives. A listener that was never seen counts as dead only beside
// senders, and only if every thread of the manager is known: a later version may give it another name.
func (c *chain) listening(threads []cpython.Function, manager cpython.Value) *bool {
	var sends, hasStranger bool
	for _, thread := range threads {
		switch {
		case !slices.Contains(thread.Captured, manager), slices.Contains(otherThreads, thread.Name):
		case slices.Contains(listenerThreads, thread.Name):
			c.hadListener = true
			return new(true)
		case slices.Contains(senderThreads, thread.Name):
			sends = true
		default:
			hasStranger = true
		}
	}
	if len(threads) < maxThreads && (c.hadListener || sends && !hasStranger) {
		return new(false)
	}
	return nil
}
