package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
)

// This file verifies SGLang, whose router sends each request to prefill and to decode at once: its two legs.
//
// Its decode never computes a prompt, so an answer had its KV, unless the transfer was a fake one. Health checks and
// the fake backend take those, and only real ones count in prefill's histogram of transfer times:
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/prefill.py
// Its engines refuse a request that no router has paired, so there is no control, and no answer to compare with.

func (r *run) checkLegs(ctx context.Context) error {
	if len(r.prefills) == 0 {
		return errors.New("with SGLang only prefill counts transfers: name every prefill with --prefill")
	}
	for _, s := range r.servers() {
		role := window{r.markers.start, r.markers.start}.account(s.engines[0]).Role
		if role != model.RoleUnknown && "--"+string(role) != s.flag {
			return fmt.Errorf("%s: its metrics show that its role is %s", s, role)
		}
	}
	r.apis = r.wantedAPIs()
	trials, err := r.sendRouted(ctx, r.followLegs)
	if f, _ := faultInReply(err); f.kind != "" {
		r.find(r.decodes[0].engines[0], f, fmt.Sprintf("The request was refused: %v.", err))
		return nil
	}
	for _, t := range filter(trials, isFaulty) {
		// Among other traffic, one failure that only the counters show could be somebody else's.
		if t.alone || count(trials, isFaulty) > 1 {
			if !slices.ContainsFunc(r.result.Findings, func(f model.Finding) bool { return f.Engine == t.engine.name && f.Kind == t.fault.kind }) {
				r.find(t.engine, t.fault, fmt.Sprintf("%d of %d requests through the router got no KV. For one, on the %s API: %s.", count(trials, isFaulty), len(trials), t.api, t.account))
			}
		}
	}
	r.blameRouted(trials, false)
	r.note("SGLang's engines answer only through a router, so the output was not compared, and only the pairs that the router chose were tried.")
	return err
}

// followLegs waits for the metrics to decide a trial.
func (r *run) followLegs(ctx context.Context, t *trial) error {
	if t.timedOut {
		r.judgeWaiting(t)
		return nil
	}
	err := r.await(ctx, &t.window, func() bool {
		if t.refusal != nil {
			return r.judgeFailed(t)
		}
		r.judgeAnswered(t)
		return t.outcome != unseen && t.outcome != unproven
	})
	if down, ok := errors.AsType[*scrapeError](err); ok && t.refusal != nil && ctx.Err() == nil && down.failure.Reason == model.ReasonUnreachable {
		t.engine, t.alone, t.outcome, t.fault = down.server.engines[0], true, crashed, transferBroken
		t.account = fmt.Sprintf("the request failed (%v), and this engine has not answered since", t.refusal)
		return nil
	}
	return err
}

func (r *run) judgeAnswered(t *trial) {
	counted := func(e engine) bool { return t.rise(model.PromptTokens, e) >= t.size() }
	wrote := func(e engine) bool { return counted(e) && t.observed(model.TransferSeconds, e).Count > 0 }
	decodes, prefills := enginesOf(r.decodes), enginesOf(r.prefills)
	switch {
	case !slices.ContainsFunc(decodes, counted) || !slices.ContainsFunc(prefills, counted):
		t.outcome, t.account = unseen, "it was not counted on both a --prefill and a --decode: list every replica, or raise --settle if their metrics lag"
		return
	case !slices.ContainsFunc(prefills, wrote):
		t.outcome, t.account = unproven, "it was answered, but prefill counted no transfer: the backend is fake, or SGLang is older than 0.5.10"
		return
	}
	// Failed requests count their tokens too, so a server that had any may not be the one that served this.
	t.working = nil
	for _, e := range enginesOf(r.servers()) {
		if (wrote(e) || counted(e) && slices.Contains(decodes, e)) && t.window.account(e).Step.Failed == 0 {
			t.working = append(t.working, e.server)
		}
	}
	t.outcome = received
	t.account = fmt.Sprintf("decode answered a prompt of %.0f tokens, and prefill counted %.0f transfers of %.0f bytes in all",
		t.size(), t.observed(model.TransferSeconds, prefills...).Count, t.observed(model.TransferBytes, prefills...).Sum)
}

