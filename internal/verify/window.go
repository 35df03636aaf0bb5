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
	// header asks the server for this rank:
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/entrypoints/generate/base/serving.py#L211
	header string
}

func (r *run) servers() []*server { return slices.Concat(r.decodes, r.prefills) }

func enginesOf(servers []*server) (engines []engine) {
	for _, s := range servers {
		engines = append(engines, s.engines...)
	}
	return engines
}

// scrape is every server's metrics at one moment.
type scrape map[*server]model.Page

func (s scrape) of(e engine) model.Metrics {
	for _, m := range s[e.server] {
		if m.Replica == e.replica && m.Rank == e.rank {
			return m
		}
	}
	return model.Metrics{}
}

// scrapeError says whose metrics could not be read.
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

func (r *run) scrapeAll(ctx context.Context) (scrape, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	servers := r.servers()
	results, failures := make([]model.Page, len(servers)), make([]*model.Failure, len(servers))
	var group sync.WaitGroup
	for i, s := range servers {
		group.Go(func() {
			results[i], failures[i] = s.metrics.Scrape(ctx, nil)
			if failures[i] != nil { // one lost scrape should not end the run
				results[i], failures[i] = s.metrics.Scrape(ctx, nil)
			}
		})
	}
	group.Wait()
	all := scrape{}
	for i, s := range servers {
		if failures[i] != nil {
			return nil, &scrapeError{s, failures[i]}
		}
		all[s] = results[i]
	}
	return all, nil
}

// window is what the engines counted between two scrapes.
type window struct{ before, after scrape }

// await moves the window's end until done, or until the metrics have had time to settle.
func (r *run) await(ctx context.Context, w *window, done func() bool) error {
	// A stall of this process must not use up the wait, so a few scrapes are always made.
	// The pauses between them grow, as most engines count a request at once, up to a small part of the wait.
	const leastScrapes, pauseStep, pausesPerWait = 5, 20 * time.Millisecond, 20
	deadline := time.Now().Add(r.Settle)
	for scrapes := 1; ; scrapes++ {
		after, err := r.scrapeAll(ctx)
		if err != nil {
			return err
		}
		w.after = after
		for _, e := range enginesOf(r.servers()) {
			if w.rise(model.PromptTokens, e) < 0 {
				return fmt.Errorf("the counters of %s went back: it restarted, or its address balances over several engines", e.name)
			}
		}
		if done() || scrapes >= leastScrapes && time.Now().After(deadline) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(r.Settle/pausesPerWait, time.Duration(scrapes)*pauseStep)):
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

// inBucket counts the new observations in value's bucket, if the engines have the histogram.
func (w window) inBucket(series model.Series, value float64, engines ...engine) (count float64, known bool) {
	for _, e := range engines {
		over, bound := w.above(series, value, e)
		if bound == 0 {
			return 0, false
		}
		count += over - (w.after.of(e).Histograms[series].Above(value) - w.before.of(e).Histograms[series].Above(value))
	}
	return count, true
}

// tokens splits the window's prompt tokens. An older vLLM has no counter by source, and then the scheduler's count of
// external tokens stands in. That rises before the transfer, so it is sure only while no request is in flight:
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/core/sched/scheduler.py#L1070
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
