package web

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording/flight"
	"github.com/kvscope/kvscope/internal/web/statuspage"
)

type fake struct {
	status    *model.Status
	stalled   bool
	reloadErr error
}

func (f fake) Status() *model.Status { return f.status }
func (f fake) Now() time.Time        { return time.Now() }
func (f fake) Stalled() bool         { return f.stalled }
func (f fake) Reload() error         { return f.reloadErr }
func (f fake) ConfigLoaded() bool    { return f.reloadErr == nil }

func (f fake) handler(access Access) http.Handler {
	return Handler(f, Options{Page: statuspage.New(statuspage.Options{Interval: time.Second}), Flight: flight.New(""), Access: access}, slog.New(slog.DiscardHandler))
}

func (f fake) ask(request string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(request, " ")
	reply := httptest.NewRecorder()
	f.handler(Access{}).ServeHTTP(reply, httptest.NewRequest(method, path, nil))
	return reply
}

func TestRoutes(t *testing.T) {
	starting, ready := fake{}, fake{status: &model.Status{}}
	for _, test := range []struct {
		exporter fake
		request  string
		code     int
		body     string
	}{
		{starting, "GET /-/healthy", 200, "healthy"},
		{starting, "GET /metrics", 200, "kvscope_build_info"},
		{starting, "GET /-/ready", 503, "not read its engines yet"},
		{starting, "GET /api/v1/findings", 503, "not read its engines yet"},
		{ready, "GET /-/ready", 200, "ready"},
		{ready, "HEAD /-/ready", 200, ""},
		{ready, "GET /", 200, "No engines"},
		{starting, "GET /", 200, "No data yet"},
		{fake{status: ready.status, stalled: true}, "GET /", 200, "Stale"},
		{fake{reloadErr: errors.New("bad")}, "GET /", 200, "config file is bad"},
		{ready, "GET /api/v1/findings", 200, `"findings": []`},
		{ready, "GET /api/v1/engines", 200, `"engines": []`},
		{ready, "GET /api/v1/incidents", 200, `"incidents": []`},
		{ready, "GET /debug/pprof/", 404, ""},
		{ready, "GET /-/reload", 405, ""},
		{ready, "POST /-/reload", 200, ""},
		{fake{reloadErr: errors.New("line 3 is bad")}, "POST /-/reload", 500, "line 3 is bad"},
		{fake{stalled: true}, "GET /-/healthy", 503, "stopped reading"},
	} {
		if reply := test.exporter.ask(test.request); reply.Code != test.code || !strings.Contains(reply.Body.String(), test.body) {
			t.Errorf("%s: got %d %q, want %d with %q", test.request, reply.Code, reply.Body, test.code, test.body)
		}
	}
}

func expectJSON(t *testing.T, reply *httptest.ResponseRecorder, text string) {
	t.Helper()
	var got, want any
	if err := errors.Join(json.Unmarshal(reply.Body.Bytes(), &got), json.Unmarshal([]byte(text), &want)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if kind := reply.Header().Get("Content-Type"); kind != "application/json" {
		t.Errorf("the content type is %s", kind)
	}
}

func TestFindings(t *testing.T) {
	status := &model.Status{Findings: []model.Finding{{
		Engine: "llm/decode-0", Pool: "llm/qwen", Kind: model.TransferStopped, Cause: catalogue.ParamsNotForwarded, Severity: model.Critical,
		Summary: "S", Evidence: []string{"E"}, Remedy: "R", RaisedAt: time.Date(2026, 12, 25, 8, 0, 0, 0, time.UTC),
	}}}
	expectJSON(t, fake{status: status}.ask("GET /api/v1/findings"), `{"findings": [{
		"engine": "llm/decode-0", "pool": "llm/qwen", "kind": "transfer_stopped", "cause": "params_not_forwarded", "severity": "critical",
		"summary": "S", "evidence": ["E"], "remedy": "R", "raised_at": "2026-12-25T08:00:00Z", "cleared_at": null}]}`)
}

func TestEngines(t *testing.T) {
	status := &model.Status{
		Node: model.Node{Sources: map[string]*model.Failure{model.SourceDiscovery: nil}},
		Engines: []model.Assessment{{
			Engine: model.Engine{
				Identity: model.Identity{
					Name: "d", Pool: "p", PID: 7, Workers: []model.Worker{{PID: 8, Title: "VLLM::EngineCore"}},
					Settings: &model.Settings{TensorParallel: 2, Connectors: []model.Connector{{Name: "NixlConnector"}}},
				},
				Metrics: model.Reading[model.Metrics]{Failure: model.Failf(model.ReasonStarting, "it loads")},
				Sockets: model.Reading[model.Sockets]{Time: time.Unix(1, 0)},
				Host:    model.Reading[model.Host]{Time: time.Unix(1, 0)},
				Trace:   model.Reading[[]model.Trace]{Time: time.Unix(1, 0), Value: []model.Trace{{Unknown: []string{"an overload"}}}},
				Network: model.Reading[model.Network]{Time: time.Unix(1, 0)},
				Log:     model.Reading[[]model.LogBatch]{Time: time.Unix(1, 0)},
				State: model.Reading[[]model.RankState]{Time: time.Unix(1, 0), Value: []model.RankState{
					{Rank: "0", HeldCount: 3, Overdue: 1, Details: &model.ConnectorDetails{EngineID: "id", Peers: []string{"peer"}}},
				}},
			},
			Holdings: []model.Holding{{OldestAge: time.Minute, Renewed: 2}},
			Role:     model.RoleDecode,
			Compat:   model.Compat{BlockSize: 16}, SideChannel: &model.SideChannel{Port: 5600},
			Verdicts: []model.Verdict{{Kind: model.TransferStopped, Missing: "its metrics"}},
		}},
	}
	expectJSON(t, fake{status: status}.ask("GET /api/v1/engines"), `{"sources": {"discovery": {"up": true}}, "engines": [{
		"engine": "d", "pool": "p", "role": "decode", "pid": 7, "workers": [{"pid": 8, "title": "VLLM::EngineCore"}],
		"connectors": ["NixlConnector"], "tensor_parallel_size": 2, "untraced": ["an overload"], "compat": {"block_size": 16}, "side_channel": {"port": 5600, "listening": false},
		"ranks": [{"rank": "0", "reqs_to_send": 3, "overdue": 1, "renewed": 2, "oldest_age_seconds": 60, "engine_id": "id", "peers": ["peer"]}],
		"sources": {"connector": {"up": true}, "logs": {"up": true}, "sockets": {"up": true}, "host": {"up": true}, "ebpf": {"up": true}, "network": {"up": true},
			"vllm": {"up": false, "reason": "starting", "detail": "it loads"}},
		"detectors": {"transfer_stopped": {"covered": false, "missing": "its metrics"}}}]}`)
}
