package realpair

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"strings"
	"testing"
)

// router sends requests through the pair.
type router struct {
	prefill, decode, model string
}

// hop is what the router does once prefill has answered.
type hop int

const (
	forward hop = iota
	dropParams
	abandon
)

func newRouter(t testing.TB) router {
	prefill, decode, given := strings.Cut(os.Getenv("KVSCOPE_TEST_PAIR"), ",")
	if !given {
		t.Skip("needs real vLLM: set KVSCOPE_TEST_PAIR to the URLs of an idle prefill and decode, with a comma between them")
	}
	var models struct{ Data []struct{ ID string } }
	if err := json.Unmarshal([]byte(get(t, decode+"/v1/models")), &models); err != nil || len(models.Data) == 0 {
		t.Fatalf("%s lists no model: %v", decode, err)
	}
	return router{prefill, decode, models.Data[0].ID}
}

// send makes up a prompt that no cache has.
func (r router) send(then hop) error {
	prompt := make([]int, 300+mathrand.IntN(200))
	for i := range prompt {
		prompt[i] = 3 + mathrand.IntN(1000)
	}
	id, request := rand.Text(), map[string]any{"model": r.model, "prompt": prompt, "max_tokens": 8, "ignore_eos": true}

	first := maps.Clone(request)
	first["max_tokens"], first["kv_transfer_params"] = 1, map[string]any{"do_remote_decode": true, "do_remote_prefill": false}
	params, err := complete(r.prefill, id, first)
	if err != nil || then == abandon {
		return err
	}
	if then == forward {
		request["kv_transfer_params"] = params
	}
	_, err = complete(r.decode, id, request)
	return err
}

func complete(engine, id string, request map[string]any) (params json.RawMessage, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	post, err := http.NewRequest(http.MethodPost, engine+"/v1/completions", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	post.Header = http.Header{"Content-Type": {"application/json"}, "X-Request-Id": {id}}
	reply, err := http.DefaultClient.Do(post)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", engine, reply.Status)
	}
	var answer struct {
		Params json.RawMessage `json:"kv_transfer_params"`
	}
	err = json.NewDecoder(reply.Body).Decode(&answer)
	return answer.Params, err
}

// get returns nothing for a server that does not answer yet.
func get(t testing.TB, url string) string {
	reply, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		t.Error(err)
	}
	return string(body)
}
