package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/dashboards"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

// choice is what the variables are set to. An empty cluster chooses the series without that label.
type choice struct{ cluster, pool, engine string }

func ofPool(pool string) choice     { return choice{"", pool, ".*"} }
func ofEngine(engine string) choice { return choice{"", ".*", engine} }

// expectation bounds the value of one query. With labels, it is that of the one series that has them.
type expectation struct {
	choice
	query     string
	low, high float64
	labels    string
}

// nothing as a bound expects no data.
const nothing = -1

var expectations = []expectation{
	{ofPool("good"), "fleet/KV moving, worst pool", 1, 1, ""},
	{ofPool("good"), "fleet/KV received, 2 min", 1, 1, ""},
	{ofPool("good"), "fleet/Computed twice, 2 min", 0, 0, ""},
	{ofPool("good"), "fleet/Failing, 2 min", 0, 0, ""},
	{ofPool("good"), "fleet/Critical findings", 0, 0, ""},
	{ofPool("good"), "fleet/Warnings", 0, 0, ""},
	{ofPool("good"), "fleet/Engines in sight", 4, 4, ""},
	{ofPool("good"), "fleet/Out of sight", 1, 1, ""},

	{ofPool("stopped"), "fleet/KV moving, worst pool", 3, 3, ""},
	{ofPool("stopped"), "fleet/KV received, 2 min", 0, 0, ""},
	{ofPool("stopped"), "fleet/Computed twice, 2 min", 1, 1, ""},
	{ofPool("stopped"), "fleet/Failing, 2 min", nothing, nothing, ""},
	{ofPool("stopped"), "fleet/Leading cause, from all nodes together", 1, 1, "cause=params_not_issued"},

	{ofPool("rough"), "fleet/KV moving, worst pool", 2, 2, ""},
	{ofPool("rough"), "fleet/Failing, 2 min", 0.3, 0.7, ""},
	{ofPool("rough"), "fleet/KV received, 2 min", 0.3, 0.7, ""},
	{ofPool(".*"), "fleet/KV moving, worst pool", 3, 3, ""},
	{choice{"", "stopped", "good/decode-0"}, "fleet/KV moving, worst pool", 3, 3, ""},

	// Prefill is the row, whichever side makes the transfers.
	{ofPool("good"), "fleet/Speed by pair", 5e9, 20e9, "decode=good/decode-0 prefill=good/prefill-0"},
	{ofPool("good"), "fleet/Speed by pair", 5e9, 20e9, "decode=good/decode-push prefill=good/prefill-push"},
	{ofPool("rough"), "fleet/Speed by pair", 0.5e9, 1e9, "decode=rough/decode-tcp prefill=rough/prefill-tcp"},
	{ofPool("rough"), "fleet/Failures by pair", 0, 0, "decode=rough/decode-tcp"},
	{ofPool("rough"), "fleet/Failures by pair", 60, 1e5, "decode=rough/decode-failing prefill=rough/prefill-failing"},

	{ofEngine("good/decode-0"), "engine/Worst finding", 0, 0, ""},
	{ofEngine("good/decode-0"), "engine/KV received, 2 min", 1, 1, ""},
	{ofEngine("good/decode-0"), "engine/Transfers", 0.7 * ranks * requestRate, 1.3 * ranks * requestRate, ""},
	{ofEngine("rough/decode-failing"), "engine/Worst finding", 3, 3, ""},
	{ofEngine("rough/decode-failing"), "engine/Transfers failing", 1, 1, ""},
	{ofEngine("rough/decode-failing"), "engine/KV received, 2 min", 0, 0, ""},
	{ofEngine("rough/prefill-tcp"), "engine/Overdue", leaked, leaked, ""},
	{ofEngine("stopped/prefill-0"), "engine/Requests held", 0, 0, ""},

	{ofPool("good"), "fabric/Engines on TCP", 0, 0, ""},
	{ofPool("good"), "fabric/NVLinks down", 0, 0, ""},
	{ofPool("good"), "fabric/RDMA ports down", 0, 0, ""},
	{ofPool("good"), "fabric/Blind spots", 1, 1, ""},
	{ofPool("rough"), "fabric/Engines on TCP", 1, 1, ""},
	{ofPool("rough"), "fabric/NVLinks down", 1, 1, ""},
	{ofPool("rough"), "fabric/Blind spots", 2, 2, ""},
	// Its node's other ports and GPUs are busy, and the other node has a port of the same name.
	{ofEngine("rough/decode-tcp"), "fabric/KV beside RDMA", 0, 0, ""},
	{ofEngine("good/prefill-0"), "fabric/KV beside RDMA", 0, 0, ""},
	{ofEngine("good/decode-0"), "fabric/KV beside RDMA", 0.6 * kvRate, 1.4 * kvRate, ""},
	{ofEngine("good/decode-0"), "fabric/KV moved", 0.6 * kvRate, 1.4 * kvRate, ""},
	{ofEngine("good/decode-0"), "fabric/KV beside NVLink", 0.8 * nvlinkRate, 1.2 * nvlinkRate, ""},
	{ofEngine("good/prefill-0"), "fabric/KV beside NVLink", nvlinkRate, nvlinkRate, ""},

	{choice{"west", "good", ".*"}, "fleet/Engines in sight", 4, 4, ""},
	{choice{".*", "good", ".*"}, "fleet/Engines in sight", 8, 8, ""},
}

