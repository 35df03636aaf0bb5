package verify

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// passesNeeded in a row make a pass: two on each API.
	passesNeeded = 4
	// faultsEnough ends the rounds, since each can pin blocks on prefill.
	faultsEnough = 3
	// A router that picks replicas at random all but surely reaches each in this many rounds.
	baseRounds, roundsPerReplica = 8, 12
)

// round is a trial through the router, and the reason for a miss that prefill's metrics suggest.
type round struct {
	*trial
	cause   model.Cause
	certain bool
	sign    string
}

func count(rounds []round, match func(round) bool) (n int) {
	for _, one := range rounds {
		if match(one) {
			n++
		}
	}
	return n
}

func isReceived(one round) bool { return one.outcome == received }
func isFaulty(one round) bool   { return one.outcome.missed() || one.outcome.broke() }

// sendRouted sends fresh prompts through the router until they tell.
func (r *run) sendRouted(ctx context.Context) (rounds []round, err error) {
	for len(rounds) < baseRounds+roundsPerReplica*len(r.decodes) && !r.routedPass(rounds) && !hopeless(rounds) {
		t, err := r.route(ctx, len(rounds))
		if err == nil {
			err = r.follow(ctx, t)
		}
		if err != nil {
			return rounds, err
		}
		r.say("Router: %s: %s", t.api, t.account)
		one := round{trial: t, cause: model.Undetermined}
		if t.outcome.missed() && len(r.prefills) > 0 {
			err = r.tracePrefill(ctx, &one, rounds)
		}
		if rounds = append(rounds, one); err != nil {
			return rounds, err
		}
	}
	return rounds, nil
}

// route sends one request, and adapts to a router that lacks an API or refuses vLLM's own fields.
func (r *run) route(ctx context.Context, turn int) (*trial, error) {
	for {
		before, err := r.read(ctx)
		if err != nil {
			return nil, err
		}
		// In the order a, b, b, a, so that neither API stays with one replica of a round-robin.
		i := (turn + 1) / 2 % len(r.apis)
		t, err := r.try(ctx, before, engine{server: r.router}, r.decodes, request{api: r.apis[i], prompt: newPrompt(r.PromptTokens)})
		switch code := status(err); {
		case lacksRoute(err) && len(r.apis) > 1:
			r.note("The %s API was not checked: %v.", r.apis[i], err)
			r.apis = slices.Delete(r.apis, i, i+1)
		case (code == http.StatusBadRequest || code == http.StatusUnprocessableEntity) && !r.plain:
			r.plain = true
		default:
			return t, err
		}
	}
}

func (r *run) routedPass(rounds []round) bool {
	return len(rounds) >= passesNeeded && count(rounds[len(rounds)-passesNeeded:], isReceived) == passesNeeded &&
		len(r.unreached(rounds)) == 0 && count(rounds, func(one round) bool { return isFaulty(one) || one.outcome == unseen }) == 0
}

// hopeless reports whether more rounds would only cost time and blocks.
func hopeless(rounds []round) bool {
	slow := func(one round) bool {
		return one.outcome == unseen || one.outcome == unproven || one.outcome == unclear && one.refusal != nil
	}
	final := func(one round) bool { return one.timedOut || one.outcome == crashed }
	return count(rounds, isFaulty) >= faultsEnough || count(rounds, slow) >= 2 || count(rounds, final) > 0
}

func (r *run) unreached(rounds []round) (names []string) {
	for _, s := range r.decodes {
		if !slices.ContainsFunc(rounds, func(one round) bool { return isReceived(one) && one.engine.server == s }) {
			names = append(names, s.name)
		}
	}
	return names
}

// tracePrefill asks prefill's metrics whether a missed request came by.
func (r *run) tracePrefill(ctx context.Context, one *round, earlier []round) error {
	prefills, w, size := enginesOf(r.prefills), one.window, one.size()
	seen := func() bool {
		sized, known := w.alike(model.PromptSizes, size, prefills...)
		return w.rise(model.PromptTokens, prefills...) >= size && (sized > 0 || !known)
	}
	if !seen() {
		// One wait for metrics that stay flat is enough.
		if slices.ContainsFunc(earlier, func(e round) bool { return e.cause == model.PrefillBypassed }) {
			return nil
		}
		if _, err := r.await(ctx, &w, seen); err != nil {
			return err
		}
	}
	holds := slices.ContainsFunc(prefills, func(e engine) bool { return w.after.of(e).Gauges[model.CacheUsage] > 0 })
	onPrefill, known := w.alike(model.PromptSizes, size, prefills...)
	onDecode, _ := w.alike(model.PromptSizes, size, enginesOf(r.decodes)...)
	one.certain = w.rise(model.PromptTokens, prefills...) == size
	switch {
	case !seen():
		one.cause, one.certain, one.sign = model.PrefillBypassed, true, "No --prefill counted the request."
	case !one.certain && (!known || onPrefill != onDecode):
	case holds:
		one.cause, one.sign = model.ParamsNotForwarded, "Prefill computed the prompt too, and still held blocks after decode had answered."
	default:
		one.cause, one.sign = model.ParamsNotIssued, "Prefill computed the prompt too, and held no blocks for it: the router does not set do_remote_decode."
	}
	return nil
}

