package verify

import (
	"context"

	"github.com/kvscope/kvscope/internal/model"
)

// notice is the fate of the message by which decode, from vLLM 0.21, releases the blocks of a
// request that it has failed. It takes a handshake and no read, and so tells the two apart.
type notice int

const (
	noticeUnknown notice = iota
	noticeArrived
	noticeNotSent
	noticeNoHandshake
)

func (r *run) followNotice(ctx context.Context, p pair, t *trial) (notice, error) {
	// An idle engine reports what became of the notice only with its next step.
	onDecode, decodeCurrent, err := r.nudge(ctx, p.decode, r.decodes)
	if !decodeCurrent {
		return noticeUnknown, err
	}
	onPrefill, prefillCurrent, err := r.nudge(ctx, p.prefill, r.prefills)
	if !prefillCurrent {
		return noticeUnknown, err
	}
	now, err := r.read(ctx)
	if err != nil {
		return noticeUnknown, err
	}
	whole, since := window{t.before, now}, window{t.after, now}
	usage, known := now.of(p.prefill).Gauges[model.CacheUsage]
	switch {
	case known && usage == 0 && whole.rise(model.ExpiredRequests, p.prefill) == 0:
		return noticeArrived, nil
	case whole.rise(model.FailedNotifications, t.engine) > 0:
		return noticeNotSent, nil
	case since.rise(model.FailedTransfers, t.engine) > 0 && t.alone && since.rise(model.PromisedTokens, t.engine) == 0 &&
		since.rise(model.PromptTokens, t.engine, p.prefill) == onDecode+onPrefill && usage > t.before.of(p.prefill).Gauges[model.CacheUsage]:
		return noticeNoHandshake, nil
	default:
		return noticeUnknown, nil
	}
}
