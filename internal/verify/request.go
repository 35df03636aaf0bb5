package verify

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	mathrand "math/rand/v2"
	"strings"
)

// API is a route that generates text.
type API string

// APIs.
const (
	Completions API = "completions"
	Chat        API = "chat"
)

func (a API) path() string {
	if a == Chat {
		return "/v1/chat/completions"
	}
	return "/v1/completions"
}

// words are one token each in common vocabularies.
var words = strings.Fields(`time year people way day man thing woman life child world school state family student group
	country problem hand part place case week company system program question work night point home water room mother area
	money story fact month book eye job word business issue side kind head house service friend father power hour game line
	end member law car city name team minute idea body back face level office door health person art war history party result
	change morning reason girl moment air teacher force foot boy age policy music market sense plan class field road`)

// newPrompt returns a list that breaks off while repeating itself. A model goes on
// with confidence, so rounding seldom changes its answer, and it needs the KV to do so.
func newPrompt(tokens int) string {
	const cue, jitter = 8, 32
	list := make([]string, tokens-cue+mathrand.IntN(jitter))
	for i := range list {
		list[i] = words[mathrand.IntN(len(words))]
	}
	return strings.Join(list, " ") + "\nAgain: " + strings.Join(list[:cue], " ")
}

type request struct {
	api       API
	prompt    string
	maxTokens int
	// params are the kv_transfer_params, if any.
	params json.RawMessage
}

type answer struct {
	text         string
	promptTokens int
	params       json.RawMessage
}

// generate sends a greedy request to an engine, or to the router as an engine of no rank.
func (r *run) generate(ctx context.Context, to engine, q request) (answer, error) {
	body := map[string]any{"model": to.server.model, "max_tokens": q.maxTokens, "temperature": 0, "stream": false}
	if q.api == Chat {
		body["messages"] = []map[string]string{{"role": "user", "content": q.prompt}}
	} else {
		body["prompt"] = q.prompt
	}
	if to.server != r.router || !r.plain {
		// The salt rules out every cache hit, even on the chat template or a prompt sent before.
		body["cache_salt"], body["ignore_eos"], body["skip_special_tokens"] = rand.Text(), true, false
	}
	if q.params != nil {
		body["kv_transfer_params"] = q.params
	}

	var reply struct {
		Choices []struct {
			Text    string
			Message struct {
				Content, Reasoning string
				ReasoningContent   string `json:"reasoning_content"`
			}
		}
		Usage struct {
			PromptTokens int `json:"prompt_tokens"`
		}
		Params json.RawMessage `json:"kv_transfer_params"`
	}
	if err := to.server.call(ctx, q.api.path(), to.header, body, &reply); err != nil {
		return answer{}, err
	}
	if len(reply.Choices) == 0 || reply.Usage.PromptTokens <= 0 {
		return answer{}, fmt.Errorf("%s: %s: %w: it lacks choices or usage", to.server, q.api.path(), errNotAPI)
	}
	choice := reply.Choices[0]
	text := choice.Text + cmp.Or(choice.Message.Reasoning, choice.Message.ReasoningContent) + choice.Message.Content
	return answer{text, reply.Usage.PromptTokens, reply.Params}, nil
}

// ask is generate within the timeout.
func (r *run) ask(ctx context.Context, to engine, q request) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	return r.generate(ctx, to, q)
}
