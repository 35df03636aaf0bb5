// Package scraper fetches an engine's Prometheus metrics, and turns the series that its adapter names into plain values.
package scraper

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/common/config"
	"github.com/prometheus/common/version"

	"github.com/kvscope/kvscope/internal/config/userfile"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/bufferpool"
)

// These limits are far above any real header, version or token.
const (
	maxHeaderBytes  = 64 << 10
	maxVersionBytes = 4 << 10
	maxTokenBytes   = 16 << 10
)

// An engine closes an idle connection after 5 s, which is uvicorn's default. If that crosses a scrape, net/http sends it again.
const idleTimeout = 6 * time.Second

// Endpoint says how to reach one server's metrics.
type Endpoint struct {
	URL *url.URL
	// TokenFile holds a bearer token. It is read for each request, so it may rotate.
	TokenFile string
	TLS       config.TLSConfig
	// Dial replaces the ordinary dialler, if set.
	Dial config.DialContextFunc
}

// Client reads one server. It follows no redirect and uses no proxy, so no
// request goes anywhere but to the endpoint.
type Client struct {
	endpoint Endpoint
	http     *http.Client
	parser   bufferpool.Slot[parser]
}

// NewClient fails if the endpoint's token or TLS files cannot be used.
func NewClient(endpoint Endpoint) (*Client, error) {
	if _, err := endpoint.token(); err != nil {
		return nil, err
	}
	tlsConfig, err := config.NewTLSConfig(&endpoint.TLS)
	if err != nil {
		return nil, err
	}
	return &Client{endpoint: endpoint, http: &http.Client{
		Transport: &http.Transport{
			DialContext:            endpoint.Dial,
			TLSClientConfig:        tlsConfig,
			MaxResponseHeaderBytes: maxHeaderBytes,
			// Compressing would cost the engine CPU, for a reply that never leaves the node.
			DisableCompression: true,
			IdleConnTimeout:    idleTimeout,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Scrape reads the metrics within ctx's deadline, and copies its text to raw, if set.
func (c *Client) Scrape(ctx context.Context, raw *bytes.Buffer) (model.Page, *model.Failure) {
	return c.scrape(ctx, raw, nil)
}

// ScrapeExcerpt is Scrape, but copies only the lines that kvscope reads: about a quarter. They parse to the same page.
func (c *Client) ScrapeExcerpt(ctx context.Context, excerpt *bytes.Buffer) (model.Page, *model.Failure) {
	return c.scrape(ctx, nil, excerpt)
}

func (c *Client) scrape(ctx context.Context, raw, excerpt *bytes.Buffer) (model.Page, *model.Failure) {
	response, err := c.get(ctx, c.endpoint.URL)
	if err != nil {
		return nil, classify(ctx, err, model.ReasonUnreachable)
	}
	defer response.Body.Close()

	var body io.Reader = response.Body
	if raw != nil {
		body = io.TeeReader(body, raw)
	}
	p := c.parser.Take()
	defer c.parser.Keep(p)
	p.excerpt = excerpt
	page, err := p.parse(body)
	p.excerpt = nil
	if err != nil {
		return nil, classify(ctx, fmt.Errorf("the reply broke off: %w", err), model.ReasonTruncated)
	}
	return page, nil
}

// Version returns the engine's version, or nothing where the server does not tell.
func (c *Client) Version(ctx context.Context) string {
	response, err := c.get(ctx, c.endpoint.URL.JoinPath("..", "version"))
	if err != nil {
		return ""
	}
	defer response.Body.Close()

	var reply struct {
		Version string `json:"version"`
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxVersionBytes)).Decode(&reply); err != nil {
		return ""
	}
	return model.CleanLabel(reply.Version)
}

func (c *Client) get(ctx context.Context, target *url.URL) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "text/plain;version=0.0.4")
	request.Header.Set("User-Agent", "kvscope/"+version.Version)
	token, err := c.endpoint.token()
	if err != nil {
		return nil, model.Failf(model.ReasonDenied, "%v", err)
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}

	response, err := c.http.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, whose query may hold a key
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, statusFailure(response.StatusCode)
	}
	return response, nil
}

func (e Endpoint) token() (string, error) {
	if e.TokenFile == "" {
		return "", nil
	}
	content, err := userfile.Read(e.TokenFile)
	if err != nil {
		return "", fmt.Errorf("token file: %w", err)
	} else if len(content) > maxTokenBytes {
		return "", fmt.Errorf("token file %s is larger than %d KiB", e.TokenFile, maxTokenBytes>>10)
	}
	fields := strings.Fields(string(bytes.TrimPrefix(content, byteOrderMark)))
	if len(fields) == 2 && strings.EqualFold(fields[0], "Bearer") {
		fields = fields[1:]
	}
	if len(fields) != 1 {
		return "", fmt.Errorf("token file %s must hold the token and nothing else", e.TokenFile)
	}
	if strings.ContainsFunc(fields[0], func(r rune) bool { return r < '!' || r > '~' }) {
		return "", fmt.Errorf("token file %s holds characters that no token has: save it as plain ASCII", e.TokenFile)
	}
	return fields[0], nil
}

func statusFailure(code int) *model.Failure {
	status := fmt.Sprintf("HTTP %d %s", code, http.StatusText(code))
	switch {
	case code >= 300 && code < 400:
		return model.Failf(model.ReasonRedirect, "%s: kvscope follows no redirect, so name the final address", status)
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return model.Failf(model.ReasonDenied, "%s: give a valid token with --engine URL,token-file=FILE", status)
	default:
		return model.Failf(model.ReasonHTTPStatus, "%s", status)
	}
}

func classify(ctx context.Context, err error, otherwise model.Reason) *model.Failure {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return model.Failf(model.ReasonTimeout, "no complete reply within the scrape timeout")
	case unverified:
		return model.Failf(model.ReasonTLS, "%v: give the CA with --engine URL,ca-file=FILE", err)
	case notTLS, errors.Is(err, http.ErrSchemeMismatch):
		return model.Failf(model.ReasonTLS, "the server does not speak TLS: use http://")
	case errors.Is(err, io.EOF):
		// uvicorn hangs up on plain HTTP sent to its TLS port.
		return model.Failf(otherwise, "the server hung up without a reply: if it speaks TLS, use https://")
	default:
		return model.AsFailure(err, otherwise)
	}
}
