package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

const scrapeTimeout = 10 * time.Second

// engine is one data-parallel rank or Ray replica of a server.
type engine struct {
	server              *server
	name, replica, rank string
	// header asks the server for this rank.
	header string
}

func (r *run) servers() []*server { return slices.Concat(r.decodes, r.prefills) }

func enginesOf(servers []*server) (engines []engine) {
	for _, s := range servers {
		engines = append(engines, s.engines...)
	}
	return engines
}

// reading is every server's metrics page at one moment.
type reading map[*server]model.Page

func (p reading) of(e engine) model.Metrics {
	for _, m := range p[e.server] {
		if m.Replica == e.replica && m.Rank == e.rank {
			return m
		}
	}
	return model.Metrics{}
}

// scrapeError says whose page could not be read.
type scrapeError struct {
	server  *server
	failure *model.Failure
}

func (e *scrapeError) Error() string {
	// The collector's advice names the exporter's flags.
	detail := strings.NewReplacer("--engine URL,ca-file=FILE", "--tls.ca-file",
		"give a valid token with --engine URL,token-file=FILE", "name the engine's own port, where metrics need no key").Replace(e.failure.Detail)
	return fmt.Sprintf("%s: /metrics: %s", e.server, detail)
}

func (r *run) read(ctx context.Context) (reading, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	servers := r.servers()
	pages, failures := make([]model.Page, len(servers)), make([]*model.Failure, len(servers))
	var scrapes sync.WaitGroup
	for i, s := range servers {
		scrapes.Go(func() {
			// One lost scrape should not end the run.
			for range 2 {
				if pages[i], failures[i] = s.metrics.Scrape(ctx, nil); failures[i] == nil {
					return
				}
			}
		})
	}
	scrapes.Wait()
	all := reading{}
	for i, s := range servers {
		if failures[i] != nil {
			return nil, &scrapeError{s, failures[i]}
		}
		all[s] = pages[i]
	}
	return all, nil
}

// window is what the engines counted between two readings.
type window struct{ before, after reading }

// await moves the window's end until done, or until the metrics have had time to settle.
func (r *run) await(ctx context.Context, w *window, done func() bool) error {
	const leastReadings = 5 // a stall of this process must not use up the wait
	deadline := time.Now().Add(r.Settle)
	for readings := 1; ; readings++ {
		after, err := r.read(ctx)
		if err != nil {
			return err
		}
		w.after = after
		for _, e := range enginesOf(r.servers()) {
			if w.rise(model.PromptTokens, e) < 0 {
				return fmt.Errorf("the counters of %s went back: it restarted, or its address balances over several engines", e.name)
			}
		}
		if done() || readings >= leastReadings && time.Now().After(deadline) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(r.Settle/20, time.Duration(readings)*20*time.Millisecond)):
		}
	}
}

func (w window) rise(series model.Series, engines ...engine) (total float64) {
	for _, e := range engines {
		total += w.after.of(e).Counters[series] - w.before.of(e).Counters[series]
	}
	return total
}

// observed returns the observations that a histogram gained.
func (w window) observed(series model.Series, engines ...engine) (gain model.Histogram) {
	for _, e := range engines {
		before, after := w.before.of(e).Histograms[series], w.after.of(e).Histograms[series]
		gain.Count += after.Count - before.Count
		gain.Sum += after.Sum - before.Sum
	}
	return gain
}

// above counts the new observations over the highest bucket bound under value, and
// returns that bound. It is 0 where the engine has no such bucket.
func (w window) above(series model.Series, value float64, e engine) (count, bound float64) {
	after := w.after.of(e).Histograms[series]
	for _, bucket := range after.Buckets {
		if bucket.Bound < value {
			bound = bucket.Bound
		}
	}
	return after.Above(bound) - w.before.of(e).Histograms[series].Above(bound), bound
}

// alike counts the new observations in value's bucket, if the engines have the histogram.
func (w window) alike(series model.Series, value float64, engines ...engine) (count float64, known bool) {
	for _, e := range engines {
		over, bound := w.above(series, value, e)
		if bound == 0 {
			return 0, false
		}
		count += over - (w.after.of(e).Histograms[series].Above(value) - w.before.of(e).Histograms[series].Above(value))
	}
	return count, true
}

// tokens splits the window's prompt tokens. Without the by-source counter it uses
// the scheduler's, which lead the total while requests are in flight.
func (w window) tokens(e engine) (external, computed float64, sure bool) {
	if w.bySource(e) {
		return w.rise(model.ExternalTokens, e), w.rise(model.ComputedTokens, e), true
	}
	external = w.rise(model.PromisedTokens, e)
	computed = max(0, w.rise(model.PromptTokens, e)-external-w.rise(model.LocalHitTokens, e))
	return external, computed, !inFlight(w.before.of(e)) && !inFlight(w.after.of(e))
}

func (w window) bySource(e engine) bool {
	_, ok := w.after.of(e).Counters[model.ComputedTokens]
	return ok
}

func inFlight(m model.Metrics) bool {
	return m.Gauges[model.RunningRequests]+m.Gauges[model.WaitingRequests] > 0
}
