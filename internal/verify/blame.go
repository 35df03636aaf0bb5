package verify

import (
	"fmt"
	"slices"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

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
		if slices.ContainsFunc(own, func(one round) bool {
			return isFaulty(one) && (faults > 1 || one.alone || one.timedOut || one.outcome == crashed)
		}) {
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
	// The last one with the commonest outcome speaks for them all.
	var last round
	alike := func(one round) int {
		return count(faulty, func(other round) bool { return other.outcome == one.outcome })
	}
	for i, one := range faulty {
		if i == 0 || alike(one) >= alike(last) {
			last = one
		}
	}
	evidence := []string{fmt.Sprintf("%d of %d requests through the router got no KV. For one, on the %s API: %s.", len(faulty), len(own), last.api, last.account)}
	// The hand-overs know the hop better than the router's requests can.
	for _, f := range explained {
		if last.outcome.missed() && f.Cause == catalogue.ParamsNotIssued || f.Engine == e.name {
			r.find(engine{name: f.Engine}, fault{kind: f.Kind}, evidence...)
			return
		}
	}

	f := fault{kind: model.TransferStopped, cause: model.Undetermined}
	switch {
	case last.outcome.broke():
		var why string
		f, why = explainBreak(last.trial, enginesOf(r.prefills))
		// A transfer that fails now and then, or for a pair that was not tried, works by hand too.
		if byHand && count(own, isReceived) == 0 && len(r.pairs()) == len(enginesOf(r.prefills))*len(enginesOf(r.decodes)) {
			f.hop, why = HopRouter, "The router alters kv_transfer_params, or uses a prefill that is not listed."
		}
		evidence = append(evidence, why)
	case lacksConnector(last.after.of(e)):
		f, evidence = connectorMissing, append(evidence, noNIXLSeries)
	case len(r.prefills) == 0:
		evidence = append(evidence, "Prefill returns no kv_transfer_params, or the router drops them or skips prefill: add --prefill to tell which.")
	default:
		telling, agreed := agreedCause(faulty)
		if byHand || agreed && telling.cause == catalogue.PrefillBypassed {
			f.hop = HopRouter
		}
		if agreed && f.hop == HopRouter {
			f.cause, evidence = telling.cause, append(evidence, telling.evidence)
		}
	}
	if byHand {
		evidence = append(evidence, "Without the router, prefill returns kv_transfer_params and decode receives the KV.")
	}
	if f.kind == model.TransferStopped && count(own, isReceived) > 0 {
		f.kind = model.TransferPartial
	}
	if f.cause != catalogue.PrefillBypassed && f.cause != catalogue.ParamsNotIssued {
		r.notePinned()
	}
	r.find(e, f, evidence...)
}

var (
	connectorMissing = fault{HopTransfer, model.Misconfigured, catalogue.ConnectorMissing}
	handshakeBroken  = fault{HopHandshake, model.HandshakeFailed, model.Undetermined}
	transferBroken   = fault{HopTransfer, model.TransferFailed, model.Undetermined}
)

const noNIXLSeries = "Its metrics have no nixl_* series: it has no NIXL connector, or is older than vLLM 0.11.1."

func lacksConnector(m model.Metrics) bool { return !m.NIXL && !m.Lazy }

// explainBreak names the hop of a transfer that was asked for, as far as one trial can.
func explainBreak(t *trial, prefills []engine) (fault, string) {
	transfers := 0.0
	for _, e := range append(prefills, t.engine) {
		transfers += t.before.of(e).Histograms[model.TransferBytes].Count
	}
	switch {
	case t.outcome == hung:
		return fault{HopTransfer, model.TransferFailed, catalogue.TransferHung}, "vLLM puts no time limit on a transfer."
	case t.outcome == crashed:
		return handshakeBroken, "Up to vLLM 0.20, a failed first handshake ends decode: its log has the reason."
	case t.outcome == uncounted && t.bySource(t.engine):
		return handshakeBroken, "Decode asked for the KV, and NIXL counted no failure: up to vLLM 0.20, that is how a handshake fails."
	case transfers == 0:
		return handshakeBroken, "No transfer to this engine has ever succeeded, so the handshake is the likely step. Pipe its log to `kvscope explain` for the reason."
	default:
		return fault{kind: model.TransferFailed, cause: model.Undetermined},
			"It is the handshake or the transfer: transfers have succeeded before, but vLLM counts a failed handshake with a new peer the same way. Pipe decode's log to `kvscope explain` for the reason."
	}
}
