package web

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	toolkit "github.com/prometheus/exporter-toolkit/web"
)

const (
	// headerTimeout keeps a silent client from holding a connection.
	headerTimeout = 10 * time.Second
	// idleTimeout outlasts any interval of scraping, so that Prometheus keeps its connection.
	idleTimeout = 5 * time.Minute
	// shutdownTimeout is what open requests get to finish. It is well within Kubernetes' grace period.
	shutdownTimeout = 5 * time.Second
)

// Serve serves until ctx ends, and then lets open requests finish.
func Serve(ctx context.Context, handler http.Handler, flags *toolkit.FlagConfig, logger *slog.Logger) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- toolkit.ListenAndServe(server, flags, logger) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	logger.Info("Stopping")
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends the requests that outlast it
	return nil
}