const (
	requestRate = 20
	// kvRate is in bytes a second: a mean prompt has 1,173 tokens of 128 KiB.
	kvRate = requestRate * 1173 << 17
)

func simulatedPairs() []pair {
	load := simulate.Workload{Rate: requestRate, MinTokens: 300, MaxTokens: 3000, Generation: 300 * time.Millisecond}
	var seed uint64
	live := func(fault simulate.Fault, push bool) *simulate.Live {
		seed++
		l := simulate.NewLive(seed, simulate.Deployment{Ranks: ranks, Push: push, Inspectable: true, Lease: 5 * time.Second}, load)
		setFault(fault, l)
		return l
	}
	return []pair{
		{Live: live(simulate.None, false), pool: "good", suffix: "0"},
		{Live: live(simulate.None, true), pool: "good", suffix: "push"},
		{Live: live(simulate.ParamsNotIssued, false), pool: "stopped", suffix: "0"},
		{Live: live(simulate.OverTCP, false), pool: "rough", suffix: "tcp", worn: true},
		{Live: live(simulate.TransferFails, false), pool: "rough", suffix: "failing"},
	}
}

// watchPairs has Prometheus scrape both nodes and a dead one, without a cluster label and again with one.
func watchPairs(t *testing.T, pairs []pair) *stack {
	prometheus := testenv.Program(t, "prometheus")
	rules, err := alerts.Files(alerts.Defaults())
	if err != nil {
		t.Fatal(err)
	}
	s := &stack{TB: t, folder: t.TempDir(), prometheus: freeAddress(t)}
	dead := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(dead.Close)
	targets := fmt.Sprintf("[%q, %q, %q]", startNode(t, model.RolePrefill, pairs), startNode(t, model.RoleDecode, pairs), dead.Listener.Addr())
	s.start(prometheus, "--web.listen-address="+s.prometheus, "--storage.tsdb.path="+filepath.Join(s.folder, "data"),
		"--config.file="+s.write("prometheus.yml", `
global: {scrape_interval: 1s, evaluation_interval: 2s}
rule_files: [%q]
scrape_configs:
  - {job_name: kvscope, static_configs: [{targets: %[2]s}]}
  - {job_name: kvscope-west, static_configs: [{targets: %[2]s, labels: {cluster: west}}]}
`, s.write("rules.yml", "%s", regexp.MustCompile(`(?m)^ +interval: .*\n`).ReplaceAll(rules[alerts.RulesFile], nil)), targets))
	return s
}

