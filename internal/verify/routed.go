package verify

import (
	"context"
	"net/http"
	"slices"
)

const (
	// passesNeeded in a row make a pass: two on each API.
	passesNeeded = 4
	// faultsEnough ends the rounds, since each can pin blocks on prefill.
	// It takes up to mostFaults while other traffic hides the cause.
	faultsEnough, mostFaults = 3, 8
	// A router that picks replicas at random all but surely reaches each in this many rounds.
	baseRounds, roundsPerReplica = 8, 12
)

// round is a trial through the router, and the reason for a miss that prefill's metrics suggest.
type round struct {
	*trial
	clue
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
	var missed misses
	for len(rounds) < baseRounds+roundsPerReplica*len(r.decodes) && !r.routedPass(rounds) && !r.hopeless(rounds) {
		t, err := r.route(ctx, len(rounds))
		if err == nil {
			err = r.follow(ctx, t)
		}
		if err != nil {
			return rounds, err
		}
		r.say("Router: %s: %s: %s", t.api, t.outcome.word(), t.account)
		one := round{trial: t}
		if t.outcome.missed() && len(r.prefills) > 0 {
			err = r.tracePrefill(ctx, &one, &missed)
		}
		if t.refusal == nil && (t.outcome == unclear || t.outcome.missed() && !one.proof) {
			r.lengthenPrompts(t)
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
		// To cancel between prefill and decode would strand the blocks.
		t, err := r.try(context.WithoutCancel(ctx), before, engine{server: r.router}, r.decodes, request{api: r.apis[i], prompt: r.newPrompt()})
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
func (r *run) hopeless(rounds []round) bool {
	slow := func(one round) bool {
		return one.outcome == unseen || one.outcome == unproven || one.outcome == unclear && one.refusal != nil
	}
	final := func(one round) bool { return one.timedOut || one.outcome == crashed }
	enough := faultsEnough
	if _, told := agreedCause(rounds); !told && len(r.prefills) > 0 && !slices.ContainsFunc(rounds, func(one round) bool { return isFaulty(one) && one.outcome != computed }) {
		enough = mostFaults
	}
	return count(rounds, isFaulty) >= enough || count(rounds, slow) >= 2 || count(rounds, final) > 0
}

func (r *run) unreached(rounds []round) (names []string) {
	for _, s := range r.decodes {
		if !slices.ContainsFunc(rounds, func(one round) bool { return isReceived(one) && one.engine.server == s }) {
			names = append(names, s.name)
		}
	}
	return names
}
