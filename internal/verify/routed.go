package verify

import (
	"context"
	"net/http"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// passesNeeded in a row make a pass: two on each API.
	passesNeeded = 4
	// faultsEnough ends the trials, since each can pin blocks on prefill.
	// It takes up to mostFaults while other traffic hides the cause.
	faultsEnough, mostFaults = 3, 8
	// mostSlow trials may end without an outcome, since each has waited for all of --settle.
	mostSlow = 2
	// A router that picks replicas at random all but surely reaches each in this many trials.
	baseTrials, trialsPerReplica = 8, 12
)

func count(trials []*trial, match func(*trial) bool) int { return len(filter(trials, match)) }

func filter(trials []*trial, match func(*trial) bool) []*trial {
	return slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool { return !match(t) })
}

func isReceived(t *trial) bool { return t.outcome == received }
func isFaulty(t *trial) bool   { return t.outcome.missed() || t.outcome.broke() }

// sendRouted sends fresh prompts through the router until they show that it works, or more are of no use.
func (r *run) sendRouted(ctx context.Context, follow func(context.Context, *trial) error) (trials []*trial, err error) {
	for len(trials) < baseTrials+trialsPerReplica*len(r.mustReach()) && !r.routedPass(trials) && !r.hopeless(trials) {
		t, err := r.route(ctx, len(trials))
		if err == nil {
			err = follow(ctx, t)
		}
		if err != nil {
			return trials, err
		}
		r.say("Router: %s: %s: %s", t.api, t.outcome.word(), t.account)
		trials = append(trials, t)
		if t.outcome.missed() && len(r.prefills) > 0 {
			if err := r.tracePrefill(ctx, t); err != nil {
				return trials, err
			}
		}
		if t.refusal == nil && (t.outcome == unclear || t.outcome.missed() && !t.onPrefill.proved) {
			r.lengthenPrompts(t)
		}
	}
	return trials, nil
}

// route sends one request, and adapts to a router that lacks an API or refuses vLLM's own fields.
func (r *run) route(ctx context.Context, turn int) (*trial, error) {
	for {
		before, err := r.scrapeAll(ctx)
		if err != nil {
			return nil, err
		}
		// In the order a, b, b, a, so that neither API stays with one replica of a round-robin.
		i := (turn + 1) / 2 % len(r.apis)
		// To cancel between prefill and decode would strand the blocks.
		t, err := r.try(context.WithoutCancel(ctx), before, engine{server: r.router}, r.decodes, request{api: r.apis[i], prompt: r.newPrompt()})
		// No control has shown whether a paired engine's model has a chat template.
		lacksChat := r.paired() && r.plain && r.apis[i] == Chat && status(err) == http.StatusBadRequest
		switch code := status(err); {
		case (lacksRoute(err) || lacksChat) && len(r.apis) > 1:
			r.note("The %s API was not checked: %v.", r.apis[i], err)
			r.apis = slices.Delete(r.apis, i, i+1)
		case (code == http.StatusBadRequest || code == http.StatusUnprocessableEntity) && !r.plain:
			r.plain = true
		default:
			return t, err
		}
	}
}

func (r *run) routedPass(trials []*trial) bool {
	return len(trials) >= passesNeeded && count(trials[len(trials)-passesNeeded:], isReceived) == passesNeeded &&
		len(r.unreached(trials)) == 0 && count(trials, func(t *trial) bool { return isFaulty(t) || t.outcome == unseen }) == 0
}

// hopeless reports whether more trials would only cost time and blocks.
func (r *run) hopeless(trials []*trial) bool {
	slow := func(t *trial) bool {
		return t.outcome == unseen || t.outcome == unproven || t.outcome == unclear && t.refusal != nil
	}
	final := func(t *trial) bool { return t.timedOut || t.outcome == crashed }
	faulty, enough := filter(trials, isFaulty), faultsEnough
	allComputed := !slices.ContainsFunc(faulty, func(t *trial) bool { return t.outcome != computed })
	if allComputed && len(r.prefills) > 0 && r.causeOf(faulty) == model.Undetermined {
		enough = mostFaults
	}
	return len(faulty) >= enough || count(trials, slow) >= mostSlow || count(trials, final) > 0
}

// mustReach leaves out the prefills where verify can try them by hand.
func (r *run) mustReach() []*server {
	if r.paired() {
		return r.servers()
	}
	return r.decodes
}

func (r *run) unreached(trials []*trial) (names []string) {
	for _, s := range r.mustReach() {
		if !slices.ContainsFunc(trials, func(t *trial) bool { return isReceived(t) && (t.engine.server == s || slices.Contains(t.working, s)) }) {
			names = append(names, s.name)
		}
	}
	return names
}
