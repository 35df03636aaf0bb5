package soak

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

// pair is a pool whose two sides are both in sight, so that its ledger can be settled. Only its metrics are read.
type pair struct {
	pool            string
	prefill, decode http.Handler
	// restart restarts one side or both, and lose begins the loss of all its hand-overs.
	restart, lose func()
	// kinds are the findings that this loss may give.
	kinds []model.Kind
	flags []string
}

func vllmPair() *pair {
	live := simulate.NewLive(*seed, simulate.Deployment{}, simulate.Workload{Rate: 20, MinTokens: 1000, MaxTokens: 4000, Generation: simulate.Tick})
	return &pair{
		pool: "vllm", prefill: live.Prefill(), decode: live.Decode(),
		restart: func() {
			live.Do(func(p *simulate.Pair) {
				p.RestartDecode()
				// Clients cancel only from now on. Amid gaps in kvscope's time alone, their leases would seem to last for hours.
				p.Workload.CancelShare = 0.02
			})
		},
		lose:  func() { live.Do(func(p *simulate.Pair) { p.SetFault(simulate.ParamsNotForwarded, 1) }) },
		kinds: []model.Kind{model.TransferStopped, model.TransferPartial, model.BlocksStranded},
	}
}

func sglangPair() *pair {
	var mu sync.Mutex
	var live *simulate.SGLangPair
	do := func(use func()) {
		mu.Lock()
		defer mu.Unlock()
		if live == nil {
			live = simulate.NewSGLangPair(*seed, time.Now())
			live.Rate, live.CancelShare = 5, 0.02
		}
		live.Advance(time.Since(live.Now()))
		use()
	}
	serve := func(page func() []byte) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/metrics" {
				do(func() { _, _ = w.Write(page()) })
			}
		})
	}
	return &pair{
		pool: "sglang", prefill: serve(func() []byte { return live.Prefill.Page() }), decode: serve(func() []byte { return live.Decode.Page() }),
		restart: func() { do(func() { live = nil }) },
		lose:    func() { do(func() { live.PrefillLegLost = 1 }) },
		kinds:   []model.Kind{model.TransferFailed},
	}
}

func (s *soak) servePairs() {
	s.pairs = []*pair{vllmPair(), sglangPair()}
	for _, p := range s.pairs {
		for role, handler := range map[model.Role]http.Handler{model.RolePrefill: p.prefill, model.RoleDecode: p.decode} {
			server := httptest.NewServer(handler)
			s.t.Cleanup(server.Close)
			p.flags = append(p.flags, fmt.Sprintf("--engine=%s,name=%s,role=%s,pool=%s", server.URL, p.name(role), role, p.pool))
		}
	}
}

func (p *pair) name(role model.Role) string { return p.pool + "-" + string(role) }

func (s *soak) pairFlags() (flags []string) {
	for _, p := range s.pairs {
		flags = append(flags, p.flags...)
	}
	return flags
}

const prometheusAddress = "127.0.0.1:9090"

// pageAmidRestarts puts the rules on the node. Nothing may page while engines and kvscope restart,
// and then each pair's loss must page once. The clock stands true meanwhile, as Prometheus's does.
func (s *soak) pageAmidRestarts(lasting time.Duration) {
	config := filepath.Join(s.folder, "prometheus.yml")
	must(s.t, os.WriteFile(config, fmt.Appendf(nil, `
global: {scrape_interval: 5s, evaluation_interval: 5s}
rule_files: [%q]
scrape_configs: [{job_name: kvscope, static_configs: [{targets: [%q]}]}]
`, filepath.Join(testenv.Root(), "alerts", "kvscope.rules.yml"), exporterAddress), 0o600))
	defer testenv.Start(s.t, testenv.Program(s.t, "prometheus"),
		"--config.file="+config, "--web.listen-address="+prometheusAddress, "--storage.tsdb.path="+filepath.Join(s.folder, "tsdb"))()

	for began, more := time.Now(), true; more; more = time.Since(began) < lasting {
		s.awaitScrapes()
		s.each("restart under the rules", func(e *engine) { e.restartUnseen(); e.awaitSight() })
		for _, p := range s.pairs {
			p.restart()
		}
		s.awaitScrapes()
		s.killKvscope()
		s.startKvscope()
		s.awaitScrapes()
	}
	s.expectPages(nil)

	var pools []string
	for _, p := range s.pairs {
		pools = append(pools, p.pool)
		s.openFaults.Store(p.name(model.RolePrefill), p.kinds)
		s.openFaults.Store(p.name(model.RoleDecode), p.kinds)
		p.lose()
	}
	s.awaitQuery(fmt.Sprintf(`count(ALERTS{severity="critical", alertstate="firing"}) >= %d`, len(pools)))
	s.awaitScrapes()
	s.expectPages(pools)
	s.add("loss paged", len(pools))
}

// awaitScrapes gives the rules three more scrapes, which is enough for a rate.
func (s *soak) awaitScrapes() {
	s.awaitQuery(fmt.Sprintf("timestamp(up == 1) > %d", time.Now().Add(10*time.Second).Unix()))
}

// expectPages wants one page ever to have fired for each of the pools, and none for any other.
func (s *soak) expectPages(pools []string) {
	var paged []string
	pages := s.query(`group by (alertname, pool) (last_over_time(ALERTS{severity="critical", alertstate="firing"}[1d]))`)
	for _, page := range pages {
		paged = append(paged, page["pool"])
	}
	if !slices.Equal(slices.Sorted(slices.Values(paged)), slices.Sorted(slices.Values(pools))) {
		s.t.Fatalf("want one page for each of %v, and got %v", pools, pages)
	}
}

func (s *soak) awaitQuery(expression string) {
	s.eventually(s.t, expression, func() bool {
		time.Sleep(interval)
		series, _ := query(expression) // Prometheus may still be starting
		return len(series) > 0
	})
}

func (s *soak) query(expression string) []map[string]string {
	series, err := query(expression)
	must(s.t, err)
	return series
}

// query returns the labels of each series in the answer.
func query(expression string) (series []map[string]string, err error) {
	var reply struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	err = fetchJSON("http://"+prometheusAddress+"/api/v1/query?query="+url.QueryEscape(expression), &reply)
	for _, result := range reply.Data.Result {
		series = append(series, result.Metric)
	}
	return series, err
}
