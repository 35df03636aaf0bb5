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

// expectation bounds the values of a query. With labels, it is about the series that have them.
type expectation struct {
	low, high float64
	labels    string
}

var (
	noData   = expectation{low: -1}
	anything = expectation{high: 1e15}
	// some is a pool's hand-overs a second, in a window of two minutes that is still filling.
	some = expectation{low: 1, high: 3 * requestRate}
)

func is(value float64) expectation     { return expectation{low: value, high: value} }
func around(value float64) expectation { return expectation{low: 0.6 * value, high: 1.4 * value} }

func (e expectation) at(labels string) expectation {
	e.labels = labels
	return e
}

// Panels that several expectations are about.
const (
	moving, failing   = "fleet/KV moving, worst pool", "fleet/Failing, 2 min"
	offered, received = "fleet/Offered, 2 min", "fleet/Received, 2 min"
	lost, wasted      = "fleet/Lost, 2 min", "fleet/Prefill time wasted, 2 min"
	speeds, failures  = "fleet/Speed by pair", "fleet/Failures by pair"
	rdma, nvlink      = "fabric/KV beside RDMA", "fabric/KV beside NVLink"
)

// expectations are about the first query of a panel.
var expectations = map[choice]map[string]expectation{
	ofPool("good"): {
		moving: is(1), offered: some, received: some, lost: expectation{high: 0.5}, failing: is(0),
		"fleet/Critical": is(0), "fleet/Warnings": is(0), "fleet/Engines": is(4), "fleet/Out of sight": is(1),
		"fabric/Engines on TCP": is(0), "fabric/NVLinks down": is(0), "fabric/RDMA ports down": is(0), "fabric/Sources down": is(1),
		"fabric/Last round of each probe":    is(1).at("target=far:1 outcome=hung"),
		"fabric/Probe's speed, by transport": is(9e9).at("target=near:1 transport=rc_mlx5/mlx5_0:1"),
		// Prefill is the row even where it makes the transfers.
		speeds: around(13e9).at("prefill=good/prefill-push decode=good/decode-push"),
	},
	ofPool("stopped"): {
		moving: is(4), offered: some, received: is(0), lost: some, wasted: expectation{low: 0.01, high: 1e3}, failing: noData,
		"fleet/Leading cause, from all nodes together": is(1).at("kind=transfer_stopped cause=params_not_issued"),
	},
	ofPool("rough"): {
		moving: is(3), received: some, failing: around(0.5),
		speeds:   around(1e9).at("prefill=rough/prefill-tcp decode=rough/decode-tcp"),
		failures: around(60 * ranks * requestRate).at("prefill=rough/prefill-failing decode=rough/decode-failing"),

		"fabric/Engines on TCP": is(1), "fabric/NVLinks down": is(1), "fabric/Sources down": is(2),
	},
	// Its decodes have no kvscope, so nothing may pass for lost, or for not lost.
	ofPool("half-seen"):      {offered: some, received: noData, lost: noData, wasted: noData, moving: noData},
	ofPool("good|half-seen"): {received: some, lost: noData, wasted: noData},
	ofPool(".*"):             {moving: is(4), failures: is(0).at("decode=rough/decode-tcp")},

	ofEngine("good/decode-0"): {
		"engine/Worst finding": is(0), "engine/Hand-overs received": around(requestRate), "engine/Hand-overs offered": noData,
		"fabric/KV moved": around(kvRate), rdma: around(kvRate), nvlink: around(nvlinkRate),
		// An engine that is left chosen must not hide the fleet's trouble.
		moving: is(4),
	},
	ofEngine("rough/decode-failing"): {"engine/Worst finding": is(3), "engine/Transfers failing": is(1), "engine/Hand-overs received": is(0)},
	ofEngine("rough/prefill-tcp"):    {"engine/Overdue": is(leaked)},
	ofEngine("stopped/prefill-0"):    {"engine/Requests held": is(0), "engine/Hand-overs offered": around(requestRate)},
	// The other ports of its node are busy.
	ofEngine("rough/decode-tcp"): {rdma: is(0)},
	// The other node has a busy port of the same name.
	ofEngine("good/prefill-0"): {rdma: is(0), nvlink: is(nvlinkRate)},

	{"west", "good", ".*"}: {"fleet/Engines": is(4)},
	{".*", "good", ".*"}:   {"fleet/Engines": is(8)},
}

const (
	// seenPools have both sides in sight.
	seenPools   = "good|stopped|rough"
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
		{Live: live(simulate.None, false), pool: "half-seen", suffix: "0", unwatchedDecode: true},
	}
}

// watchPairs has Prometheus scrape both nodes and a dead one, without a cluster label and again with one.
func watchPairs(t *testing.T, pairs []pair) *stack {
	prometheus := testenv.Program(t, "prometheus")
	rules, err := alerts.Files(alerts.Defaults())
	if err != nil {
		t.Fatal(err)
	}
	s := &stack{TB: t, folder: t.TempDir(), prometheus: testenv.FreeAddress(t)}
	dead := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(dead.Close)
	watched := slices.DeleteFunc(slices.Clone(pairs), func(p pair) bool { return p.unwatchedDecode })
	targets := fmt.Sprintf("[%q, %q, %q, %q]", startNode(t, model.RolePrefill, pairs), startNode(t, model.RoleDecode, watched), startCanary(t), dead.Listener.Addr())
	testenv.Start(s, prometheus, "--web.listen-address="+s.prometheus, "--storage.tsdb.path="+filepath.Join(s.folder, "data"),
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

	pending := map[string]func() error{}
	want := func(name, expr string, c choice, e expectation) {
		pending[fmt.Sprintf("%s with %+v", name, c)] = func() error { return s.expect(expr, c, e) }
	}
	for name, expr := range queries {
		if ofSGLang.MatchString(expr) {
			continue
		}
		want(name, expr, ofPool(seenPools), anything)
		want(name, expr, choice{".*", seenPools, ".*"}, anything)
	}
	s.await("count_over_time(pool:kvscope_computed_twice:ratio_rate2m[1m]) >= 3")
	settle(t, pending)

	for c, panels := range expectations {
		for name, e := range panels {
			want(name, queries[name+"/A"], c, e)
		}
	}
	selected := alerts.Defaults()
	selected.Selector = `job="kvscope-west"`
	want("the selector", queriesOf(t, selected)["fleet/Engines/A"], choice{".*", "good", ".*"}, is(4))
	// No data must stay no data, and not become a green zero.
	for name, expr := range queries {
		want(name, expr, choice{"gone", ".*", ".*"}, noData)
	}
	settle(t, pending)
}

// settle runs the checks until each has passed. The limit only ends a test that would hang.
func settle(t *testing.T, pending map[string]func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); len(pending) > 0; time.Sleep(500 * time.Millisecond) {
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

func (s *stack) expect(expr string, c choice, e expectation) error {
	expr = strings.NewReplacer("$cluster", c.cluster, "$pool", c.pool, "$engine", c.engine, "$__rate_interval", "8s").Replace(expr)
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
		found = true
		if e == noData || !(e.low <= value && value <= e.high) {
			return fmt.Errorf("got %v for %v", value, series.Metric)
		}
	}
	if !found && e != noData {
		return fmt.Errorf("no data from %s", expr)
	}
	return nil
}
