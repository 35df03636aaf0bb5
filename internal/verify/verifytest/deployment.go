// Package verifytest is a stand-in prefill/decode deployment over real HTTP. It
// imitates vLLM or SGLang, and imports nothing of kvscope, so it shares no mistake with verify.
package verifytest

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// Fault is what is broken.
type Fault string

// Faults.
const (
	NoParams        Fault = "prefill returns no params"
	RouterDrops     Fault = "router drops params"
	RouterDropsChat Fault = "router drops params on chat"
	RouterNoFlag    Fault = "router does not set do_remote_decode"
	RouterBypasses  Fault = "router bypasses prefill"
	RouterMangles   Fault = "router changes block ids"
	RouterDown      Fault = "router has no backend"
	Handshake       Fault = "handshake fails"
	HandshakeKills  Fault = "handshake kills decode"
	TransferFails   Fault = "transfer fails"
	LinkDown        Fault = "transfers and notices fail"
	TransferMasked  Fault = "transfer fails, tokens count as external"
	TransferHangs   Fault = "transfer hangs"
	Corrupt         Fault = "KV is corrupt"
	NotReleased     Fault = "blocks are not released"
	SharedStore     Fault = "another connector serves the tokens"
	NoConnector     Fault = "decode has no connector"
)

// Config describes a deployment. The zero value is one healthy pair in pull mode.
type Config struct {
	Fault Fault
	// OnlyLast confines the fault to the last decode engine.
	OnlyLast                  bool
	Traffic                   Traffic
	Load                      Load
	Prefills, Decodes, TP, DP int
	Push, Recompute           bool
	// Mooncake engines have no series of their connector, and cannot be paired by what prefill returns.
	Mooncake bool
	// OnlyFetches confines a fault of the transfer to these, counted from 1.
	OnlyFetches []int
	// Version is 0 for today's vLLM, or the minor version 11 or 17.
	Version int
	// Fresh engines have never completed a transfer.
	Fresh bool
	// Lag is by how many scrapes a metrics page is behind.
	Lag int
	// Noise makes every nth answer stray, and Random every answer from its start.
	Noise  int
	Random bool
	// Sticky routers use only the first decode. Strict ones refuse unknown fields and list no models.
	Sticky, Strict       bool
	NoChat, TLS          bool
	MaxLen               int
	RouterKey, EngineKey string
	// OnHold is called when prefill has pinned blocks, before it answers.
	OnHold func()
}

// Deployment is a running router and its engines.
type Deployment struct {
	Config
	// Hung tells of each request that will never be answered.
	Hung chan time.Time

	Router            *httptest.Server
	Prefill, Decode   []string
	mu                sync.Mutex
	prefills, decodes []*server
	keys              map[string]bool
	serial, answers   int
	routed, others    int
	fetches           int
	flights           []*flight
	random            *rand.Rand
}

// Start runs a deployment until the test ends.
func Start(t testing.TB, c Config) *Deployment {
	d := &Deployment{Config: c, Hung: make(chan time.Time), keys: map[string]bool{}, random: rand.New(rand.NewPCG(c.Load.Seed, 0))}
	listen := func(name, key string, handler http.HandlerFunc) *httptest.Server {
		s := httptest.NewUnstartedServer(d.guard(name, key, handler))
		if c.TLS {
			s.StartTLS()
		} else {
			s.Start()
		}
		t.Cleanup(s.Close)
		return s
	}
	for range max(1, c.Prefills) {
		s := d.newServer(false)
		d.prefills, d.Prefill = append(d.prefills, s), append(d.Prefill, listen("engine", c.EngineKey, s.serve).URL)
	}
	for range max(1, c.Decodes) {
		s := d.newServer(true)
		d.decodes, d.Decode = append(d.decodes, s), append(d.Decode, listen("engine", c.EngineKey, s.serve).URL)
	}
	d.Router = listen("router", c.RouterKey, d.serveRouter)
	return d
}

// Pinned returns how many requests' blocks the prefills hold.
func (d *Deployment) Pinned() (n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.prefills {
		for _, e := range s.engines {
			n += len(e.held) - len(e.notices)
		}
	}
	return n
}

// Saw reports whether a key was sent to "router", "engine" or "metrics".
func (d *Deployment) Saw(where, key string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.keys[where+" Bearer "+key]
}

func (d *Deployment) guard(name, key string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		given, where := r.Header.Get("Authorization"), name
		if r.URL.Path == "/metrics" {
			where = "metrics"
		}
		d.mu.Lock()
		d.keys[where+" "+given] = true
		d.mu.Unlock()
		if where != "metrics" && key != "" && given != "Bearer "+key {
			http.Error(w, "bad key: "+given, http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}

type params struct {
	Hold    bool   `json:"do_remote_decode"`
	Fetch   bool   `json:"do_remote_prefill"`
	Engine  string `json:"remote_engine_id"`
	Request int    `json:"remote_request_id"`
	Blocks  []int  `json:"remote_block_ids"`
	TP      int    `json:"tp_size"`
}

type request struct {
	Model     string
	Prompt    string
	Messages  []struct{ Content string }
	MaxTokens int     `json:"max_tokens"`
	Salt      string  `json:"cache_salt"`
	Params    *params `json:"kv_transfer_params"`

	chat, spared, offloaded bool
	tokens                  int
}

type reply struct {
	status int // 0 for none, ever
	text   string
	params *params
}

// handle answers the API routes, with generate under the deployment's lock.
func (d *Deployment) handle(w http.ResponseWriter, r *http.Request, generate func(request) reply) {
	q := request{chat: r.URL.Path == "/v1/chat/completions"}
	var body bytes.Buffer
	_, _ = body.ReadFrom(r.Body)
	switch {
	case r.URL.Path == "/v1/models":
		_ = json.NewEncoder(w).Encode(map[string]any{"data": []any{map[string]any{"id": "org/model", "max_model_len": d.maxLen()}}})
		return
	case !q.chat && r.URL.Path != "/v1/completions", json.Unmarshal(body.Bytes(), &q) != nil, q.Model != "org/model":
		http.NotFound(w, r)
		return
	case q.chat && d.NoChat:
		http.Error(w, `{"error":{"message":"no chat template"}}`, http.StatusBadRequest)
		return
	case q.chat:
		q.Prompt = "system user " + q.Messages[0].Content + " assistant"
	}
	q.tokens = len(strings.Fields(q.Prompt))
	d.mu.Lock()
	d.background()
	a := generate(q)
	d.background()
	d.mu.Unlock()

	switch a.status {
	case 0:
		select {
		case d.Hung <- time.Now():
			<-r.Context().Done()
		case <-r.Context().Done():
		}
	case http.StatusOK:
		choice := map[string]any{"text": a.text}
		if q.chat {
			choice = map[string]any{"message": map[string]any{"content": a.text}}
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"choices": []any{choice}, "usage": map[string]int{"prompt_tokens": q.tokens}, "kv_transfer_params": a.params})
	default:
		http.Error(w, `{"error":{"message":"it failed"}}`, a.status)
	}
}
