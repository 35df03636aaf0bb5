package verify

import (
	"context"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// tracePrefill asks prefill's metrics whether a missed request came by. To wait for them
// would not do: sooner or later somebody else's request of that size comes by.
func (r *run) tracePrefill(ctx context.Context, one *round) (err error) {
	prefills, decodes, w, size, own := enginesOf(r.prefills), enginesOf(r.decodes), one.window, one.size(), 0.0
	seen := func() bool {
		sized, known := w.alike(model.PromptSizes, size, prefills...)
		return w.rise(model.PromptTokens, prefills...)-own >= size && (sized > 0 || !known)
	}
	if !seen() {
		for _, e := range prefills {
			tokens, current, err := r.nudge(ctx, e, r.prefills)
			if !current {
				return err
			}
			own += tokens
		}
		if w.after, err = r.read(ctx); err != nil {
			return err
		}
	}
	holds := slices.ContainsFunc(prefills, func(e engine) bool { return w.after.of(e).Gauges[model.CacheUsage] > 0 })
	onPrefill, known := w.alike(model.PromptSizes, size, prefills...)
	onDecode, _ := w.alike(model.PromptSizes, size, decodes...)
	// Totals that are equal to the token are of the same requests.
	tokens := w.rise(model.PromptTokens, prefills...) - own
	one.certain = tokens == size || tokens == w.rise(model.PromptTokens, decodes...)
	// Where nobody gets KV, this request fares as the others of its size do.
	likely := known && onPrefill >= onDecode && w.observed(model.TransferBytes, enginesOf(r.servers())...).Count == 0
	switch {
	case !seen():
		one.cause, one.certain, one.sign = model.PrefillBypassed, true, "No --prefill counted the request."
	case !one.certain && !likely:
	case holds:
		one.cause, one.sign = model.ParamsNotForwarded, "Prefill computed the prompt too, and still held blocks after decode had answered."
	default:
		one.cause, one.sign = model.ParamsNotIssued, "Prefill computed the prompt too, and held no blocks for it: the router does not set do_remote_decode."
	}
	return nil
}

// agreedCause returns a round that is certain of the cause, or one of a majority that suggests the same.
func agreedCause(faulty []round) (round, bool) {
	if i := slices.IndexFunc(faulty, func(one round) bool { return one.certain }); i >= 0 {
		return faulty[i], true
	}
	for _, one := range faulty {
		if one.sign != "" && 2*count(faulty, func(other round) bool { return other.cause == one.cause }) > len(faulty) {
			return one, true
		}
	}
	return round{}, false
}
