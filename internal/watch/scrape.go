package watch

import (
	"bytes"
	"context"
	"log/slog"
	"time"

	"github.com/kvscope/kvscope/collectors/scraper"
	"github.com/kvscope/kvscope/internal/model"
)

// scrape is the outcome of one scrape.
type scrape struct {
	client  *scraper.Client
	at      time.Time
	page    model.Page
	raw     []byte
	failure *model.Failure
	// version is nil unless it was asked.
	version *string
}

// beginScrape returns nil if no scrape is due.
func (t *target) beginScrape(now time.Time, options *Options) errand {
	if options.NoVLLM {
		t.Metrics.Failure = errTurnedOff(model.SourceVLLM)
		return nil
	}
	if t.client == nil {
		t.fail(t.process.Failure, options.Logger)
	}
	if t.client == nil || t.scraping {
		return nil
	}
	t.scraping = true
	client, asked, askedFrom := t.client, t.versionAsked, t.versionFrom
	hasVersion := t.process.Command == nil || t.process.Command.HasVersionPage

	return func(ctx context.Context) func() {
		var raw *bytes.Buffer
		if options.KeepPages {
			raw = new(bytes.Buffer)
		}
		done := scrape{client: client, at: now}
		if done.page, done.failure = client.Scrape(ctx, raw); done.failure == nil {
			if raw != nil {
				done.raw = raw.Bytes()
			}
			if first := done.page[0]; hasVersion && !first.Lazy && (!asked || first.Gauges[model.StartTime] != askedFrom) {
				done.version = new(client.Version(ctx))
			}
		}
		return func() { t.finishScrape(done, options.Logger) }
	}
}

func (t *target) finishScrape(done scrape, logger *slog.Logger) {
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
	t.logFailure(logger, "Cannot read an engine's metrics", t.Metrics.Failure, failure)
	// It may come back as another version.
	t.Metrics.Failure, t.versionAsked = failure, t.versionAsked && failure.Reason != model.ReasonUnreachable
}
