package cost

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/testenv"
)

const interval, scrapeInterval = 5 * time.Second, 15 * time.Second

// Discovery reads a new process at each of its first 24 scans, and here all are new.
const warmUpRounds = 25

var span = flag.Duration("span", 4*time.Minute, "How long BenchmarkBesidePeers measures, after its warm-up.")

// BenchmarkBesidePeers runs kvscope, a Prometheus that only scrapes the same engines, and node_exporter, all at once.
func BenchmarkBesidePeers(b *testing.B) {
	exporterPath := testenv.Program(b, "prometheus-node-exporter", "node_exporter")
	n := startNode(b, loadOf(1))
	var targets []string
	for _, e := range n.running {
		targets = append(targets, e.address)
	}
	prometheus := startPrometheus(b, fmt.Sprintf("scrape_configs: [{job_name: vllm, scrape_interval: %s, static_configs: [{targets: ['%s']}]}]",
		interval, strings.Join(targets, "', '")))
	// Debian's build turns the first on, which would ask the machine's own systemd.
	exporter := startProgram(b, "node_exporter", "127.0.0.1:9100", exporterPath, "--no-collector.systemd", "--no-collector.textfile")
	kvscope := startKvscope(b)
	// This one does only what Prometheus does, and finds and judges the engines.
	bare := startProgram(b, "metrics only", "127.0.0.1:10943", *binary,
		"--no-collector.connector", "--no-collector.ebpf", "--no-collector.logs", "--no-collector.sockets", "--no-collector.host")
	every(b, scrapeInterval, kvscope.scrape)
	every(b, scrapeInterval, bare.scrape)
	every(b, scrapeInterval, exporter.scrape)

	programs := []*program{kvscope, prometheus, exporter, bare}
	warming := measure(warmUpRounds*interval, programs...)
	before := kvscope.samples()
	used := measure(*span, programs...)
	n.checkWatched(kvscope, before)
	for series := range kvscope.samples() {
		if strings.HasPrefix(series, "kvscope_finding") {
			b.Log("The node is not in good health:", series)
		}
	}
	if up := bare.samples().grown(nil, "kvscope_source_up", `source="vllm"`); up != len(targets) {
		b.Fatalf("with metrics only, kvscope read %d of %d engines", up, len(targets))
	}
	if up := prometheus.query("sum(min_over_time(up[1m]))", "")[""]; int(up) != len(targets) {
		b.Fatalf("Prometheus scraped %v of %d engines", up, len(targets))
	}

	fmt.Printf("\n%d engines, %d processes and %d peers, over %s\n", len(targets), n.processes, n.decodes*n.peersEach, *span)
	fmt.Printf("%-14s %9s %11s %8s %8s %10s\n", "", "CPU ms/s", "in warm-up", "RSS MiB", "highest", "anonymous")
	for i, p := range programs {
		fmt.Printf("%-14s %9.2f %11.2f %8.1f %8.1f %10.1f\n", p.name, milliseconds(used[i].cpu)/span.Seconds(),
			milliseconds(warming[i].cpu)/(warmUpRounds*interval).Seconds(), used[i].mean, used[i].highest, used[i].anonymous)
	}
	judge("CPU, over Prometheus's", used[0].cpu.Seconds()/used[1].cpu.Seconds(), 1)
	judge("The same, with metrics only", used[3].cpu.Seconds()/used[1].cpu.Seconds(), 1)
	judge("RSS, over node_exporter's", used[0].mean/used[2].mean, 2)
}
