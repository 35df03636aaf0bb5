package web

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording/flight"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/web/statuspage"
)

func TestIncidentsFollowTheRuleForRequestIDs(t *testing.T) {
	now := time.Now()
	finding := model.Finding{Engine: "prefill", Kind: model.BlocksStranded, Severity: model.Warning, RaisedAt: now}
	finding.SetEvidence([]string{"The oldest is " + model.Quote("cmpl-PRIVATE")})
	cleared := finding
	cleared.ClearedAt = &now
	recorder, status := flight.New("node"), &model.Status{Time: now}
	if err := recorder.Record(watch.Round{Time: now}, &config.Config{}, status, []detect.Event{{Change: detect.Raised, Finding: finding}, {Change: detect.Cleared, Finding: cleared}}); err != nil {
		t.Fatal(err)
	}
	handler := Handler(fake{status: status}, Options{Page: statuspage.New(statuspage.Options{}), Flight: recorder}, slog.New(slog.DiscardHandler))
	ask := func(from, path string) *httptest.ResponseRecorder {
		request, reply := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.RemoteAddr = from
		handler.ServeHTTP(reply, request)
		return reply
	}
	const local, remote = "127.0.0.1:1", "192.0.2.1:1"
	var list struct{ Incidents []report.Incident }
	if err := json.Unmarshal(ask(remote, "/api/v1/incidents").Body.Bytes(), &list); err != nil || len(list.Incidents) != 1 {
		t.Fatalf("got %+v, %v", list, err)
	}
	in := list.Incidents[0]
	if in.Recording != "/api/v1/incidents/"+in.ID+".tar.gz" || in.Findings[0].ClearedAt == nil {
		t.Errorf("got %+v", in)
	}
	for _, test := range []struct {
		from, path string
		code       int
		body       string
	}{
		{remote, "/api/v1/incidents", 200, "The oldest is [withheld]"},
		{remote, "/", 200, "The oldest is [withheld]"},
		{remote, in.Recording, 403, "connect over loopback"},
		{remote, "/api/v1/recent.tar.gz", 403, "connect over loopback"},
		{local, "/api/v1/incidents", 200, "The oldest is cmpl-PRIVATE"},
		{local, "/", 200, "The oldest is cmpl-PRIVATE"},
		{local, in.Recording, 200, "\x1f\x8b"},
		{local, "/api/v1/recent.tar.gz", 200, "\x1f\x8b"},
		{local, "/api/v1/incidents/" + in.ID, 404, "no such recording"},
		{local, "/api/v1/incidents/other.tar.gz", 404, "no such recording"},
	} {
		reply := ask(test.from, test.path)
		if body := reply.Body.String(); reply.Code != test.code || !strings.Contains(body, test.body) || test.from == remote && strings.Contains(body, "PRIVATE") {
			t.Errorf("%s from %s: got %d %.300q", test.path, test.from, reply.Code, body)
		}
	}
}
