package verify

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// pair is a prefill and a decode engine, between which verify plays the router.
type pair struct{ prefill, decode engine }

func (p pair) String() string { return p.prefill.name + " to " + p.decode.name }

// mostPairs is how many pairs are all tried. Beyond it, each engine is in at least one.
const mostPairs = 16

func (r *run) pairs() (pairs []pair) {
	prefills, decodes := enginesOf(r.prefills), enginesOf(r.decodes)
	if len(prefills)*len(decodes) > mostPairs {
		for i := range max(len(prefills), len(decodes)) {
			pairs = append(pairs, pair{prefills[i%len(prefills)], decodes[i%len(decodes)]})
		}
		return pairs
	}
	for _, prefill := range prefills {
		for _, decode := range decodes {
			pairs = append(pairs, pair{prefill, decode})
		}
	}
	return pairs
}

// checkPairs hands KV over without the router, and returns the pairs for which it arrived.
// Where the routed requests are failing, blocks are stranded anyway, and their release is not judged.
func (r *run) checkPairs(ctx context.Context, failing bool) (sound []pair, err error) {
	for _, p := range r.pairs() {
		arrived, err := r.checkPair(ctx, p, failing)
		if err != nil {
			return sound, err
		}
		if arrived {
			sound = append(sound, p)
		}
	}
	return sound, nil
}

func (r *run) checkPair(ctx context.Context, p pair, failing bool) (arrived bool, err error) {
	var why string
	for range attempts {
		r.say("By hand: %s", p)
		t, err := r.tryPair(ctx, p)
		if t == nil || err != nil {
			return false, err
		}
		switch {
		case t.outcome == received:
			arrived = true
			r.prove("By hand, %s: prefill returned kv_transfer_params, and decode received the KV.", p)
			if failing {
				return true, nil
			}
			if told, err := r.checkRelease(ctx, p, t); told || err != nil {
				return true, err
			}
			why = "other requests hide whether prefill let go of the blocks"
			continue
		case t.outcome.broke() && t.engine.server == p.decode.server:
			return false, r.blameBreak(ctx, p, t)
		case t.outcome.missed():
			r.blameMiss(t, p)
			return false, nil
		}
		why = t.account
		if t.outcome != unclear || t.refusal != nil {
			break
		}
	}
	r.doubt("By hand, %s: %s.", p, why)
	return arrived, nil
}

// tryPair returns no trial if prefill gives nothing to hand over.
func (r *run) tryPair(ctx context.Context, p pair) (*trial, error) {
	start, err := r.scrapeAll(ctx)
	if err != nil {
		return nil, err
	}
	q, err := r.hold(ctx, p.prefill, request{api: r.apis[0], prompt: r.newPrompt()})
	if err != nil {
		return nil, err
	}
	if q.params == nil {
		evidence := []string{"Asked with do_remote_decode, prefill answered without kv_transfer_params that name its blocks."}
		if lacksConnector(start.of(p.prefill)) {
			evidence = append(evidence, noConnectorSeries)
		}
		r.find(p.prefill, fault{HopPrefill, model.TransferStopped, catalogue.ParamsNotIssued}, evidence...)
		return nil, nil
	}
	t, err := r.try(context.WithoutCancel(ctx), start, p.decode, r.decodes, q)
	if err != nil {
		return nil, err
	}
	return t, r.follow(ctx, t)
}

// hold has prefill keep the prompt's blocks, and returns the request that fetches them.
// Only decode can release them, so neither step may be interrupted once this begins. It asks as vLLM's own proxy does:
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/tests/v1/kv_connector/nixl_integration/toy_proxy_server.py#L163
func (r *run) hold(ctx context.Context, prefill engine, q request) (request, error) {
	if ctx.Err() != nil {
		return q, ctx.Err()
	}
	held, err := r.ask(context.WithoutCancel(ctx), prefill, request{api: q.api, prompt: q.prompt, maxTokens: 1, params: json.RawMessage(
		`{"do_remote_decode":true,"do_remote_prefill":false,"remote_engine_id":null,"remote_block_ids":null,"remote_host":null,"remote_port":null}`)})
	if readParams(held.params).Fetch {
		q.params = held.params
	}
	return q, err
}

// transferParams is what verify reads of kv_transfer_params. Decode gets them unchanged. Prefill makes them in
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/pull_scheduler.py#L270
type transferParams struct {
	Fetch bool    `json:"do_remote_prefill"`
	Host  string  `json:"remote_host"`
	Ranks float64 `json:"tp_size"`
}

func readParams(raw json.RawMessage) (params transferParams) {
	_ = json.Unmarshal(raw, &params) // what cannot be read counts as absent
	return params
}

func (r *run) blameMiss(t *trial, p pair) {
	f, evidence := fault{HopTransfer, model.TransferStopped, model.Undetermined}, []string{fmt.Sprintf("Given the kv_transfer_params of %s by hand: %s.", p.prefill.name, t.account)}
	if lacksConnector(t.after.of(t.engine)) {
		f, evidence = connectorMissing, append(evidence, noConnectorSeries)
	}
	r.find(t.engine, f, evidence...)
	r.notePinned()
}

func (r *run) blameBreak(ctx context.Context, p pair, t *trial) (err error) {
	f, why := explainBreak(t, enginesOf(r.prefills))
	var n notice
	if t.outcome == failed && t.refusal != nil {
		n, err = r.followNotice(ctx, p, t)
	}
	if n != (notice{}) {
		f, why = n.fault, n.evidence
	}
	evidence := []string{fmt.Sprintf("Given the kv_transfer_params of %s by hand: %s.", p.prefill.name, t.account), why}
	if host := readParams(t.request.params).Host; f.hop == HopHandshake && isLoopback(host) && p.prefill.server.base.Hostname() != p.decode.server.base.Hostname() {
		evidence = append(evidence, "Prefill gives its side channel as "+host+", which another host cannot reach: set VLLM_NIXL_SIDE_CHANNEL_HOST.")
	}
	if n != noticeArrived {
		r.notePinned()
	}
	r.find(t.engine, f, evidence...)
	return err
}
