package watch

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/common/config"

	"github.com/kvscope/kvscope/collectors/vllm"
	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/model"
)

// target is one server under watch. Only the Watcher's loop touches it.
type target struct {
	model.Server
	// spec is nil for a server that only discovery knows; process is zero for one that it does not.
	spec    *Spec
	process discover.Server
	client  *vllm.Client

	scraping bool
	// versionFrom is the start time of the process that was last asked its version.
	versionAsked bool
	versionFrom  float64
	page         []byte
}

var errNotScraped = model.Failf(model.ReasonStarting, "the first scrape has not ended yet")

func foundTarget(name string) *target {
	t := &target{}
	t.Name, t.Metrics.Failure = name, errNotScraped
	return t
}

func namedTarget(spec Spec) (t *target, err error) {
	t = foundTarget(spec.Name)
	t.spec, t.Role, t.Pool, t.Address = &spec, spec.Role, spec.Pool, spec.Address()
	t.client, err = vllm.NewClient(spec.Endpoint)
	return t, err
}

// attach takes what discovery knows of the target's process.
func (t *target) attach(server discover.Server, logger *slog.Logger) {
	if server.PID != t.process.PID || server.Start != t.process.Start {
		logger.Info("Found an engine", "engine", t.Name, "pid", server.PID)
		if server.Command != nil && server.Command.Problem != nil {
			logger.Warn("Some of an engine's settings are unknown", "engine", t.Name, "err", server.Command.Problem)
		}
		t.versionAsked = false
		if t.process.PID != 0 && t.spec == nil {
			t.Version, t.Metrics = "", model.Reading[model.Page]{Failure: errNotScraped}
		}
	}
	if t.spec == nil && server.Endpoint != t.process.Endpoint {
		t.client, t.Address = nil, server.Address
		if endpoint := server.Endpoint; endpoint != nil {
			// The socket is known to be the server's, and no secret is sent, so its certificate need not be.
			// With no files to read, NewClient cannot fail.
			t.client, _ = vllm.NewClient(vllm.Endpoint{URL: endpoint.URL(), Dial: endpoint.Dial, TLS: config.TLSConfig{InsecureSkipVerify: true}})
		}
	}
	t.process, t.PID, t.Workers, t.Settings = server, server.PID, server.Workers, server.Settings
}

// detach notes that the process has gone. Its settings stay, so that a named
// engine keeps its pool and its ranks' names until it is back.
func (t *target) detach(logger *slog.Logger) {
	if t.process.PID != 0 {
		logger.Info("An engine has left", "engine", t.Name, "pid", t.process.PID)
	}
	t.process, t.PID, t.Workers = discover.Server{}, 0, nil
}

// scrape is the outcome of one scrape.
type scrape struct {
	target  *target
	client  *vllm.Client
	at      time.Time
	page    model.Page
	raw     []byte
	failure *model.Failure
	// version is nil unless it was asked.
	version *string
}

// begin returns a scrape to run on another goroutine, or nil if none is due.
func (t *target) begin(now time.Time, timeout time.Duration, keepPage bool, logger *slog.Logger) func(context.Context) scrape {
	if t.client == nil {
		t.fail(t.process.Failure, logger)
	}
	if t.client == nil || t.scraping {
		return nil
	}
	t.scraping = true
	client, asked, askedFrom := t.client, t.versionAsked, t.versionFrom
	hasVersion := t.process.Command == nil || t.process.Command.HasVersionPage()

	return func(ctx context.Context) scrape {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		var raw *bytes.Buffer
		if keepPage {
			raw = new(bytes.Buffer)
		}
		done := scrape{target: t, client: client, at: now}
		if done.page, done.failure = client.Scrape(ctx, raw); done.failure != nil {
			return done
		}
		if keepPage {
			done.raw = raw.Bytes()
		}
		if first := done.page[0]; hasVersion && !first.Lazy && (!asked || first.Gauges[model.StartTime] != askedFrom) {
			done.version = new(client.Version(ctx))
		}
		return done
	}
}

func (t *target) finish(done scrape, logger *slog.Logger) {
	if t.scraping = false; done.client != t.client {
		return // the reply is from a socket that the engine no longer has
	}
	if done.failure != nil {
		// A named engine refuses connections, too, while its model loads.
		if starting := t.process.Failure; done.failure.Reason == model.ReasonUnreachable && starting != nil && starting.Reason == model.ReasonStarting {
			done.failure = starting
		}
		t.fail(done.failure, logger)
		return
	}
	if !t.Metrics.Up() {
		logger.Info("Reading an engine's metrics", "engine", t.Name, "address", t.Address)
	}
	t.Metrics, t.page = model.Reading[model.Page]{Value: done.page, Time: done.at}, done.raw
	if done.version != nil {
		t.Version, t.versionAsked, t.versionFrom = *done.version, true, done.page[0].Gauges[model.StartTime]
	}
}

func (t *target) fail(failure *model.Failure, logger *slog.Logger) {
	if last := t.Metrics.Failure; last == nil || last.Reason != failure.Reason {
		level := slog.LevelWarn
		if slices.Contains(model.ExpectedReasons, failure.Reason) {
			level = slog.LevelInfo
		}
		logger.Log(context.Background(), level, "Cannot read an engine's metrics", "engine", t.Name, "reason", failure.Reason, "err", failure)
	}
	// It may come back as another version.
	t.Metrics.Failure, t.versionAsked = failure, t.versionAsked && failure.Reason != model.ReasonUnreachable
}
