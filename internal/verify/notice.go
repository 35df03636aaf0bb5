package verify

import (
	"context"

	"github.com/kvscope/kvscope/internal/model"
)

// From vLLM 0.21, decode sends prefill a notice to release the blocks of a request that it has failed.
// That takes a handshake but no read, so the notice's fate tells which of the two is broken:
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/entrypoints/generate/base/serving.py#L279
type notice struct {
	fault    fault
	evidence string
}

var (
	noticeArrived     = notice{transferBroken, "Decode's notice to release the blocks did reach prefill, so the handshake works."}
	noticeNotSent     = notice{transferBroken, "Decode got as far as sending prefill a notice, which takes a handshake, and that failed too."}
	noticeNoHandshake = notice{handshakeBroken, "Decode's notice to release the blocks, which takes only a handshake, neither arrived nor failed in sending. " +
		"Pipe its log to `kvscope explain` for the reason."}
)

// followNotice returns the zero notice if it cannot tell.
func (r *run) followNotice(ctx context.Context, p pair, t *trial) (notice, error) {
	// An idle engine reports what became of the notice only with its next step.
	_, decodeCurrent, err := r.nudge(ctx, p.decode, r.decodes)
	if !decodeCurrent {
		return notice{}, err
	}
	onPrefill, prefillCurrent, err := r.nudge(ctx, p.prefill, r.prefills)
	if !prefillCurrent {
		return notice{}, err
	}
	now, err := r.scrapeAll(ctx)
	if err != nil {
		return notice{}, err
	}
	w := window{t.before, now}
	usage, known := now.of(p.prefill).Gauges[model.CacheUsage]
	before := t.before.of(p.prefill).Gauges[model.CacheUsage]
	expired := w.rise(model.ExpiredRequests, p.prefill) > 0
	// Prefill counted the failed request and a nudge, and decode was promised that request alone.
	quiet := w.observed(model.PromptSizes, p.prefill).Count == 2 && w.rise(model.PromisedTokens, t.engine) <= w.rise(model.PromptTokens, p.prefill)-onPrefill
	// No metric says whether this vLLM sends notices, but it gained this gauge at about the same time.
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
		return notice{}, nil
	}
}
