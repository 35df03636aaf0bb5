package verify

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file tells why a request through the router got no KV, from what prefill made of it.

// clue is what one request says of the cause.
type clue struct {
	cause    model.Cause
	evidence string
	// proof is false where other traffic could look the same by chance.
	proof bool
}

const (
	droppedEvidence   = "Prefill computed the prompt too, and still held its blocks after decode had answered."
	unflaggedEvidence = "Prefill computed the prompt too, and held no blocks for it: the router does not set do_remote_decode."
	// traceReadings take about a second, in which other requests come and go.
	traceReadings = 10
)

// misses is what the requests without KV have done to prefill's cache, whose use is in tokens.
type misses struct {
	// start is from before the first, and tokens are the prompts of all.
	start  reading
	tokens float64
	// lastFloor is the least use after the latest. swing is the most that the use has fallen from a peak.
	lastFloor, peak, swing float64
}

// trace follows a request without KV in prefill's metrics.
type trace struct {
	window
	misses            *misses
	prefills, decodes []engine
	size              float64
	// nudged is how many of prefill's tokens in the window verify sent there itself.
	nudged float64
	// standsOut says that no other client's prompts are in the request's bucket of sizes.
	standsOut bool

	// The rest is gathered over all readings.
	came, skipped, emptied bool
	floor, idleFloor       float64
}

// tracePrefill gives the round its clue.
func (r *run) tracePrefill(ctx context.Context, one *round, m *misses) error {
	if m.tokens += one.size(); m.start == nil {
		m.start, m.lastFloor = one.before, math.NaN()
	}
	t := &trace{
		window: one.window, misses: m, prefills: enginesOf(r.prefills), decodes: enginesOf(r.decodes), size: one.size(),
		standsOut: r.standsOut(one.trial), floor: math.Inf(1), idleFloor: math.Inf(1),
	}
	// To wait for prefill's metrics would not do: sooner or later somebody else's request of that size comes by.
	if !t.alone() {
		for _, e := range t.prefills {
			tokens, current, err := r.nudge(ctx, e, r.prefills)
			if !current {
				return err
			}
			t.nudged += tokens
		}
	}
	defer func() { m.lastFloor = t.floor }()
	readings := 0
	return r.await(ctx, &t.window, func() bool {
		t.weigh()
		one.clue, readings = t.clue(), readings+1
		return one.proof || readings == traceReadings
	})
}

func (t *trace) prefilled() float64 { return t.rise(model.PromptTokens, t.prefills...) - t.nudged }

// alone reports whether prefill counted this request and no other.
func (t *trace) alone() bool {
	return t.prefilled() == t.size && t.rise(model.PromptTokens, t.decodes...) == t.size
}

func (t *trace) nobodyGetsKV() bool {
	return t.observed(model.TransferBytes, slices.Concat(t.prefills, t.decodes)...).Count == 0
}

// weigh takes in the window's latest end.
func (t *trace) weigh() {
	// Whenever no request is between the engines, their totals are equal to the token. Decode's others
	// came by prefill: all of them, or, where the router keeps short prompts from it, those that it did not compute.
	served, computed := t.rise(model.PromptTokens, t.decodes...), t.rise(model.ComputedTokens, t.decodes...)
	for _, others := range []float64{served - t.size, served - max(computed, t.size)} {
		t.came, t.skipped = t.came || t.prefilled() == others+t.size, t.skipped || t.prefilled() == others
	}
	onPrefill, known := t.alike(model.PromptSizes, t.size, t.prefills...)
	onDecode, _ := t.alike(model.PromptSizes, t.size, t.decodes...)
	// Where nobody gets KV, this request fares as the others of its size do.
	t.came = t.came || known && onPrefill >= onDecode && (t.standsOut || t.nobodyGetsKV())

	m, used := t.misses, t.after.cacheUse(t.prefills)
	t.floor, m.peak, m.swing = min(t.floor, used), max(m.peak, used), max(m.swing, m.peak-used)
	if !slices.ContainsFunc(t.prefills, func(e engine) bool { return inFlight(t.after.of(e)) }) {
		t.idleFloor = min(t.idleFloor, used)
	}
	t.emptied = t.emptied || used < m.tokens/4 && window{m.start, t.after}.rise(model.ExpiredRequests, t.prefills...) == 0
}

func (t *trace) clue() clue {
	sized, known := t.alike(model.PromptSizes, t.size, t.prefills...)
	before, expired := t.before.cacheUse(t.prefills), t.rise(model.ExpiredRequests, t.prefills...) > 0
	// Others' blocks come and go, so the least that is in use rises by just the prompt's.
	roseByPrompt := func(from float64) bool {
		return t.floor-from > t.size-1 && t.floor-from < t.size+t.after.of(t.prefills[0]).Gauges[model.BlockTokens]+1
	}
	// Where they never all go, the prompts together outgrow them.
	m := t.misses
	grown := t.floor - m.start.cacheUse(t.prefills)
	piledUp := grown > 1.25*m.swing && grown > m.tokens/2 && (grown < 1.25*m.tokens || t.came && t.nobodyGetsKV()) && m.tokens > 3*t.size
	idleAndFuller := t.idleFloor > before && !math.IsInf(t.idleFloor, 1)
	switch {
	case t.prefilled() < t.size || known && sized == 0:
		return clue{catalogue.PrefillBypassed, "No --prefill counted the request.", true}
	case t.came && t.skipped:
		return clue{}
	case t.skipped:
		return clue{catalogue.PrefillBypassed, "Prefill counted the tokens of decode's other requests, and not those of this one.", false}
	case t.came && t.emptied:
		return clue{catalogue.ParamsNotIssued, unflaggedEvidence, t.alone()}
	case t.came && t.nobodyGetsKV() && (idleAndFuller || expired):
		return clue{catalogue.ParamsNotForwarded, droppedEvidence, t.alone() && idleAndFuller}
	case roseByPrompt(before), roseByPrompt(m.lastFloor), piledUp:
		return clue{catalogue.ParamsNotForwarded, droppedEvidence, false}
	default:
		return clue{}
	}
}

// cacheUse is how many tokens' blocks the engines have in use, or NaN if one does not tell.
func (p reading) cacheUse(engines []engine) (tokens float64) {
	// An engine that does not give its capacity is taken for a large one, so that only no use at all passes for little.
	const large = 1e12
	for _, e := range engines {
		gauges := p.of(e).Gauges
		usage, known := gauges[model.CacheUsage]
		if !known {
			return math.NaN()
		}
		tokens += usage * cmp.Or(gauges[model.CacheTokens], large)
	}
	return tokens
}

// agreedCause returns a proof, or else a clue that several rounds share and none contradicts.
func agreedCause(rounds []round) (agreed clue, found bool) {
	if i := slices.IndexFunc(rounds, func(one round) bool { return one.proof }); i >= 0 {
		return rounds[i].clue, true
	}
	told := slices.DeleteFunc(slices.Clone(rounds), func(one round) bool { return one.cause == "" })
	if len(told) < 2 || slices.ContainsFunc(told, func(one round) bool { return one.cause != told[0].cause }) {
		return clue{}, false
	}
	return told[0].clue, true
}
