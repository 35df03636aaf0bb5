package watch

import (
	"context"
	"log/slog"
	"slices"

	"github.com/prometheus/common/config"

	"github.com/kvscope/kvscope/collectors/network"
	"github.com/kvscope/kvscope/collectors/scraper"
	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/model"
)

// target is one server under watch. Only the Watcher's loop touches it.
type target struct {
	model.Server
	// spec is nil for a server that only discovery knows; process is zero for one that it does not.
	spec    *Spec
	process discover.Server
	client  *scraper.Client

	scraping bool
	// versionFrom is the start time of the process that was last asked its version.
	versionAsked bool
	versionFrom  float64
	page         []byte

	state workerSource[model.RankState]
	trace workerSource[model.Trace]
	log   logSource
	// sockets and network are nil until the process is first read.
	sockets *network.ListenerReader
	network NetworkReader

	socketsGuard, hostGuard, networkGuard guard
	// parting counts the rounds since a found server's process ended.
	parting int
}

var errNotScraped = model.Failf(model.ReasonStarting, "the first scrape has not ended yet")

func foundTarget(name string) *target {
	t := &target{}
	t.Name, t.Metrics.Failure, t.State.Failure, t.Log.Failure = name, errNotScraped, errNotRead, errLogNotRead
	return t
}

func namedTarget(spec Spec) (t *target, err error) {
	t = foundTarget(spec.Name)
	t.spec, t.Role, t.Pool, t.Address = &spec, spec.Role, spec.Pool, spec.Address()
	t.client, err = scraper.NewClient(spec.Endpoint)
	return t, err
}

// attach takes what discovery knows of the target's process.
func (t *target) attach(server discover.Server, logger *slog.Logger) {
	if problem := server.PodProblem; problem != nil && (t.process.PodProblem == nil || problem.Error() != t.process.PodProblem.Error()) {
		logger.Warn("An annotation of an engine's pod is ignored", "engine", t.Name, "err", problem)
	}
	if server.PID != t.process.PID || server.Start != t.process.Start {
		logger.Info("Found an engine", "engine", t.Name, "pid", server.PID)
		if server.Command != nil && server.Command.Problem != nil {
			logger.Warn("Some of an engine's settings are unknown", "engine", t.Name, "err", server.Command.Problem)
		}
		t.releaseReaders()
		t.versionAsked, t.State = false, model.Reading[[]model.RankState]{Failure: errNotRead}
		t.Trace, t.network, t.Network = model.Reading[[]model.Trace]{}, nil, model.Reading[model.Network]{}
		t.sockets, t.Sockets, t.Host = nil, model.Reading[model.Sockets]{}, model.Reading[model.Host]{}
		if t.spec == nil {
			t.Version, t.Metrics = "", model.Reading[model.Page]{Failure: errNotScraped}
		}
	}
	if t.spec == nil && server.Endpoint != t.process.Endpoint {
		t.client, t.Address = nil, server.Address
		if endpoint := server.Endpoint; endpoint != nil {
			// The socket is known to be the server's, and no secret is sent, so its certificate need not be.
			// With no files to read, NewClient cannot fail.
			t.client, _ = scraper.NewClient(scraper.Endpoint{URL: endpoint.URL(), Dial: endpoint.Dial, TLS: config.TLSConfig{InsecureSkipVerify: true}})
		}
	}
	t.parting, t.Pod, t.Job = 0, server.Pod, server.Job
	t.process, t.PID, t.Workers, t.Settings = server, server.PID, server.Workers, server.Settings
}

// detach notes that the process has gone. Its settings stay, so that a named
// engine keeps its pool and its ranks' names until it is back.
func (t *target) detach(logger *slog.Logger) {
	if t.process.PID != 0 {
		logger.Info("An engine has left", "engine", t.Name, "pid", t.process.PID)
	}
	t.process, t.PID, t.Workers = discover.Server{}, 0, nil
	t.releaseReaders()
}

// releaseReaders keeps a reading of the process before, which may be stuck with it, from the next.
func (t *target) releaseReaders() {
	t.state.release()
	t.trace.release()
	for _, g := range []*guard{&t.socketsGuard, &t.hostGuard, &t.networkGuard} {
		g.abandon(func() {}) // their readers keep nothing open
	}
}

// runsHere reports whether its process is seen, or it answers on this node.
func (t *target) runsHere() bool {
	local := t.spec == nil || len(t.spec.addresses) > 0 && discover.IsLocal(t.spec.addresses[0].Addr())
	return t.process.PID != 0 || local && t.Metrics.Up()
}

// unproven reports whether the target may be no engine at all.
func (t *target) unproven() bool {
	return t.spec == nil && t.process.Tentative && t.Metrics.Time.IsZero()
}

// logFailure logs a failure unless the last one had the same reason.
func (t *target) logFailure(logger *slog.Logger, message string, last, failure *model.Failure) {
	if last != nil && last.Reason == failure.Reason || t.unproven() {
		return
	}
	logger.Log(context.Background(), levelOf(failure), message, "engine", t.Name, "reason", failure.Reason, "err", failure)
}

func levelOf(failure *model.Failure) slog.Level {
	if slices.Contains(model.ExpectedReasons, failure.Reason) {
		return slog.LevelInfo
	}
	return slog.LevelWarn
}
