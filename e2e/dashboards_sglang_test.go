package e2e

import (
	"bytes"
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/collectors/scraper"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
	"github.com/kvscope/kvscope/internal/web"
	"github.com/kvscope/kvscope/internal/web/statuspage"
)

// ofSGLang matches the queries for which a vLLM pool has no series.
var ofSGLang = regexp.MustCompile(`kvscope_(legs_|queue_|banned_)`)

func TestDashboardsShowSGLangsQueues(t *testing.T) {
	prometheus := testenv.Program(t, "prometheus")
	pair := simulate.NewSGLangPair(1, time.Now())
	pair.DecodeLegLost = 1
	pair.Send(7)
	pair.Rate = 0
	pair.Advance(time.Minute)
	page, err := scraper.Parse(bytes.NewReader(pair.Prefill.Page()))
	if err != nil {
		t.Fatal(err)
	}
	queues := &model.Queues{Role: model.RolePrefill, BannedCount: new(2), ByStage: map[model.Stage]model.Queue{
		model.AwaitingPeer: {Length: 7, Oldest: []model.WaitingRequest{{ID: "1", Age: time.Minute}}},
	}}
	status, _ := detect.New().Next(model.Snapshot{Time: pair.Now(), Engines: []model.Engine{{
		Identity: model.Identity{Name: "prefill", Pool: "sglang"}, Policy: model.Policy{Thresholds: model.DefaultThresholds()},
		Metrics: model.Reading[model.Metrics]{Value: page[0], Time: pair.Now()},
		State:   model.Reading[[]model.RankState]{Value: []model.RankState{{Rank: "0", Queues: queues}}, Time: pair.Now()},
	}}})
	n := &node{}
	n.status.Store(status)
	server := httptest.NewServer(web.Handler(n, web.Options{Page: statuspage.New(statuspage.Options{Interval: time.Second})}, slog.New(slog.DiscardHandler)))
	t.Cleanup(server.Close)

	s := &stack{TB: t, folder: t.TempDir(), prometheus: testenv.FreeAddress(t)}
	testenv.Start(s, prometheus, "--web.listen-address="+s.prometheus, "--storage.tsdb.path="+filepath.Join(s.folder, "data"),
		"--config.file="+s.write("prometheus.yml", "scrape_configs: [{job_name: kvscope, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", server.Listener.Addr()))
	s.await("kvscope_legs_waiting")
	queries := queriesOf(t, alerts.Defaults())
	for panel, want := range map[string]float64{"Waiting for a hand-over": 7, "Oldest in each queue": 60, "Banned decodes": 2} {
		if err := s.expect(queries["engine/"+panel+"/A"], ofPool("sglang"), expectation{low: want, high: want}); err != nil {
			t.Errorf("%s: %v", panel, err)
		}
	}
}
