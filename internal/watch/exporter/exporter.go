// Package exporter ties the parts of a running kvscope together: it judges each
// round of the watcher, and serves the outcome.
package exporter

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	toolkit "github.com/prometheus/exporter-toolkit/web"
	"golang.org/x/sync/errgroup"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording/flight"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/join"
	"github.com/kvscope/kvscope/internal/web"
	"github.com/kvscope/kvscope/internal/web/statuspage"
)

// Rounds have stalled once this many are missing, and for this long: a busy node may starve kvscope for a while.
const stalledRounds, stalledAfter = 3, time.Minute

// Exporter is one running kvscope.
type Exporter struct {
	Watcher *watch.Watcher
	Config  *config.File
	Logger  *slog.Logger
	// Node names the machine on the status page, and Notice heads it. Either may be empty.
	Node, Notice string
	// ShowRequests gives request ids and log lines to every client.
	ShowRequests bool
	// OnRound, if set, hears the outcome of each round.
	OnRound func(*model.Status, []detect.Event)

	status atomic.Pointer[model.Status]
	page   *statuspage.Page
	flight *flight.Recorder
	// blindSpots are the last ones logged, by engine.
	blindSpots map[string][]string
}

// Run watches and serves until ctx ends, and then lets open requests finish.
func (e *Exporter) Run(ctx context.Context, flags *toolkit.FlagConfig) error {
	e.page = statuspage.New(statuspage.Options{Node: e.Node, Notice: e.Notice, Interval: e.Watcher.Interval})
	e.flight, e.Watcher.Text = flight.New(e.Node), watch.UsedText
	access := web.Access{Everyone: e.ShowRequests, ConfigFile: *flags.WebConfigFile}
	handler := web.Handler(e, web.Options{Node: e.Node, Page: e.page, Flight: e.flight, Access: access, Exports: e.Watcher.Sources.Exports()}, e.Logger)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		judge := detect.New()
		return e.Watcher.Run(ctx, func(round watch.Round) error {
			e.judge(judge, round)
			return nil
		})
	})
	go e.followConfig(ctx)
	group.Go(func() error { return web.Serve(ctx, handler, flags, e.Logger) })
	return group.Wait()
}

func (e *Exporter) judge(judge *detect.Judge, round watch.Round) {
	cfg := e.Config.Current()
	status, events := judge.Next(join.Snapshot(round.Time, round.Node, round.Readings(), cfg))
	status.ConfigFitted = cfg.Fitted()
	if err := e.flight.Record(round, cfg, status, events); err != nil {
		e.Logger.Debug("The flight recorder lacks a part of a round", "err", err)
	}
	e.page.Record(status, events)
	e.status.Store(status)
	e.Watcher.Heed(status)

	e.logBlindSpots(status)
	for _, event := range events {
		e.logEvent(event)
	}
	if e.OnRound != nil {
		e.OnRound(status, events)
	}
}

func (e *Exporter) logEvent(event detect.Event) {
	f, level := event.Finding, slog.LevelWarn
	if event.Change == detect.Cleared || f.Severity == model.Info {
		level = slog.LevelInfo
	}
	e.Logger.Log(context.Background(), level, "A finding changed", "change", event.Change, "engine", f.Engine, "pool", f.Pool,
		"kind", f.Kind, "cause", f.Cause, "severity", f.Severity, "evidence", strings.Join(f.Evidence, " "))
}

// logBlindSpots says once what the detectors lack on an engine that does answer.
func (e *Exporter) logBlindSpots(status *model.Status) {
	logged := e.blindSpots
	e.blindSpots = make(map[string][]string, len(status.Engines))
	for _, assessment := range status.Engines {
		name := assessment.Engine.Name
		if !assessment.Engine.Metrics.Up() {
			e.blindSpots[name] = logged[name]
			continue
		}
		e.blindSpots[name] = report.BlindSpots(assessment)
		for _, spot := range e.blindSpots[name] {
			if !slices.Contains(logged[name], spot) {
				e.Logger.Warn("An engine is not fully covered", "engine", name, "detail", spot)
			}
		}
	}
}

// Status returns the outcome of the latest round, or nil before the first.
func (e *Exporter) Status() *model.Status { return e.status.Load() }

// Now returns the time by the clock of the rounds.
func (e *Exporter) Now() time.Time { return e.Watcher.Now() }

// Stalled reports whether rounds have stopped coming.
func (e *Exporter) Stalled() bool {
	status := e.Status()
	return status != nil && e.Now().Sub(status.Time) > max(stalledAfter, stalledRounds*e.Watcher.Interval)
}

// followConfig reloads once an interval. Nothing waits for it, since a file on a dead server blocks its reader.
func (e *Exporter) followConfig(ctx context.Context) {
	for ticks := time.Tick(e.Watcher.Interval); ; {
		select {
		case <-ticks:
			_ = e.Reload() // a failure is logged, and exported
		case <-ctx.Done():
			return
		}
	}
}

// Reload reads the config file again. Its settings apply from the next round.
func (e *Exporter) Reload() error {
	changed, err := e.Config.Reload()
	if changed && err != nil {
		e.Logger.Error("The config file is bad; its last good version stays in force", "err", err)
	} else if changed {
		e.Logger.Info("Reloaded the config file")
	}
	return err
}

// ConfigLoaded reports whether the last reload succeeded.
func (e *Exporter) ConfigLoaded() bool { return e.Config.Loaded() }
