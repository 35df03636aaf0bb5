// Package web is the exporter's HTTP interface.
package web

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording/flight"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/web/runbooks"
	"github.com/kvscope/kvscope/internal/web/statuspage"
)

// Exporter is what the handlers ask.
type Exporter interface {
	// Status returns nil until the first round has ended.
	Status() *model.Status
	Now() time.Time
	// Stalled reports whether rounds have stopped coming.
	Stalled() bool
	Reload() error
	ConfigLoaded() bool
}

// Options are the settings of the HTTP interface.
type Options struct {
	// Node names the machine, and may be empty.
	Node   string
	Page   *statuspage.Page
	Flight *flight.Recorder
	Access Access
	// Exports are the series that sources give themselves.
	Exports metrics.Exports
}

// Handler serves all routes.
func Handler(exporter Exporter, options Options, logger *slog.Logger) http.Handler {
	gatherer := metrics.WithRuntime(metrics.Collector{Status: exporter.Status, ConfigLoaded: exporter.ConfigLoaded, Now: exporter.Now, Exports: options.Exports})

	mux := http.NewServeMux()
	incidents := newIncidentRoutes(options.Flight, options.Access, logger)
	incidents.register(mux)
	mux.Handle("GET /{$}", options.Access.shared(func(w http.ResponseWriter, r *http.Request) {
		status := options.Access.limit(r, exporter.Status())
		now := statuspage.Moment{
			Status: status, Stalled: exporter.Stalled(), BadConfig: !exporter.ConfigLoaded(),
			Incidents: incidents.visible(r), MayDownload: options.Access.trusts(r),
		}
		if err := options.Page.Write(w, r, now); err != nil {
			logger.Error("The status page cannot be made", "err", err)
			http.Error(w, "The status page cannot be made.", http.StatusInternalServerError)
		}
	}))
	mux.Handle("GET /runbooks", shared(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := runbooks.Write(w, r, options.Node); err != nil {
			logger.Error("The runbooks cannot be made", "err", err)
			http.Error(w, "The runbooks cannot be made.", http.StatusInternalServerError)
		}
	}), nil))
	mux.Handle("GET /metrics", Metrics(gatherer, logger))
	mux.Handle("GET /api/v1/findings", withStatus(exporter, options.Access, "application/json", func(w io.Writer, status *model.Status) error {
		return report.JSON(w, status.Findings)
	}))
	mux.Handle("GET /api/v1/engines", withStatus(exporter, options.Access, "application/json", report.EnginesJSON))
	mux.Handle("GET /-/ready", withStatus(exporter, options.Access, "text/plain", func(w io.Writer, _ *model.Status) error {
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
	return mux
}

// Metrics serves what can be gathered, and logs what cannot.
func Metrics(gatherer prometheus.Gatherer, logger *slog.Logger) http.Handler {
	return shared(packed{handler: promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{
		ErrorLog:           slog.NewLogLogger(logger.Handler(), slog.LevelError),
		ErrorHandling:      promhttp.ContinueOnError,
		DisableCompression: true,
	})}, nil)
}

// withStatus refuses to answer before the first round: no findings would read as good health.
func withStatus(exporter Exporter, access Access, contentType string, write func(io.Writer, *model.Status) error) http.Handler {
	return access.shared(func(w http.ResponseWriter, r *http.Request) {
		status := access.limit(r, exporter.Status())
		if status == nil {
			http.Error(w, "kvscope has not read its engines yet.", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Cache-Control", "no-store") // what it holds depends on who asks
		_ = write(w, status)                        // it fails only when the client has gone
	})
}
