package vllm

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

const (
	// attrNeedSend maps each transfer that a Mooncake worker has heard of, from its own scheduler or from decode, to an object:
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/mooncake/mooncake_connector.py#L429
	attrNeedSend = "reqs_need_send"
	// attrAsks is the asyncio.Queue from which a fixed number of tasks, attrSenders, take decode's asks:
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/mooncake/mooncake_connector.py#L1171
	attrAsks, attrSenders = "sender_worker_queue", "num_sender_tasks"
	// maxNeedSend is lower than maxHeld, since each of those objects is read by itself.
	maxNeedSend = 2048
)

// readNeedSend reads the requests that prefill has finished. The others hold nothing
// for decode yet, and have no deadline. Those beyond maxNeedSend are counted if the last that was read is held.
func (c *chain) readNeedSend(ctx context.Context, dict cpython.Value, into *model.RankState) error {
	contents, err := c.python.Contents(ctx, dict, maxNeedSend)
	if err != nil {
		return fmt.Errorf("%s: %w", attrNeedSend, err)
	}
	unread, writing := 0, 0
	for _, entry := range contents.Values {
		fields, err := c.python.Attributes(ctx, entry, "p_req_id", "expire_time", "sending")
		if err != nil && !errors.Is(err, cpython.ErrCorrupt) { // that one has been sent since
			return fmt.Errorf("%s: %w", attrNeedSend, err)
		}
		unread = 0
		writing += min(1, count(fields["sending"]))
		if deadline, _ := fields["expire_time"].Number(); deadline > 0 && !math.IsInf(deadline, 0) {
			into.Held = append(into.Held, model.HeldRequest{ID: label(fields["p_req_id"]), Deadline: deadline})
			unread = contents.Len - len(contents.Values)
		}
	}
	into.HeldCount, into.Details.Writing = len(into.Held)+unread, nil
	if contents.Len == len(contents.Values) {
		into.Details.Writing = &writing
	}
	return nil
}

// readSenders gives none unless their queue can be read.
func (c *chain) readSenders(ctx context.Context, worker attributes, into *model.ConnectorDetails) {
	into.Senders, into.Asks = 0, 0
	if asks := c.path(ctx, worker[attrAsks], "_unfinished_tasks"); asks.Kind == cpython.Int {
		into.Senders, into.Asks = count(worker[attrSenders]), count(asks)
	}
}
