package cost

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvscope/kvscope/collectors/gpu/nvml/nvmltest"
	"github.com/kvscope/kvscope/collectors/network/rdmatest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

const fleetNodes, devicesEach = 60, 8

// BenchmarkFleet runs one node of a fleet for real, and lets a Prometheus with the rules scrape
// it under 60 names. Then it replaces every engine, and counts the series that this adds.
func BenchmarkFleet(b *testing.B) {
	if !mayTrace() {
		b.Skip("The series by peer need probes, and so root.")
	}
	const period = 10 * time.Second
	n := startNode(b, load{prefills: 1, decodes: 4, peersEach: fleetNodes, samePeers: true, processes: 50})
	kvscope := startKvscope(b, n.fitDevices(b)...)
	time.Sleep(4 * interval)
	before := kvscope.samples()
	time.Sleep(2 * interval)
	n.checkWatched(kvscope, before)

	var generation atomic.Int64
	var targets []string
	for i := range fleetNodes {
		targets = append(targets, fmt.Sprint("127.0.0.1:", 11000+i))
		serve(b, targets[i], http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if page, err := kvscope.get("/metrics"); err == nil {
				_, _ = n.disguise(i, generation.Load()).WriteString(w, string(page))
			}
		}))
	}
	prometheus := startPrometheus(b, fmt.Sprintf(`
global: {scrape_interval: %[1]s, evaluation_interval: %[1]s}
rule_files: [%[2]q]
scrape_configs: [{job_name: kvscope, static_configs: [{targets: ['%[3]s']}]}]
`, period, filepath.Join(testenv.Root(), "alerts", "kvscope.rules.yml"), strings.Join(targets, "', '")))

	// A rate takes two scrapes, and one group of rules feeds the next.
	settle := func() (stored float64) {
		time.Sleep(6 * period)
		for query, want := range map[string]int{
			"sum(up)":                              fleetNodes,
			"count(kvscope_engine_info)":           fleetNodes * n.engines(),
			"count(kvscope_nixl_transfers_total)":  fleetNodes * n.decodes * n.peersEach,
			"count(kvscope_gpu_up == 1)":           fleetNodes * devicesEach,
			"count(kvscope_rdma_port_active == 1)": fleetNodes * devicesEach,
			"count(peer:kvscope_transfers:rate5m and on (peer) engine:kvscope_peer_id:info)": fleetNodes,
		} {
			if got := prometheus.query(query, "")[""]; int(got) != want {
				b.Fatalf("%s is %v, and should be %d", query, got, want)
			}
		}
		return prometheus.samples()["prometheus_tsdb_head_series"]
	}
	stored := settle()
	byName := prometheus.query(`count by (__name__) ({__name__!=""})`, "__name__")
	generation.Add(1)
	added := settle() - stored

	fmt.Printf("\n%d nodes with %d GPUs and RDMA ports each, %d decodes and %d prefills\n", fleetNodes, devicesEach, fleetNodes*n.decodes, fleetNodes*n.prefills)
	groups, active := map[string]float64{}, 0.0
	for name, count := range byName {
		groups[groupOf(name, count == float64(fleetNodes*n.decodes*n.peersEach))] += count
		active += count
	}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		fmt.Printf("%8.0f %s\n", groups[group], group)
	}
	fmt.Printf("%8.0f active series\n%8.0f new series when every engine is replaced\n", active, added)
	fmt.Printf("%8.0f MiB resident in Prometheus, with both generations and a scrape every %s\n", measure(time.Second, prometheus)[0].highest, period)
}

func groupOf(name string, byPair bool) string {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.HasPrefix(name, part) })
	}
	switch {
	case byPair:
		return "by pair of engines"
	case strings.Contains(name, ":") || has("ALERTS"):
		return "from rules"
	case has("kvscope_gpu_", "kvscope_nvlink_"):
		return "by GPU"
	case has("kvscope_rdma_"):
		return "by RDMA port"
	case !has("kvscope_"):
		return "by node, of Go and of the scrape"
	case strings.HasSuffix(name, "_bucket"):
		return "by engine, in buckets"
	default:
		return "by engine, others"
	}
}

// fitDevices gives the node GPUs, and RDMA ports with all of mlx5's counters. It returns the flags that show them.
func (n *node) fitDevices(b *testing.B) []string {
	sysfs := rdmatest.New(b)
	var gpus []nvmltest.GPU
	for i := range devicesEach {
		gpus = append(gpus, nvmltest.NewGPU(i, nvmltest.Hopper))
		port := sysfs.RoCE(fmt.Sprint("mlx5_", i))
		for _, counter := range model.RDMACounters {
			if counter.Name == "retrans_pkts" {
				break // from here on they are other drivers'
			}
			port.Set(counter.Name, 0)
		}
	}
	for i := range gpus {
		gpus[i].PIDs = []int{n.running[min(i, len(n.running)-1)].core(b)}
	}
	return []string{"--path.sysfs=" + sysfs.Path, "--collector.nvml.library=" + nvmltest.New(b, gpus...).Path}
}

// disguise turns the node's page into that of the i-th node. Each generation has other engines, with other ids.
func (n *node) disguise(i int, generation int64) *strings.Replacer {
	mark := strconv.FormatInt(generation, 10)
	return strings.NewReplacer(
		`engine=""`, `engine=""`,
		`engine="`, fmt.Sprintf(`engine="%s/%d/`, mark, i),
		`gpu="`, fmt.Sprintf(`gpu="%d/`, i),
		`engine_id="`+prefillID(0), `engine_id="`+mark+prefillID(i),
		`engine_id="decode`, fmt.Sprintf(`engine_id="%s/%d/decode`, mark, i),
		`peer="prefill`, `peer="`+mark+"prefill",
	)
}