func TestDashboardsShowTwoNodes(t *testing.T) {
	if testing.Short() {
		t.Skip("takes half a minute")
	}
	s := watchPairs(t, simulatedPairs())
	queries := queriesOf(t, alerts.Defaults())

	// Each check must hold at some time, and then is done.
	pending := map[string]func() error{}
	for name, expr := range queries {
		for _, cluster := range []string{"", ".*"} {
			pending[fmt.Sprintf("%s in cluster %q", name, cluster)] = func() error {
				return s.expect(expr, expectation{choice: choice{cluster, ".*", ".*"}, high: 1e15})
			}
		}
	}
	s.await("count_over_time(" + alerts.TwiceRatio + "[1m]) >= 3")
	settle(t, pending)

	for _, e := range expectations {
		pending[fmt.Sprintf("%+v", e)] = func() error { return s.expect(queries[e.query+"/A"], e) }
	}
	selected := alerts.Defaults()
	selected.Selector = `job="kvscope-west"`
	inSight := queriesOf(t, selected)["fleet/Engines in sight/A"]
	pending["the selector"] = func() error {
		return s.expect(inSight, expectation{choice: choice{".*", "good", ".*"}, low: 4, high: 4})
	}
	// No data must stay no data, and not become a green zero.
	for name, expr := range queries {
		pending[name+" of no cluster"] = func() error {
			return s.expect(expr, expectation{choice: choice{"gone", ".*", ".*"}, low: nothing})
		}
	}
	settle(t, pending)
}

// settle runs the checks until each has passed. The limit only ends a test that would hang.
func settle(t *testing.T, pending map[string]func() error) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); len(pending) > 0; time.Sleep(500 * time.Millisecond) {
		late := time.Now().After(deadline)
		for _, name := range slices.Sorted(maps.Keys(pending)) {
			if err := pending[name](); err == nil {
				delete(pending, name)
			} else if late {
				t.Errorf("%s: %v", name, err)
			}
		}
		if t.Failed() {
			t.FailNow()
		}
	}
}

// queriesOf returns the dashboards' queries by dashboard/panel/refId, with those of the annotations.
func queriesOf(t *testing.T, o alerts.Options) map[string]string {
	files, err := dashboards.Files(o)
	if err != nil {
		t.Fatal(err)
	}
	queries := map[string]string{}
	for _, text := range files {
		var d struct {
			UID    string
			Panels []struct {
				Title   string
				Targets []struct{ RefID, Expr string }
			}
			Annotations struct{ List []struct{ Name, Expr string } }
		}
		if err := json.Unmarshal(text, &d); err != nil {
			t.Fatal(err)
		}
		name := strings.TrimPrefix(d.UID, "kvscope-") + "/"
		for _, panel := range d.Panels {
			for _, target := range panel.Targets {
				queries[name+panel.Title+"/"+target.RefID] = target.Expr
			}
		}
		for _, annotation := range d.Annotations.List {
			queries[name+"annotation "+annotation.Name] = annotation.Expr
		}
	}
	return queries
}

func (s *stack) expect(expr string, e expectation) error {
	expr = strings.NewReplacer("$cluster", e.cluster, "$pool", e.pool, "$engine", e.engine, "$__rate_interval", "8s").Replace(expr)
	response, err := http.PostForm("http://"+s.prometheus+"/api/v1/query", url.Values{"query": {expr}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  struct {
			Result []struct {
				Metric map[string]string
				Value  [2]any
			}
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || reply.Error != "" {
		s.Fatalf("%s\n%v %s", expr, err, reply.Error)
	}
	found := false
	for _, series := range reply.Data.Result {
		if slices.ContainsFunc(strings.Fields(e.labels), func(label string) bool {
			name, value, _ := strings.Cut(label, "=")
			return series.Metric[name] != value
		}) {
			continue
		}
		value, _ := strconv.ParseFloat(fmt.Sprint(series.Value[1]), 64)
		if found = true; e.low == nothing || !(e.low <= value && value <= e.high) {
			return fmt.Errorf("got %v for %v", value, series.Metric)
		}
	}
	if !found && e.low != nothing {
		return fmt.Errorf("no data from %s", expr)
	}
	return nil
}
