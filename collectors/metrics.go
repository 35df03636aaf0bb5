package collectors

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/prometheus/common/config"

	"github.com/kvscope/kvscope/collectors/scraper"
	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
)

// Metrics scrapes each server's /metrics, and asks for its version once for each start.
func Metrics() watch.Source {
	return watch.ServerSource[scrape]{
		About: watch.About{Name: model.SourceVLLM, Help: "Scrape each engine's metrics.", WithoutProcess: true},
		Open: func(env *watch.Env) watch.Reader[watch.Server, scrape] {
			s := &metricsReader{keep: env.Text}
			return watch.Reader[watch.Server, scrape]{Read: s.read}
		},
		Keep: func(s *watch.Server, got model.Reading[scrape]) {
			s.Metrics.Update(model.Reading[model.Page]{Value: got.Value.page, Time: got.Time, Failure: got.Failure})
			if got.Up() {
				s.Scrape = got.Value.text
			}
			if version := got.Value.version; version != nil {
				s.Version = *version
			}
		},
	}
}

// CheckSpec fails if the token or the TLS files of an --engine flag cannot be used.
func CheckSpec(spec watch.Spec) error {
	if _, err := namedClient(spec); err != nil {
		return fmt.Errorf("--engine %s: %w", spec.Address(), err)
	}
	return nil
}

type scrape struct {
	page model.Page
	text []byte
	// version is nil unless it was asked for.
	version *string
}

type metricsReader struct {
	keep   watch.Text
	client *scraper.Client
	// endpoint is the socket that client dials, for a server that discovery has found.
	endpoint *discover.Endpoint
	// versionOf is the start time of the process that was last asked for its version; nil if none was.
	versionOf *float64
	// textBytes is the length of the last text kept.
	textBytes int
}

func (s *metricsReader) read(ctx context.Context, server watch.Server) (got scrape, failure *model.Failure) {
	if command := server.Process.Command; command != nil && command.NoMetrics != nil {
		return got, cmp.Or(server.Process.Failure, command.NoMetrics)
	}
	if failure := s.connect(server); failure != nil {
		return got, failure
	}
	got, failure = s.scrape(ctx)
	if failure != nil && failure.Reason == model.ReasonUnreachable {
		s.versionOf = nil // it may come back as another version
		// A server refuses connections while its model loads, and discovery can tell that it does.
		if loading := server.Process.Failure; loading != nil && loading.Reason == model.ReasonStarting {
			failure = loading
		}
	}
	if failure != nil {
		return scrape{}, failure
	}

	first, command := got.page[0], server.Process.Command
	started := first.Gauges[model.StartTime]
	hasVersion := !first.Lazy && (command == nil || command.HasVersionPage)
	if hasVersion && (s.versionOf == nil || *s.versionOf != started) {
		got.version, s.versionOf = new(s.client.Version(ctx)), &started
	}
	return got, nil
}

func (s *metricsReader) scrape(ctx context.Context) (got scrape, failure *model.Failure) {
	// A reply is about as long as the last, and a buffer that must grow is copied.
	const growthBytes = 512
	text := bytes.NewBuffer(make([]byte, 0, s.textBytes+growthBytes))
	switch s.keep {
	case watch.WholeText:
		got.page, failure = s.client.Scrape(ctx, text)
	case watch.UsedText:
		got.page, failure = s.client.ScrapeExcerpt(ctx, text)
	default:
		got.page, failure = s.client.Scrape(ctx, nil)
	}
	got.text, s.textBytes = text.Bytes(), text.Len()
	return got, failure
}

// connect makes sure that the client is one for the server's present socket.
func (s *metricsReader) connect(server watch.Server) *model.Failure {
	var err error
	switch found := server.Process.Endpoint; {
	case server.Spec != nil:
		if s.client == nil {
			s.client, err = namedClient(*server.Spec)
		}
	case found == nil:
		return server.Process.Failure
	case found != s.endpoint:
		// The socket is known to be the server's, and no secret is sent, so its certificate need not be.
		s.client, err = scraper.NewClient(scraper.Endpoint{URL: found.URL(), Dial: found.Dial, TLS: config.TLSConfig{InsecureSkipVerify: true}})
		s.endpoint = found
	}
	if err != nil {
		return model.AsFailure(err, model.ReasonDenied)
	}
	return nil
}

func namedClient(spec watch.Spec) (*scraper.Client, error) {
	return scraper.NewClient(scraper.Endpoint{URL: spec.URL, TokenFile: spec.TokenFile, TLS: spec.TLS})
}
