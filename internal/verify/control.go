package verify

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// checkControls proves that each decode counts a request of its own as local compute.
// It also learns which APIs the model has.
func (r *run) checkControls(ctx context.Context) error {
	var refusals []error
	for _, api := range r.wantedAPIs() {
		err := r.checkControl(ctx, r.decodes[0], api)
		switch {
		case lacksRoute(err) || status(err) == http.StatusBadRequest:
			refusals = append(refusals, err)
			r.note("The %s API was not checked: %v.", api, err)
		case err != nil || len(r.result.Doubts) > 0:
			return err
		default:
			r.apis = append(r.apis, api)
		}
	}
	if len(r.apis) == 0 {
		return refusals[0]
	}
	for _, s := range r.decodes[1:] {
		if err := r.checkControl(ctx, s, r.apis[0]); err != nil || len(r.result.Doubts) > 0 {
			return err
		}
	}
	r.prove("Control: a request sent straight to decode counts as local compute.")
	return nil
}

func (r *run) wantedAPIs() []API {
	if r.API != "" {
		return []API{r.API}
	}
	return []API{Completions, Chat}
}

// noteConnector reads the metrics of a decode that has served a request. Without NIXL's series, it has a connector if that was asked about the prompt.
func (r *run) noteConnector(m model.Metrics) {
	switch {
	case m.NIXL || m.Counters[model.QueriedTokens] == 0:
	case m.Cache:
		r.shows |= model.UsesOtherConnector
	default:
		r.shows |= model.UsesMooncake
	}
}

func lacksRoute(err error) bool {
	return slices.Contains([]int{http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}, status(err))
}

func (r *run) checkControl(ctx context.Context, s *server, api API) error {
	var why string
	for range attempts {
		r.say("Control: %s, straight to %s", api, s.name)
		t, located, err := r.sendDirect(ctx, engine{server: s}, r.decodes, request{api: api, prompt: r.newPrompt()})
		if err != nil {
			return err
		}
		if !located {
			r.judgeUnlocated(t)
			why = t.account
			if t.outcome == unseen {
				why = "its metrics did not count the request: raise --settle if they lag"
				break
			}
			continue
		}
		external, local, sure := t.tokens(t.engine)
		if t.engine.server == s && local >= t.size()*mostOfPrompt {
			r.noteConnector(t.after.of(t.engine))
			return nil
		}
		why = fmt.Sprintf("of %d tokens, %s counted %.0f external and %.0f computed: --decode must be the engine's own port, not a router",
			t.promptTokens, t.engine.name, external, local)
		if sure && t.alone {
			break
		}
	}
	r.doubt("The control sent to %s proves nothing: %s.", s.name, why)
	return nil
}
