package verify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/prometheus/common/config"
	"github.com/prometheus/common/version"

	"github.com/kvscope/kvscope/collectors/scraper"
	"github.com/kvscope/kvscope/internal/model"
)

// Bounds on what is read of a reply, and on how much of it an error quotes.
const (
	maxReplyBytes = 4 << 20
	maxQuoteBytes = 400
)

// server is one address that the operator named. Nothing is sent to any other:
// there is no proxy, and no redirect is followed.
type server struct {
	flag, name string
	base       *url.URL
	http       *http.Client
	metrics    *scraper.Client
	key        string
	// keyWanted is set for the router, and for an engine once it has asked.
	keyWanted bool
	model     string
	engines   []engine
}

func (s *server) String() string { return s.flag + " " + s.base.String() }

func (r *run) connect() (err error) {
	switch {
	case r.Timeout <= 0 || r.Settle <= 0:
		return errors.New("--timeout and --settle must be above zero")
	case r.PromptTokens != 0 && (r.PromptTokens < minPromptTokens || r.PromptTokens > maxPromptTokens):
		return fmt.Errorf("--prompt-tokens must be between %d and %d", minPromptTokens, maxPromptTokens)
	case len(r.Decode) == 0:
		return errors.New("give at least one --decode")
	}
	r.router, err = r.newServer("--endpoint", r.Endpoint, r.Key)
	if err != nil {
		return err
	}
	r.router.keyWanted = true
	r.decodes, err = r.newEngines("--decode", r.Decode)
	if err != nil {
		return err
	}
	r.prefills, err = r.newEngines("--prefill", r.Prefill)
	return err
}

func (r *run) newEngines(flag string, addresses []string) (servers []*server, err error) {
	for _, address := range addresses {
		s, err := r.newServer(flag, address, cmp.Or(r.EngineKey, r.Key))
		if err != nil {
			return nil, err
		}
		for _, twin := range slices.Concat(r.decodes, servers) {
			if twin.name == s.name {
				return nil, fmt.Errorf("%s and %s are the same engine: name each once", twin, s)
			}
		}
		servers = append(servers, s)
	}
	return servers, nil
}

func (r *run) newServer(flag, address, key string) (*server, error) {
	base, err := baseURL(address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	tlsConfig, err := config.NewTLSConfig(&r.TLS)
	if err != nil {
		return nil, err
	}
	metrics, err := scraper.NewClient(scraper.Endpoint{URL: base.JoinPath("metrics"), TLS: r.TLS})
	if err != nil {
		return nil, err
	}
	host := base.Hostname()
	if isLoopback(host) {
		host = cmp.Or(r.Node, host)
	}
	name := net.JoinHostPort(host, cmp.Or(base.Port(), map[string]string{"http": "80", "https": "443"}[base.Scheme])) + base.Path
	return &server{flag: flag, name: model.CleanLabel(name), base: base, metrics: metrics, key: key, http: &http.Client{
		// A new connection each time lets a layer-4 balancer choose anew.
		Transport:     &http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func isLoopback(host string) bool { return host == "localhost" || host == "127.0.0.1" || host == "::1" }

// baseURL never quotes the address, which could hold a password.
func baseURL(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	switch {
	case err != nil || strings.Trim(base.Hostname(), "0123456789") == "" || base.Scheme != "http" && base.Scheme != "https":
		return nil, errors.New("not a URL such as http://host:8000")
	case base.User != nil || base.RawQuery != "":
		return nil, errors.New("the URL must have no password or query: give a key with --api-key-file")
	}
	for _, suffix := range []string{"/", "/metrics", Chat.path(), Completions.path(), "/v1"} {
		base.Path = strings.TrimSuffix(base.Path, suffix)
	}
	base.RawPath, base.Fragment, base.ForceQuery = "", "", false
	return base, nil
}

// statusError is a reply other than 200.
type statusError struct {
	code       int
	text, body string
}

func (e *statusError) Error() string { return e.text }

// status returns the HTTP status behind err, or 0.
func status(err error) int {
	if refused, ok := errors.AsType[*statusError](err); ok {
		return refused.code
	}
	return 0
}

var errNotAPI = errors.New("the reply is not that of an OpenAI-style API")

// call sends body, if any, and decodes the reply. rank chooses a data-parallel engine.
func (s *server) call(ctx context.Context, path, rank string, body, reply any) error {
	err := s.callOnce(ctx, path, rank, body, reply)
	if status(err) == http.StatusUnauthorized && !s.keyWanted && s.key != "" {
		s.keyWanted = true
		err = s.callOnce(ctx, path, rank, body, reply)
	}
	if err != nil {
		return fmt.Errorf("%s: %s: %w", s, path, err)
	}
	return nil
}

func (s *server) callOnce(ctx context.Context, path, rank string, body, reply any) error {
	method, content := http.MethodGet, &bytes.Buffer{}
	if body != nil {
		method = http.MethodPost
		if err := json.NewEncoder(content).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, s.base.String()+path, content)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "kvscope-verify/"+version.Version)
	if s.keyWanted && s.key != "" {
		request.Header.Set("Authorization", "Bearer "+s.key)
	}
	if rank != "" {
		request.Header.Set("X-Data-Parallel-Rank", rank)
	}
	response, err := s.http.Do(request)
	if err != nil {
		return s.unreachable(errors.Unwrap(err))
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	switch {
	case response.StatusCode != http.StatusOK:
		return s.refusal(response.StatusCode, text)
	case err != nil:
		return fmt.Errorf("the reply broke off: %w", s.unreachable(err))
	case len(text) > maxReplyBytes:
		return fmt.Errorf("the reply is larger than %d MiB", maxReplyBytes>>20)
	case json.Unmarshal(text, reply) != nil:
		return fmt.Errorf("%w: %s", errNotAPI, s.quote(string(text)))
	}
	return nil
}

func (s *server) unreachable(err error) error {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case unverified:
		return fmt.Errorf("%s: give the CA with --tls.ca-file", s.quote(err.Error()))
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("no reply within --timeout")
	case errors.Is(err, io.EOF):
		return errors.New("the server hung up without a reply: if it speaks TLS, use https://")
	default:
		return errors.New(s.quote(err.Error()))
	}
}

func (s *server) refusal(code int, body []byte) error {
	var reply struct {
		Message string
		Error   struct{ Message string }
	}
	_ = json.Unmarshal(body, &reply) // any other form is quoted as it is
	advice := s.quote(cmp.Or(reply.Error.Message, reply.Message, string(body)))
	switch {
	case code/100 == 3:
		advice = "kvscope follows no redirect, so name the final address"
	case code != http.StatusUnauthorized && code != http.StatusForbidden:
	case s.key == "":
		advice = "give a key with --api-key-file or " + KeyVariable
	case s.flag == "--endpoint":
		advice = "the API key was refused"
	default:
		advice = "the API key was refused; if the engines have their own, give it with --engine-api-key-file"
	}
	return &statusError{code, strings.TrimSuffix(fmt.Sprintf("HTTP %d %s: %s", code, http.StatusText(code), advice), ": "), string(body)}
}

// quote makes a server's text printable. Error pages can echo the request's headers.
func (s *server) quote(text string) string {
	if s.key != "" {
		text = strings.ReplaceAll(text, s.key, "[key]")
	}
	return model.CleanText(strings.Join(strings.Fields(text), " "), maxQuoteBytes)
}
