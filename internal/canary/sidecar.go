package canary

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/common/version"
	toolkit "github.com/prometheus/exporter-toolkit/web"
	"golang.org/x/sync/errgroup"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/web"
)

// Sidecar probes its targets again and again, and exports the results.
type Sidecar struct {
	Prober  *Prober
	Targets []Target
	Every   time.Duration
	Logger  *slog.Logger

	results metrics.ProbeCollector
}

// Run probes and serves until ctx ends. No failed probe ends it or makes it
// unhealthy: a sidecar that does either takes its engine's pod out of service.
func (s *Sidecar) Run(ctx context.Context, flags *toolkit.FlagConfig) error {
	if err := toolkit.Validate(*flags.WebConfigFile); err != nil {
		return fmt.Errorf("--web.config.file: %w", err)
	}
	handler, err := s.handler()
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return web.Serve(ctx, handler, flags, s.Logger) })
	s.probe(ctx)
	return group.Wait()
}

// probe takes one target at a time, so that rounds do not slow each other.
func (s *Sidecar) probe(ctx context.Context) {
	outcomes := map[Target]model.ProbeOutcome{}
	for {
		// A listener serves one round at a time. Up to a tenth of jitter keeps sidecars that started together from always queuing there.
		next := time.After(s.Every + rand.N(s.Every/10+1))
		for _, target := range s.Targets {
			result := s.Prober.Run(ctx, target)
			if ctx.Err() != nil {
				return
			}
			s.results.Add(result)
			if result.Outcome != outcomes[target] {
				s.log(result)
			}
			outcomes[target] = result.Outcome
		}
		select {
		case <-next:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Sidecar) log(r model.ProbeResult) {
	log := s.Logger.With("check", r.Check, "target", r.Target)
	if f, failed := r.Outcome.Failure(); failed {
		log.Warn("The probe fails", "outcome", r.Outcome, "stage", r.Stage, "detail", r.Detail, "output", strings.Join(r.Output, "\n"), "remedy", f.Remedy)
	} else {
		log.Info("The probe succeeds")
	}
}

func (s *Sidecar) handler() (http.Handler, error) {
	landing, err := toolkit.NewLandingPage(toolkit.LandingConfig{
		Name: "kvscope probe", Description: "Moves bytes through NIXL itself, and checks them.", Version: version.Info(), Profiling: "false",
		Links: []toolkit.LandingLinks{{Address: "/api/v1/probe", Text: "Last rounds"}, {Address: "/metrics", Text: "Metrics"}},
	})
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", landing)
	mux.Handle("GET /metrics", web.Metrics(metrics.WithRuntime(&s.results), s.Logger))
	mux.HandleFunc("GET /api/v1/probe", func(w http.ResponseWriter, _ *http.Request) {
		results := s.results.Last()
		if len(results) == 0 {
			http.Error(w, "The first round has not ended.", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = JSON(w, results) // it fails only when the client has gone
	})
	for _, state := range []string{"healthy", "ready"} {
		mux.HandleFunc("GET /-/"+state, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "kvscope probe is %s.\n", state) })
	}
	return mux, nil
}
