package verifytest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// Faults of a deployment whose router sends both legs at once.
const (
	PrefillLegLost Fault = "router does not send prefill its leg"
	DecodeLegLost  Fault = "router does not send decode its leg"
	ListenerDead   Fault = "both legs wait"
	Banned         Fault = "prefill has banned the last decode"
	WrongPort      Fault = "router names the wrong bootstrap port"
	Unpaired       Fault = "router does not pair the legs"
	FakeBackend    Fault = "no KV moves"
	SaysNoReason   Fault = "transfers fail, and the router hides why"
)

// leg is one SGLang server.
type leg struct {
	role                                          string
	open, tokens, ended, asked, moved, failed, kv int
}

// StartSGLang runs one prefill, and decodes, behind a router that takes turns. With Traffic, others' requests succeed between any two scrapes.
func StartSGLang(t testing.TB, c Config) *Deployment {
	d := &Deployment{Config: c, Hung: make(chan time.Time)}
	var mu sync.Mutex
	prefill, decodes := &leg{role: "prefill"}, []*leg{}
	listen := func(handle http.HandlerFunc) *httptest.Server {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/v1/models" {
				fmt.Fprint(w, `{"data":[{"id":"org/model","max_model_len":8192}]}`)
				return
			}
			handle(w, r)
		}))
		t.Cleanup(s.Close)
		return s
	}
	engine := func(l *leg) string {
		return listen(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			if r.URL.Path != "/metrics" {
				t.Errorf("%s was asked for %s", l.role, r.URL.Path)
			}
			if d.Traffic != "" {
				handOver(prefill, decodes[0], 3000, true)
			}
			l.write(w)
		}).URL
	}
	d.Prefill = []string{engine(prefill)}
	for i := range max(1, c.Decodes) {
		decodes = append(decodes, &leg{role: "decode"})
		d.Decode = append(d.Decode, engine(decodes[i]))
	}
	d.Router = listen(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		tokens := len(strings.Fields(string(body)))
		mu.Lock()
		if !d.Sticky {
			d.routed++
		}
		decode, fault := decodes[d.routed%len(decodes)], d.Fault
		if fault == Banned && decode != decodes[len(decodes)-1] {
			fault = ""
		}
		if d.NoChat && strings.Contains(r.URL.Path, "chat") {
			fault = "no chat"
		}
		status, message := answerLegs(prefill, decode, tokens, fault)
		mu.Unlock()
		switch status {
		case 0:
			d.Hung <- time.Now()
			<-r.Context().Done()
		case http.StatusOK:
			fmt.Fprintf(w, `{"choices":[{"text":"a"}],"usage":{"prompt_tokens":%d}}`, tokens)
		default:
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(map[string]string{"object": "error", "message": message})
		}
	})
	return d
}

// answerLegs returns the status 0 for a request that waits for ever.
func answerLegs(prefill, decode *leg, tokens int, fault Fault) (status int, message string) {
	const room = " req.rid='r' req.bootstrap_room=7 with exception KVTransferError(bootstrap_room=7): "
	switch fault {
	case PrefillLegLost, DecodeLegLost, ListenerDead:
		if fault != PrefillLegLost {
			prefill.open++
		}
		if fault != DecodeLegLost {
			decode.open, decode.asked = decode.open+1, decode.asked+1
		}
		return 0, ""
	case Banned, SaysNoReason:
		decode.asked++
		for _, l := range []*leg{prefill, decode} {
			l.tokens, l.ended, l.failed = l.tokens+tokens, l.ended+1, l.failed+1
		}
		if fault == SaysNoReason {
			return http.StatusBadGateway, "upstream error"
		}
		return http.StatusInternalServerError, "Prefill transfer failed for request rank=0" + room + "Decode instance could be dead, remote mooncake session 192.0.2.2:15001 is not alive"
	case WrongPort:
		decode.failed++
		return http.StatusInternalServerError, "Decode handshake failed for request rank=0" + room + "Aborted by AbortReq."
	case Unpaired:
		return http.StatusBadRequest, "Invalid request: Disaggregated request received without bootstrap room id. req.rid='r'"
	case "no chat":
		return http.StatusBadRequest, "no chat template"
	default:
		handOver(prefill, decode, tokens, fault != FakeBackend)
		return http.StatusOK, ""
	}
}

func handOver(prefill, decode *leg, tokens int, movesKV bool) {
	for _, l := range []*leg{prefill, decode} {
		l.tokens, l.ended, l.moved = l.tokens+tokens, l.ended+1, l.moved+1
	}
	decode.asked++
	if movesKV {
		prefill.kv++
	}
}

func (l *leg) write(w io.Writer) {
	line := func(name, more string, value int) {
		fmt.Fprintf(w, "sglang:%s{engine_type=%q,model_name=\"org/model\"%s} %d\n", name, l.role, more, value)
	}
	histogram := func(name, more string, count int) {
		if count > 0 {
			line(name+"_bucket", more+`,le="+Inf"`, count)
			line(name+"_count", more, count)
			line(name+"_sum", more, count)
		}
	}
	const rank = `,pp_rank="0",tp_rank="0"`
	line("max_total_num_tokens", rank, cacheTokens)
	line("prompt_tokens_total", "", l.tokens)
	line("num_requests_total", "", l.ended)
	line("num_transfer_failed_reqs_total", rank, l.failed)
	fmt.Fprintf(w, "sglang:http_requests_active{endpoint=\"/v1/completions\",method=\"POST\"} %d\n", l.open)
	histogram("kv_transfer_latency_ms", rank, l.kv)
	histogram("kv_transfer_total_mb", rank, l.kv)
	if l.role == "decode" {
		histogram("per_stage_req_latency_seconds", rank+`,stage="decode_prepare"`, l.asked)
		histogram("per_stage_req_latency_seconds", rank+`,stage="decode_bootstrap"`, l.asked)
		histogram("per_stage_req_latency_seconds", rank+`,stage="decode_transferred"`, l.moved)
	} else {
		histogram("per_stage_req_latency_seconds", rank+`,stage="prefill_transfer_kv_cache"`, l.kv)
	}
}
