package canary

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/version"
	toolkit "github.com/prometheus/exporter-toolkit/web"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
)

// Sidecar probes its targets again and again, and exports the results.
type Sidecar struct {
	Prober  *Prober
	Targets []Target
	Every   time.Duration
	Logger  *slog.Logger

	results metrics.ProbeCollector
}

// Run probes until ctx ends, one target at a time, so that rounds do not slow each other.
// No failure ends it: a sidecar that exits takes its engine's pod out of service.
func (s *Sidecar) Run(ctx context.Context) {
	outcomes := map[Target]model.ProbeOutcome{}
	for {
		// Sidecars that started together drift apart, and do not queue at a listener for ever.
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

// Handler serves the results. Health and readiness ignore them, for the same reason as Run.
func (s *Sidecar) Handler() (http.Handler, error) {
	landing, err := toolkit.NewLandingPage(toolkit.LandingConfig{
		Name: "kvscope probe", Description: "Moves bytes through NIXL itself, and checks them.", Version: version.Info(), Profiling: "false",
		Links: []toolkit.LandingLinks{{Address: "/api/v1/probe", Text: "Last rounds"}, {Address: "/metrics", Text: "Metrics"}},
	})
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", landing)
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics.WithRuntime(&s.results), promhttp.HandlerOpts{MaxRequestsInFlight: 40}))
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