// blameRouted concludes from the rounds. byHand says that hand-overs without the router work.
func (r *run) blameRouted(rounds []round, byHand bool) {
	if r.routedPass(rounds) {
		r.prove("Router: %d fresh prompts %v reached decode with their KV. Last, %s.", count(rounds, isReceived), r.apis, rounds[len(rounds)-1].account)
		if len(r.prefills) == 0 {
			r.note("Without --prefill, the output, the release of blocks and data-parallel ranks that got no request are not checked.")
		}
		return
	}
	explained, faults := slices.Clone(r.result.Findings), count(rounds, isFaulty)
	for _, e := range enginesOf(r.decodes) {
		own := slices.DeleteFunc(slices.Clone(rounds), func(one round) bool { return one.engine != e })
		// Among other traffic, a single sighting could be of somebody else's request.
		if slices.ContainsFunc(own, func(one round) bool { return isFaulty(one) && (faults > 1 || one.alone || one.timedOut || one.outcome == crashed) }) {
			r.blameEngine(e, own, byHand, explained)
		}
	}
	if len(rounds) == 0 || faults > 0 && len(r.result.Findings) > 0 {
		return
	}
	for _, one := range slices.Backward(rounds) {
		if !isReceived(one) {
			r.doubt("Of %d requests through the router, %d are known to have got their KV. Of the last other one: %s.", len(rounds), count(rounds, isReceived), one.account)
			break
		}
	}
	if names := r.unreached(rounds); len(names) > 0 && len(names) < len(r.decodes) {
		r.doubt("No request through the router is known to have reached %v with its KV.", names)
	}
}

func (r *run) blameEngine(e engine, own []round, byHand bool, explained []model.Finding) {
	faulty := slices.DeleteFunc(slices.Clone(own), func(one round) bool { return !isFaulty(one) })
	last := faulty[len(faulty)-1]
	evidence := []string{fmt.Sprintf("%d of %d requests through the router got no KV. Last, on the %s API: %s.", len(faulty), len(own), last.api, last.account)}
	// The hand-overs know the hop better than the router's requests can.
	for _, f := range explained {
		if last.outcome.missed() && f.Cause == model.ParamsNotIssued || f.Engine == e.name {
			r.find(engine{name: f.Engine}, fault{kind: f.Kind}, evidence...)
			return
		}
	}

	f := fault{kind: model.TransferStopped, cause: model.Undetermined}
	switch {
	case last.outcome.broke():
		var why string
		f, why = explainBreak(last.trial, enginesOf(r.prefills))
		if byHand {
			f.hop, why = HopRouter, "The router alters kv_transfer_params, or uses a prefill that is not listed."
		}
		evidence = append(evidence, why)
	case lacksConnector(last.after.of(e)):
		f, evidence = connectorMissing, append(evidence, noNIXLSeries)
	case len(r.prefills) == 0:
		evidence = append(evidence, "Prefill returns no kv_transfer_params, or the router drops them or skips prefill: add --prefill to tell which.")
	case byHand:
		f.hop = HopRouter
		if telling, ok := agreedCause(faulty); ok {
			f.cause, evidence = telling.cause, append(evidence, telling.sign)
		}
	}
	if byHand {
		evidence = append(evidence, "Without the router, prefill returns kv_transfer_params and decode receives the KV.")
	}
	if f.kind == model.TransferStopped && count(own, isReceived) > 0 {
		f.kind = model.TransferPartial
	}
	if f.cause != model.PrefillBypassed && f.cause != model.ParamsNotIssued {
		r.notePinned()
	}
	r.find(e, f, evidence...)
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

var connectorMissing = fault{HopTransfer, model.Misconfigured, model.ConnectorMissing}

const noNIXLSeries = "Its metrics have no nixl_* series: it has no NIXL connector, or is older than vLLM 0.11.1."

func lacksConnector(m model.Metrics) bool { return !m.NIXL && !m.Lazy }
