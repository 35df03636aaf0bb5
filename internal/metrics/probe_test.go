package metrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kvscope/kvscope/internal/model"
)

func TestProbeExportsOnlyWhatTheLastRoundMeasured(t *testing.T) {
	var collector ProbeCollector
	after := func(r model.ProbeResult, lines ...string) string {
		r.Check, r.Target = model.ProbeNIXL, "p:1"
		collector.Add(r)
		page := httptest.NewRecorder()
		promhttp.HandlerFor(&collector, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
		for _, line := range lines {
			if !strings.Contains(page.Body.String(), "\nkvscope_probe_"+line+"\n") {
				t.Errorf("%s is missing in:\n%s", line, page.Body)
			}
		}
		return page.Body.String()
	}

	lint(t, after(model.ProbeResult{Outcome: model.ProbeOK, HandshakeSeconds: 0.5, Initiator: model.ProbeAgent{Memory: "host"}, Transfers: []model.ProbeTransfer{
		{Operation: "read", Bytes: 8, Descriptors: 2, Seconds: 2, BytesPerSecond: 4, Transport: "tcp/lo"}, {Operation: "write", Transport: "tcp/lo"},
	}},
		`success{check="nixl",target="p:1"} 1`,
		`failures_total{check="nixl",outcome="hung",target="p:1"} 0`,
		`speed_bytes_per_second{check="nixl",descriptors="2",operation="read",size="8",target="p:1"} 4`,
		`transport_info{check="nixl",memory="host",target="p:1",transport="tcp/lo"} 1`,
	), canary.Metrics)

	page := after(model.ProbeResult{Outcome: model.ProbeHung},
		`success{check="nixl",target="p:1"} 0`, `outcome{check="nixl",outcome="hung",target="p:1"} 1`,
		`rounds_total{check="nixl",target="p:1"} 2`, `failures_total{check="nixl",outcome="hung",target="p:1"} 1`)
	for _, stale := range []*Metric{ProbeHandshake, ProbeDuration, ProbeSpeed, ProbeTransport} {
		if strings.Contains(page, stale.Name) {
			t.Errorf("%s outlives its round", stale)
		}
	}
}
