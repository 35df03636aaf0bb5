// Package web is the exporter's HTTP interface.
package web

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/version"
	toolkit "github.com/prometheus/exporter-toolkit/web"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
)

const maxScrapesInFlight = 40

// Exporter is what the handlers ask.
type Exporter interface {
	// Status returns nil until the first round has ended.
	Status() *model.Status
	// Stalled reports whether rounds have stopped coming.
	Stalled() bool
	Reload() error
	ConfigLoaded() bool
}

// Handler serves all routes. description heads the landing page.
func Handler(exporter Exporter, description string, logger *slog.Logger) (http.Handler, error) {
	landing, err := toolkit.NewLandingPage(toolkit.LandingConfig{
		Name: "kvscope", Description: description, Version: version.Info(), Profiling: "false",
		Links: []toolkit.LandingLinks{
			{Address: "/api/v1/findings", Text: "Findings", Description: "what is wrong now, with evidence and remedy"},
			{Address: "/api/v1/engines", Text: "Engines", Description: "what is watched, and what cannot be seen"},
			{Address: "/metrics", Text: "Metrics"},
		},
	})
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		metrics.Collector{Status: exporter.Status, ConfigLoaded: exporter.ConfigLoaded},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", landing)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog:            slog.NewLogLogger(logger.Handler(), slog.LevelError),
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: maxScrapesInFlight,
	}))
	mux.Handle("GET /api/v1/findings", withStatus(exporter, "application/json", func(w io.Writer, status *model.Status) error {
		return report.JSON(w, status.Findings)
	}))
	mux.Handle("GET /api/v1/engines", withStatus(exporter, "application/json", report.EnginesJSON))
	mux.Handle("GET /-/ready", withStatus(exporter, "text/plain", func(w io.Writer, _ *model.Status) error {
		_, err := fmt.Fprintln(w, "kvscope is ready.")
		return err
	}))
	mux.HandleFunc("GET /-/healthy", func(w http.ResponseWriter, _ *http.Request) {
		if exporter.Stalled() {
			http.Error(w, "kvscope has stopped reading its engines.", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "kvscope is healthy.")
	})
	mux.HandleFunc("POST /-/reload", func(w http.ResponseWriter, _ *http.Request) {
		if err := exporter.Reload(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	return mux, nil
}

// withStatus refuses to answer before the first round: no findings would read as good health.
func withStatus(exporter Exporter, contentType string, write func(io.Writer, *model.Status) error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		status := exporter.Status()
		if status == nil {
			http.Error(w, "kvscope has not read its engines yet.", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", contentType)
		_ = write(w, status) // it fails only when the client has gone
	}
}
