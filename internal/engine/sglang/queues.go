package sglang

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// fakeHost marks health checks and the warm-up, which move no KV: https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/utils.py#L47
const fakeHost = "2.2.2.2"

// queue is where one of a scheduler's lists of requests is.
type queue struct {
	owner cpython.Value
	list  string
	stage model.Stage
	// stamp is the attribute of a request's time_stats that is set, on the monotonic clock, as it enters:
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/observability/req_time_stats.py#L591
	stamp string
	// wrapped entries hold their request in req: https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/decode.py
	wrapped bool
}

func (c *chain) queuesOf(role model.Role, scheduler map[string]cpython.Value) []queue {
	computing := queue{c.scheduler, attrWaiting, model.AwaitingCompute, "wait_queue_entry_time", false}
	if role == model.RolePrefill {
		return []queue{
			{scheduler[attrBootstrap], "queue", model.AwaitingPeer, "prefill_bootstrap_queue_entry_time", false},
			computing,
			{c.scheduler, attrInflight, model.AwaitingTransfer, "prefill_transfer_queue_entry_time", false},
		}
	}
	return []queue{
		{scheduler[attrPrealloc], "queue", model.AwaitingPeer, "decode_prealloc_queue_entry_time", true},
		{scheduler[attrTransfer], "queue", model.AwaitingTransfer, "decode_transfer_queue_entry_time", true},
		computing,
	}
}

// holdsTwoStages is true of decode's first queue, where a request that has found its peer stays to wait for memory.
func (q queue) holdsTwoStages() bool { return q.wrapped && q.stage == model.AwaitingPeer }

func (c *chain) readQueues(ctx context.Context, queues []queue) (map[model.Stage]model.Queue, error) {
	// The clock is read first, so that no request looks older than it is.
	now, err := c.python.Monotonic()
	if err != nil {
		return nil, err
	}
	stages := map[model.Stage]model.Queue{}
	for _, q := range queues {
		if err := c.readQueue(ctx, q, now, stages); err != nil {
			return nil, fmt.Errorf("the queue that waits for %s: %w", q.stage, err)
		}
	}
	for _, stage := range stages {
		slices.SortStableFunc(stage.Oldest, func(a, b model.WaitingRequest) int { return cmp.Compare(b.Age, a.Age) })
	}
	return stages, nil
}

// readQueue reads the head of a queue. The requests behind it are only counted, in the stage of the last that was read.
func (c *chain) readQueue(ctx context.Context, q queue, now time.Duration, into map[model.Stage]model.Queue) error {
	head, err := c.python.ListAt(ctx, q.owner, q.list, model.MaxWaiting)
	if err != nil {
		return err
	}
	add := func(stage model.Stage, count int, stamped ...model.WaitingRequest) {
		into[stage] = model.Queue{Length: into[stage].Length + count, Oldest: append(into[stage].Oldest, stamped...)}
	}
	add(q.stage, 0)
	if q.holdsTwoStages() {
		add(model.AwaitingMemory, 0)
	}
	last := q.stage
	for _, entry := range head.Values {
		r, err := c.readRequest(ctx, q, entry)
		switch {
		case errors.Is(err, cpython.ErrCorrupt), r.fake: // the first has ended since the list was read
			continue
		case err != nil:
			return err
		case r.entered > 0:
			r.Age = max(0, now-r.entered)
			add(r.stage, 1, r.WaitingRequest)
		default:
			add(r.stage, 1)
		}
		last = r.stage
	}
	add(last, head.Len-len(head.Values))
	return nil
}

// request is an entry of a queue.
type request struct {
	model.WaitingRequest
	stage model.Stage
	// entered is zero for one that has no stamp yet.
	entered time.Duration
	fake    bool
}

func (c *chain) readRequest(ctx context.Context, q queue, entry cpython.Value) (request, error) {
	r := request{stage: q.stage}
	if q.wrapped {
		wrapper, err := c.python.Attributes(ctx, entry, "req", "waiting_for_input")
		if err != nil {
			return r, err
		}
		entry = wrapper["req"]
		if foundPeer, _ := wrapper["waiting_for_input"].Truth(); foundPeer && q.holdsTwoStages() {
			r.stage = model.AwaitingMemory
		}
	}
	fields, err := c.python.Attributes(ctx, entry, "bootstrap_room", "bootstrap_host", "bootstrap_port", "time_stats")
	if err != nil {
		return r, err
	}
	host := label(fields["bootstrap_host"])
	r.ID, r.fake = strconv.FormatInt(fields["bootstrap_room"].Int(), 10), host == fakeHost
	if q.wrapped && host != "" {
		r.Peer = model.CleanLabel(net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(count(fields["bootstrap_port"]))))
	}

	const foundPeerAt = "bootstrap_done_time"
	stamps, err := c.python.Attributes(ctx, fields["time_stats"], q.stamp, foundPeerAt)
	r.entered = seconds(stamps[q.stamp])
	if r.stage == model.AwaitingMemory {
		r.entered = max(r.entered, seconds(stamps[foundPeerAt]))
	}
	return r, err
}

// seconds is zero for anything but a time that a clock could show.
func seconds(value cpython.Value) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	if n, _ := value.Number(); n > 0 && n < century.Seconds() {
		return time.Duration(n * float64(time.Second))
	}
	return 0
}
