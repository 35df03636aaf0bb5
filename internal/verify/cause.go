package verify

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// Why a request through the router got no KV depends on two facts: whether prefill computed it, and whether
// prefill still holds its blocks. This file reads both from prefill's metrics, and catalogue.CauseOfLoss names the cause.

const (
	// traceScrapes take about a second, in which other clients' requests come and go.
	traceScrapes = 10
	// swingMargin allows for swings of prefill's cache that are larger than those seen so far.
	swingMargin = 1.5
)

var causeEvidence = map[model.Cause]string{
	catalogue.PrefillBypassed:    "No --prefill counted the request.",
	catalogue.ParamsNotForwarded: "Prefill computed the prompt too, and still held its blocks after decode had answered.",
	catalogue.ParamsNotIssued:    "Prefill computed the prompt too, and held no blocks for it: the router does not set do_remote_decode.",
}

// prefillSigns are what prefill's metrics say of one request. Other traffic can give either sign by chance, or both, unless proved is set.
type prefillSigns struct{ came, skipped, proved bool }

// heldBlocks follows prefill's cache, in tokens, while requests through the router get no KV.
type heldBlocks struct {
	// start is from before the first of those requests, and tokens is the sum of their prompts.
	start  scrape
	tokens float64
	// swing is the furthest that the cache in use has fallen from a peak: how far other clients' requests move it.
	peak, swing float64
	// Prefill holds between these shares of the prompts' blocks.
	least, most float64
}

// tracePrefill sets t.onPrefill, and brings r.held up to date.
func (r *run) tracePrefill(ctx context.Context, t *trial) error {
	w, prefills, decodes := t.window, enginesOf(r.prefills), enginesOf(r.decodes)
	if r.held.start == nil {
		r.held = heldBlocks{start: t.before, most: 1}
	}
	var nudged float64
	prefilled := func() float64 { return w.rise(model.PromptTokens, prefills...) - nudged }
	alone := func() bool { return prefilled() == t.size() && w.rise(model.PromptTokens, decodes...) == t.size() }
	// Prefill's metrics may lag. Waiting for them would end with another client's request of this size, so they are nudged.
	if !alone() {
		for _, e := range prefills {
			tokens, current, err := r.nudge(ctx, e, r.prefills)
			if !current {
				return err
			}
			nudged += tokens
		}
	}

	signs, lowestUse, scrapes := &t.onPrefill, math.Inf(1), 0
	err := r.await(ctx, &w, func() bool {
		use := w.after.cacheUse(prefills)
		lowestUse, r.held.peak, r.held.swing = min(lowestUse, use), max(r.held.peak, use), max(r.held.swing, r.held.peak-use)

		onPrefill, known := w.inBucket(model.PromptSizes, t.size(), prefills...)
		onDecode, _ := w.inBucket(model.PromptSizes, t.size(), decodes...)
		if absent := prefilled() < t.size() || known && onPrefill == 0; absent || alone() {
			*signs = prefillSigns{came: !absent, skipped: absent, proved: true}
			return true
		}
		// While no request is between the engines, prefill has counted the same tokens as decode, with this prompt or without.
		// That is so for all of decode's other requests or, if the router keeps short prompts from prefill, for those that decode did not compute.
		served, computed := w.rise(model.PromptTokens, decodes...), w.rise(model.ComputedTokens, decodes...)
		for _, others := range []float64{served - t.size(), served - max(computed, t.size())} {
			signs.came = signs.came || prefilled() == others+t.size()
			signs.skipped = signs.skipped || prefilled() == others
		}
		// Prompts of its size came by. Either they are all verify's, or nobody gets KV and all fare alike.
		signs.came = signs.came || known && onPrefill >= onDecode && (r.standsOut(t) || r.nobodyGetsKV(w))
		scrapes++
		return scrapes == traceScrapes
	})
	if err == nil && (signs.came || !signs.skipped) {
		r.boundHeld(t, w, lowestUse)
	}
	return err
}

func (r *run) nobodyGetsKV(w window) bool { return r.nothingMoved(w, enginesOf(r.servers())) }

// boundHeld takes the least cache that prefill had in use in the window around the trial.
func (r *run) boundHeld(t *trial, w window, lowestUse float64) {
	h, prefills := &r.held, enginesOf(r.prefills)
	h.tokens += t.size()
	grown := lowestUse - h.start.cacheUse(prefills)
	expired := window{h.start, w.after}.rise(model.ExpiredRequests, prefills...) > 0
	if !expired && !math.IsNaN(lowestUse) {
		h.most = min(h.most, lowestUse/h.tokens)
	}
	switch allFail := r.nobodyGetsKV(w); {
	case allFail && expired: // blocks are held for nobody, and expire as fast as they come
		h.least = h.most
	case grown > swingMargin*h.swing && (allFail || grown < h.tokens+h.swing+t.size()):
		h.least = min(h.most, grown/h.tokens)
	default: // other traffic may explain the growth, the prompts cannot, or the use is not known
		h.least = 0
	}
}

// cacheUse is how many tokens' blocks the engines have in use, or NaN if one does not tell.
func (s scrape) cacheUse(engines []engine) (tokens float64) {
	// An engine that does not give its capacity is taken for a large one, so that only an empty cache counts as little use.
	const large = 1e12
	for _, e := range engines {
		gauges := s.of(e).Gauges
		usage, known := gauges[model.CacheUsage]
		if !known {
			return math.NaN()
		}
		tokens += usage * cmp.Or(gauges[model.CacheTokens], large)
	}
	return tokens
}

// causeOf names why the trials got no KV, or returns model.Undetermined.
func (r *run) causeOf(trials []*trial) model.Cause {
	came := count(trials, func(t *trial) bool { return t.onPrefill.came && !t.onPrefill.skipped })
	skipped := count(trials, func(t *trial) bool { return t.onPrefill.skipped && !t.onPrefill.came })
	// One request settles whether they came by prefill if it has proof. Otherwise two must agree, and none may differ.
	offered, known := came > 0, came+skipped >= 2 && min(came, skipped) == 0
	if i := slices.IndexFunc(trials, func(t *trial) bool { return t.onPrefill.proved }); i >= 0 {
		offered, known = trials[i].onPrefill.came, true
	}
	n := float64(len(trials))
	switch {
	case known && !offered:
		return catalogue.CauseOfLoss(catalogue.Loss{Computed: n})
	case !known && (skipped > 0 || len(trials) < faultsEnough):
		return model.Undetermined
	}
	// Blocks that prefill holds show by themselves that the requests came by. That it holds none says nothing unless they did.
	cause := catalogue.CauseOfLoss(catalogue.Loss{Lost: n, Kept: r.held.least * n, SeesAllKept: known})
	if cause != catalogue.CauseOfLoss(catalogue.Loss{Lost: n, Kept: r.held.most * n, SeesAllKept: known}) {
		return model.Undetermined
	}
	return cause
}
