package verify

import (
	"fmt"
	"slices"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// blameRouted concludes from the trials. byHand says that hand-overs without the router work.
func (r *run) blameRouted(trials []*trial, byHand bool) {
	if r.routedPass(trials) {
		r.prove("Router: %d fresh prompts %v reached decode with their KV. Last, %s.", count(trials, isReceived), r.apis, trials[len(trials)-1].account)
		if len(r.prefills) == 0 {
			r.note("Without --prefill, the output, the release of blocks and data-parallel ranks that got no request are not checked.")
		}
		return
	}
	explained, faults := slices.Clone(r.result.Findings), count(trials, isFaulty)
	for _, e := range enginesOf(r.decodes) {
		own := filter(trials, func(t *trial) bool { return t.engine == e && !r.paired() })
		// Among other traffic, a single fault could be somebody else's request.
		if slices.ContainsFunc(own, func(t *trial) bool {
			return isFaulty(t) && (faults > 1 || t.alone || t.timedOut || t.outcome == crashed)
		}) {
			r.blameEngine(e, own, byHand, explained)
		}
	}
	if len(trials) == 0 || faults > 0 && len(r.result.Findings) > 0 {
		return
	}
	for _, t := range slices.Backward(trials) {
		if !isReceived(t) {
			r.doubt("Of %d requests through the router, %d are known to have got their KV. Of the last other one: %s.", len(trials), count(trials, isReceived), t.account)
			break
		}
	}
	if names := r.unreached(trials); len(names) > 0 && len(names) < len(r.mustReach()) {
		r.doubt("No request through the router is known to have reached %v with its KV.", names)
	}
}

func (r *run) blameEngine(e engine, own []*trial, byHand bool, explained []model.Finding) {
	faulty := filter(own, isFaulty)
	// The last one with the commonest outcome speaks for them all.
	slices.Reverse(faulty)
	byOutcome := wording.GroupBy(faulty, func(t *trial) outcome { return t.outcome })
	last := slices.MaxFunc(byOutcome, func(a, b []*trial) int { return len(a) - len(b) })[0]
	evidence := []string{fmt.Sprintf("%d of %d requests through the router got no KV. For one, on the %s API: %s.", len(faulty), len(own), last.api, last.account)}
	// A hand-over by hand names the hop more surely, so these requests only add evidence to its finding.
	for _, f := range explained {
		if last.outcome.missed() && f.Cause == catalogue.ParamsNotIssued || f.Engine == e.name {
			r.find(engine{name: f.Engine}, fault{kind: f.Kind}, evidence...)
			return
		}
	}

	f := fault{kind: model.TransferStopped, cause: model.Undetermined}
	switch {
	case last.outcome.broke() && last.outcome != hung && !r.overNIXL():
		f, evidence = fault{kind: model.TransferFailed, cause: model.Undetermined}, append(evidence, "Pipe both engines' logs to `kvscope explain` for the reason.")
	case last.outcome.broke():
		var why string
		f, why = explainBreak(last, enginesOf(r.prefills))
		// The router is to blame only if all its requests fail and every pair works by hand.
		// A transfer that fails now and then, or only for a pair that was not tried, would also work by hand.
		if byHand && count(own, isReceived) == 0 && len(r.pairs()) == len(enginesOf(r.prefills))*len(enginesOf(r.decodes)) {
			f.hop, why = HopRouter, "The router alters kv_transfer_params, or uses a prefill that is not listed."
		}
		evidence = append(evidence, why)
	case lacksConnector(last.after.of(e)):
		f, evidence = connectorMissing, append(evidence, noConnectorSeries)
	case len(r.prefills) == 0:
		evidence = append(evidence, "The kv_transfer_params do not reach decode, or the router skips prefill: add --prefill to tell which.")
	default:
		if cause := r.causeOf(faulty); byHand || !r.overNIXL() || cause == catalogue.PrefillBypassed {
			f.hop, f.cause = HopRouter, cause
			evidence = append(evidence, causeEvidence[cause])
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

const noConnectorSeries = "Its metrics show no connector that hands KV over: it has none, or is older than vLLM 0.11.1."

func lacksConnector(m model.Metrics) bool {
	return !m.NIXL && !m.Lazy && (m.Cache || m.Counters[model.QueriedTokens] == 0)
}

// explainBreak names the hop of a transfer that was asked for, as far as one trial can.
func explainBreak(t *trial, prefills []engine) (fault, string) {
	transfers := 0.0
	for _, e := range append(prefills, t.engine) {
		transfers += t.before.of(e).Histograms[model.TransferBytes].Count
	}
	switch {
	case t.outcome == hung:
		return fault{HopTransfer, model.TransferFailed, catalogue.TransferHung}, "vLLM puts no time limit on a transfer. Pipe decode's log to `kvscope explain`, which may have the reason."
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
