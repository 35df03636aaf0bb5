package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

// stack is kvscope, Prometheus and Alertmanager on loopback, with the committed
// rules and a webhook that keeps what it is sent.
type stack struct {
	testing.TB
	folder, binary, exporter, prometheus string

	mu       sync.Mutex
	received []alert
}

type alert struct {
	Status              string
	Labels, Annotations map[string]string
	at                  time.Time
}

// newStack scrapes and evaluates once a period.
func newStack(t testing.TB, period, groupWait time.Duration) *stack {
	prometheus := testenv.Program(t, "prometheus")
	alertmanager := testenv.Program(t, "prometheus-alertmanager", "alertmanager")
	s := &stack{TB: t, folder: t.TempDir(), binary: testenv.Kvscope(t), exporter: testenv.FreeAddress(t), prometheus: testenv.FreeAddress(t)}

	webhook := httptest.NewServer(http.HandlerFunc(s.receive))
	t.Cleanup(webhook.Close)
	router := testenv.FreeAddress(t)
	testenv.Start(s, alertmanager, "--web.listen-address="+router, "--cluster.listen-address=", "--storage.path="+filepath.Join(s.folder, "silences"),
		"--config.file="+s.write("alertmanager.yml", `
route: {receiver: test, group_by: [alertname, pool], group_wait: %s, group_interval: 1s}
receivers: [{name: test, webhook_configs: [{url: %q, send_resolved: true}]}]
`, groupWait, webhook.URL))
	testenv.Start(s, prometheus, "--web.listen-address="+s.prometheus, "--storage.tsdb.path="+filepath.Join(s.folder, "data"),
		"--config.file="+s.write("prometheus.yml", `
global: {scrape_interval: %[1]s, evaluation_interval: %[1]s}
rule_files: [%[2]q]
alerting: {alertmanagers: [{static_configs: [{targets: [%[3]q]}]}]}
scrape_configs: [{job_name: kvscope, static_configs: [{targets: [%[4]q]}]}]
`, period, filepath.Join(testenv.Root(), "alerts", "kvscope.rules.yml"), router, s.exporter))
	return s
}

func (s *stack) write(name, format string, args ...any) string {
	path := filepath.Join(s.folder, name)
	if err := os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o644); err != nil {
		s.Fatal(err)
	}
	return path
}

func (s *stack) startKvscope(args ...string) (stop func()) {
	return testenv.Start(s, s.binary, append([]string{"serve", "--no-discover", "--web.listen-address=" + s.exporter}, args...)...)
}

// serve puts a simulated engine on loopback, and returns the flag that names it.
// No role is declared, so kvscope has to work it out.
func (s *stack) serve(engine http.Handler, name, pool string) string {
	server := httptest.NewServer(engine)
	s.Cleanup(server.Close)
	return fmt.Sprintf("--engine=%s,name=%s,pool=%s", server.URL, name, pool)
}

func (s *stack) receive(_ http.ResponseWriter, request *http.Request) {
	var message struct{ Alerts []alert }
	if err := json.NewDecoder(request.Body).Decode(&message); err != nil {
		s.Errorf("webhook: %v", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range message.Alerts {
		a.at = time.Now()
		s.received = append(s.received, a)
	}
}

func (s *stack) alerts() []alert {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.received)
}

// await waits until a query has a result.
func (s *stack) await(query string) {
	s.Helper()
	testenv.Eventually(s, query, func() bool {
		response, err := http.Get("http://" + s.prometheus + "/api/v1/query?query=" + url.QueryEscape(query))
		if err != nil {
			return false
		}
		defer response.Body.Close()
		var reply struct{ Data struct{ Result []any } }
		return json.NewDecoder(response.Body).Decode(&reply) == nil && len(reply.Data.Result) > 0
	})
}

func setFault(fault simulate.Fault, pairs ...*simulate.Live) {
	for _, pair := range pairs {
		pair.Do(func(p *simulate.Pair) { p.SetFault(fault, 1) })
	}
}
