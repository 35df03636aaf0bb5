package web

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	toolkit "github.com/prometheus/exporter-toolkit/web"
)

const (
	// readTimeout keeps a silent client from holding a connection. No request has more than its header.
	readTimeout = 10 * time.Second
	// writeTimeout does the same for one that stops reading. It lets 10 MiB through a tunnel of 200 KiB/s.
	writeTimeout = time.Minute
	// idleTimeout outlasts any interval of scraping, so that Prometheus keeps its connection.
	idleTimeout = 5 * time.Minute
	// shutdownTimeout is what open requests get to finish. It is well within Kubernetes' grace period.
	shutdownTimeout = 5 * time.Second
	// maxHeaderBytes leaves room for a proxy's cookies and tokens.
	maxHeaderBytes = 64 << 10
)

// Serve serves until ctx ends, and then lets open requests finish.
func Serve(ctx context.Context, handler http.Handler, flags *toolkit.FlagConfig, logger *slog.Logger) error {
	server := newServer(handler)
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- toolkit.ListenAndServe(server, flags, logger) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		stop(server, logger)
		return nil
	}
}

func newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		// In HTTP/2, WriteTimeout ends only the stream, and the frame that says so must be written too.
		HTTP2: &http.HTTP2Config{WriteByteTimeout: writeTimeout},
	}
}

func stop(server *http.Server, logger *slog.Logger) {
	logger.Info("Stopping")
	grace, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends the requests that outlast it
}
