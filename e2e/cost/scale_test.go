package cost

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/metrics"
)

// BenchmarkScale grows the node tenfold. The scrapes that it times fall all over a round.
func BenchmarkScale(b *testing.B) {
	const rounds, scrapes = 12, 21
	type point struct {
		load
		usage
		series int
		// rounds is how many it made: a node that is short of CPU skips some.
		rounds float64
		// answers are the times that scrapes took, and spent the CPU time in them, which may include a round's.
		answers, spent []time.Duration
	}
	var points []point
	for _, times := range []int{1, 10} {
		b.Run(fmt.Sprint(loadOf(times).engines(), "-engines"), func(b *testing.B) {
			n := startNode(b, loadOf(times))
			kvscope := startKvscope(b)
			every(b, scrapeInterval, kvscope.scrape)
			time.Sleep((warmUpRounds + 2) * interval)

			before, pages := kvscope.samples(), n.pages.Load()
			p := point{load: n.load, usage: measure(rounds*interval, kvscope)[0], series: len(before)}
			if p.rounds = float64(n.pages.Load()-pages) / float64(n.engines()); p.rounds < rounds-2 {
				b.Logf("Only %.1f of %d rounds were made: the machine is too busy for these figures to hold.", p.rounds, rounds)
			}
			n.checkWatched(kvscope, before)
			if limit := (metrics.Size{Engines: n.engines(), Ranks: n.engines(), Flows: n.decodes * n.peersEach}).Cap(); p.series > limit {
				b.Errorf("%d series are over the cap of %d", p.series, limit)
			}
			for range scrapes {
				time.Sleep(interval / 7)
				began, cpu := time.Now(), kvscope.cpu()
				kvscope.scrape()
				p.answers, p.spent = append(p.answers, time.Since(began)), append(p.spent, kvscope.cpu()-cpu)
			}
			slices.Sort(p.answers)
			points = append(points, p)
		})
	}
	if len(points) == 0 {
		return
	}

	fmt.Printf("\n%7s %9s %6s %14s %8s %10s %7s %18s %8s %10s\n",
		"engines", "processes", "peers", "CPU ms a round", "RSS MiB", "anonymous", "series", "/metrics ms median", "slowest", "least CPU")
	for _, p := range points {
		fmt.Printf("%7d %9d %6d %14.1f %8.1f %10.1f %7d %18.1f %8.1f %10.1f\n", p.engines(), p.processes, p.decodes*p.peersEach,
			milliseconds(p.cpu)/p.rounds, p.mean, p.anonymous, p.series, milliseconds(p.answers[scrapes/2]), milliseconds(p.answers[scrapes-1]), milliseconds(slices.Min(p.spent)))
	}
	first, last := points[0], points[len(points)-1]
	work := float64(last.engines()) / float64(first.engines())
	judge("Growth of CPU", last.cpu.Seconds()/last.rounds/(first.cpu.Seconds()/first.rounds), work)
	judge("Growth of anonymous memory", last.anonymous/first.anonymous, work)
	judge("Slowest /metrics, in ms", milliseconds(last.answers[scrapes-1]), 100)
}
