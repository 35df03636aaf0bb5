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
	// maxNeedSend is lower than maxHeld, since each of those objects is read by itself.
	maxNeedSend = 2048
)

// readNeedSend returns the requests that prefill has finished. The others hold nothing
// for decode yet, and have no deadline. Those beyond maxNeedSend are counted if the last that was read is held.
func (c *chain) readNeedSend(ctx context.Context, dict cpython.Value) (held []model.HeldRequest, count int, err error) {
	contents, err := c.python.Contents(ctx, dict, maxNeedSend)
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", attrNeedSend, err)
	}
	unread := 0
	for _, entry := range contents.Values {
		fields, err := c.python.Attributes(ctx, entry, "p_req_id", "expire_time")
		if err != nil && !errors.Is(err, cpython.ErrCorrupt) { // that one has been sent since
			return nil, 0, fmt.Errorf("%s: %w", attrNeedSend, err)
		}
		unread = 0
		if deadline, _ := fields["expire_time"].Number(); deadline > 0 && !math.IsInf(deadline, 0) {
			held = append(held, model.HeldRequest{ID: label(fields["p_req_id"]), Deadline: deadline})
			unread = contents.Len - len(contents.Values)
		}
	}
	return held, len(held) + unread, nil
}
