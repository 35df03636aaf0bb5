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
	_, decodeCurrent, err := r.nudge(ctx, p.decode, r.decodes)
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
	w := window{t.before, now}
	usage, known := now.of(p.prefill).Gauges[model.CacheUsage]
	before := t.before.of(p.prefill).Gauges[model.CacheUsage]
	expired := w.rise(model.ExpiredRequests, p.prefill) > 0
	// Prefill counted the failed request and a nudge, and decode was promised that request alone.
	quiet := w.observed(model.PromptSizes, p.prefill).Count == 2 && w.rise(model.PromisedTokens, t.engine) <= w.rise(model.PromptTokens, p.prefill)-onPrefill
	// This gauge is of about the same age as the notice.
	_, sendsNotices := now.of(t.engine).Gauges[model.DeferredRequests]
	switch {
	case known && !expired && (usage == 0 || quiet && usage <= before):
		return noticeArrived, nil
	case w.rise(model.FailedNotifications, t.engine) > 0:
		return noticeNotSent, nil
	case quiet && sendsNotices && known && usage > before:
		// vLLM counts nothing for a notice whose handshake fails.
		return noticeNoHandshake, nil
	default:
		return noticeUnknown, nil
	}
}
