package prometheus3

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/alerts/alertstest"
)

const benchMinutes = 32

// thousandEngines is ten pools of 25 prefills and 75 decodes, in which every
// pair has traffic. Three pools are in an incident, and one is being rolled out.
func thousandEngines(minute float64) (fleet []alertstest.Engine) {
	for pool := range 10 {
		prefills := alertstest.Side(fmt.Sprint("pool", pool, "-p"), "prefill", 25, 300)
		decodes := alertstest.Side(fmt.Sprint("pool", pool, "-d"), "decode", 75, 300)
		if minute >= benchMinutes-6 { // no rule reads more of the pairs
			alertstest.Mesh(prefills, decodes)
		}
		for i, e := range slices.Concat(prefills, decodes) {
			e.Pool, e.Node = fmt.Sprint("pool", pool), fmt.Sprint("node", pool, "-", i/4)
			switch {
			case pool < 3 && e.Role == "prefill":
				e.Findings, e.Expiring, e.Held = []string{"blocks_stranded/never_claimed/critical"}, e.Requests, 30*e.Requests
			case pool < 2:
				e.Findings, e.Computed = []string{"transfer_stopped/undetermined/critical"}, 1
			case pool == 2:
				e.Findings, e.Failing = []string{"handshake_failed/side_channel_timeout/critical"}, 1
			case pool == 3 && minute >= 20:
				e.Started, e.Descriptors = 1200, 4
			}
			fleet = append(fleet, e)
		}
	}
	return fleet
}

// BenchmarkThousandEngines times one evaluation of each group, with 15 s scrapes and its windows full.
func BenchmarkThousandEngines(b *testing.B) {
	const step, end = 15 * time.Second, benchMinutes * time.Minute
	o := alerts.Defaults()
	o.NewFor = "15m"
	s := newServer(b, o, alertstest.Fleet(thousandEngines).Scrape(benchMinutes, step), step)
	for at := time.Duration(0); at < end; at += step {
		for _, group := range s.groups {
			// The slow groups keep little history, so they need not run all along.
			if group.Interval() == step || at%(8*time.Minute) == 7*time.Minute {
				s.evaluate(group, at)
			}
		}
	}
	if firing := s.firing(); len(firing["KVTransferStopped"]) != 2 || len(firing["KVHandshakeFailing"]) != 1 {
		b.Fatalf("the fleet's incidents do not page: %v", firing)
	}
	at := end
	for _, group := range s.groups {
		b.Run(group.Name(), func(b *testing.B) {
			before := processorTime(b)
			for b.Loop() {
				at += time.Millisecond // a sample may be written only once
				s.evaluate(group, at)
			}
			b.ReportMetric(float64((processorTime(b)-before).Milliseconds())/float64(b.N), "cpu-ms/op")
		})
	}
}

// processorTime is not stretched by other work on the machine.
func processorTime(t testing.TB) time.Duration {
	var usage syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
