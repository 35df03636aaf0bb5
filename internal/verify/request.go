package verify

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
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
		// The salt rules out every cache hit, even on the chat template or a prompt sent before:
		// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/core/kv_cache_utils.py#L560
		body["cache_salt"], body["ignore_eos"], body["skip_special_tokens"] = rand.Text(), true, false
	}
	if q.params != nil {
		body["kv_transfer_params"] = q.params
	}

	var reply struct {
		Choices []struct {
			Text    string
			Finish  string `json:"finish_reason"`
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
	if choice.Finish == "abort" {
		return answer{}, fmt.Errorf("%s: %s: the engine aborted the request", to.server, q.api.path())
	}
	text := choice.Text + cmp.Or(choice.Message.Reasoning, choice.Message.ReasoningContent) + choice.Message.Content
	return answer{text, reply.Usage.PromptTokens, reply.Params}, nil
}

// ask is generate within the timeout.
func (r *run) ask(ctx context.Context, to engine, q request) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	return r.generate(ctx, to, q)
}
