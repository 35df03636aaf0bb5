package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
)

type modelCard struct {
	ID     string `json:"id"`
	Length int    `json:"max_model_len"`
}

// survey finds the engines behind each address, the model, and a length of prompt that fits it.
func (r *run) survey(ctx context.Context) error {
	offered, err := r.models(ctx, r.router)
	// Many routers have no list of models.
	if code := status(err); err != nil && code != http.StatusNotFound && code != http.StatusMethodNotAllowed && code < http.StatusInternalServerError {
		return err
	}
	first, err := r.scrapeAll(ctx)
	if err != nil {
		return err
	}
	r.markers = markers{start: first, sent: map[markerUse]float64{}}

	r.shows = engines.ByName(first[r.decodes[0]][0].Adapter).Log.Shows

	length := 0
	for _, s := range r.servers() {
		s.listEngines(first[s])
		cards, err := r.models(ctx, s)
		if err != nil {
			return err
		}
		if len(cards) == 0 {
			return fmt.Errorf("%s lists no model", s)
		}
		if r.Model == "" {
			r.Model, err = commonModel(offered, cards)
			if err != nil {
				return err
			}
		}
		// A router may know the model under an alias.
		card := cards[max(0, slices.IndexFunc(cards, func(c modelCard) bool { return c.ID == r.Model }))]
		s.model = card.ID
		if card.Length > 0 {
			length = min(card.Length, cmp.Or(length, card.Length))
		}
	}
	r.router.model = r.Model

	if r.PromptTokens == 0 {
		r.longestPrompt = length - headroom
		r.PromptTokens = max(shortPromptTokens, min(defaultPromptTokens, cmp.Or(length, maxPromptTokens)-headroom))
	}
	if length > 0 && r.PromptTokens+headroom > length {
		return fmt.Errorf("the model takes %d tokens, too few for a prompt of %d and %d more for the template and the answer: "+
			"lower --prompt-tokens, if the router still uses prefill then", length, r.PromptTokens, headroom)
	}
	r.say("Model %s on %d decode and %d prefill engines; prompts of about %d tokens.",
		model.CleanLabel(r.Model), len(enginesOf(r.decodes)), len(enginesOf(r.prefills)), r.PromptTokens)
	return nil
}

func (r *run) models(ctx context.Context, s *server) ([]modelCard, error) {
	ctx, cancel := context.WithTimeout(ctx, max(r.Timeout, scrapeTimeout))
	defer cancel()
	var list struct{ Data []modelCard }
	err := s.call(ctx, "/v1/models", "", nil, &list)
	return list.Data, err
}

func commonModel(offered, served []modelCard) (string, error) {
	for _, card := range served {
		if len(offered) == 0 || slices.ContainsFunc(offered, func(c modelCard) bool { return c.ID == card.ID }) {
			return card.ID, nil
		}
	}
	return "", errors.New("the endpoint does not list decode's model, " + model.CleanLabel(served[0].ID) + ": check the addresses, or give its name there with --model")
}

func (s *server) listEngines(page model.Page) {
	for i, m := range page {
		e := engine{server: s, name: s.name, replica: m.Replica, rank: m.Rank}
		if m.Replica != "" {
			e.name += "/" + m.Replica
		}
		if len(page) > 1 && m.Replica == "" {
			e.name, e.header = e.name+"/dp"+m.Rank, strconv.Itoa(i)
		}
		s.engines = append(s.engines, e)
	}
}