// judgeFailed reports whether an engine has counted a failure.
func (r *run) judgeFailed(t *trial) bool {
	t.outcome, t.account = unclear, t.refusal.Error()
	named, side := faultInReply(t.refusal)
	suspects := map[string][]*server{"Prefill": r.prefills, "Decode": r.decodes, "": r.servers()}[side]
	failures := func(e engine) float64 { return t.window.account(e).Step.Failed }
	t.engine = slices.MaxFunc(enginesOf(suspects), func(a, b engine) int { return int(failures(a) - failures(b)) })
	switch {
	case named.kind != "":
		t.outcome, t.fault, t.alone = failed, named, true
	case failures(t.engine) > 0:
		t.outcome, t.fault = failed, fault{kind: model.TransferFailed, cause: model.Undetermined}
	}
	return failures(t.engine) > 0
}

// judgeWaiting looks for the request at its timeout. A side on which nothing waits, and nothing of its size has ended, never got it.
func (r *run) judgeWaiting(t *trial) {
	if r.judgeFailed(t) && t.rise(model.PromptTokens, enginesOf(r.decodes)...) < 2*t.size() {
		t.alone = true
		return
	}
	waiting := func(e engine) float64 {
		if legs := t.window.account(e).Legs; legs != nil {
			return legs.Waiting
		}
		return 0
	}
	fullest := func(side []*server) engine {
		return slices.MaxFunc(enginesOf(side), func(a, b engine) int { return int(waiting(a) - waiting(b)) })
	}
	missed := func(side []*server) bool {
		return waiting(fullest(side)) == 0 && t.rise(model.PromptTokens, enginesOf(side)...) < t.size()*mostOfPrompt
	}
	t.outcome, t.alone, t.engine = hung, true, fullest(r.decodes)
	switch prefill := fullest(r.prefills); {
	case waiting(t.engine) > 0 && missed(r.prefills):
		t.fault, t.account = fault{HopRouter, model.TransferFailed, catalogue.PrefillLegLost}, "decode still waited for the KV, and no --prefill had the request"
	case waiting(t.engine) > 0:
		t.fault, t.account = fault{HopTransfer, model.TransferFailed, catalogue.TransferHung}, "decode still waited for KV"
	case waiting(prefill) > 0 && missed(r.decodes):
		t.engine, t.fault, t.account = prefill, fault{HopRouter, model.TransferFailed, catalogue.DecodeLegLost}, "prefill still waited for decode, and no --decode had the request"
	default:
		t.outcome, t.account = unclear, "there was no reply, though no --decode waited for KV"
	}
	t.account = fmt.Sprintf("after %s %s", r.Timeout, t.account)
}

// faultInReply reads an error's body, in which SGLang repeats the line that it logs. side is the engine that wrote it, if it says.
func faultInReply(err error) (f fault, side string) {
	refused, ok := errors.AsType[*statusError](err)
	if !ok {
		return fault{}, ""
	}
	hops := map[model.Kind]Hop{model.Misconfigured: HopRouter, model.HandshakeFailed: HopHandshake, model.TransferFailed: HopTransfer}
	for m := range builtin.Rules().Matches(&unwrap.Line{Message: refused.body[:min(len(refused.body), unwrap.MaxMessageBytes)]}) {
		if m.Role == rule.Fault && m.Program.Has(model.RunsSGLang) {
			f = fault{hops[m.Kind], m.Kind, m.Cause}
			if catalogue.IsLostLeg(f.cause) {
				f.hop = "" // one side's timeout does not show that the other never got it
			}
			return f, m.Group("side")
		}
	}
	return fault{}, ""
}

// account settles an engine's counts over the window, as the detectors do.
func (w window) account(e engine) (account model.Account) {
	meter := engines.ByName(w.after.of(e).Adapter).NewMeter()
	for i, s := range []scrape{w.before, w.after} {
		account = meter.Read(model.Engine{Metrics: model.Reading[model.Metrics]{Time: time.Unix(int64(i+1), 0), Value: s.of(e)}})
	}
	// An engine that lacks a series has no step, and so shows no failure.
	account.Step = cmp.Or(account.Step, &model.Work{})
	return account
}
