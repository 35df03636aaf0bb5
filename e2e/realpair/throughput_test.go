package realpair

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/testenv"
)

const (
	clients = 8
	window  = 15 * time.Second
	rounds  = 10
	// studentT is for 95% of the mean of that many rounds.
	studentT = 2.262
)

// BenchmarkThroughput keeps the pair saturated, with and without a kvscope that has every source up.
func BenchmarkThroughput(b *testing.B) {
	r, binary := newRouter(b), testenv.Kvscope(b)
	watched := func() float64 {
		e := watch(b, binary, r)
		defer e.stop()
		defer time.AfterFunc(window/2, func() { e.page() }).Stop() // Prometheus's one scrape in that time
		return r.saturate(b)
	}
	r.saturate(b) // the handshake, and cold caches

	var alone, sum, squares float64
	for round := range rounds {
		// The order alternates, so that a drift cancels out.
		var with, without float64
		if round%2 == 0 {
			with, without = watched(), r.saturate(b)
		} else {
			without, with = r.saturate(b), watched()
		}
		change := 100 * (with - without) / without
		alone, sum, squares = alone+without, sum+change, squares+change*change
	}
	mean := sum / rounds
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(alone/rounds, "requests/s")
	b.ReportMetric(mean, "%change")
	b.ReportMetric(studentT*math.Sqrt((squares-rounds*mean*mean)/(rounds-1)/rounds), "%noise")
}

// saturate returns the requests served in a second.
func (r router) saturate(t testing.TB) float64 {
	began := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), window)
	defer cancel()
	var served atomic.Int64
	var all sync.WaitGroup
	for range clients {
		all.Go(func() {
			for ; ctx.Err() == nil; served.Add(1) {
				if err := r.send(forward); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
	return float64(served.Load()) / time.Since(began).Seconds()
}
