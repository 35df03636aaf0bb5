package scraper

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/common/config"

	"github.com/kvscope/kvscope/internal/model"
)

const smallPage = "vllm:prompt_tokens_total 7\n"

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// raw replies with exactly these bytes, and hangs up.
func raw(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, text)
			conn.Close()
		}
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func newClient(t *testing.T, address string, endpoint Endpoint) *Client {
	t.Helper()
	var err error
	endpoint.URL, err = url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	client, err := NewClient(endpoint)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func checkScrape(t *testing.T, client *Client) {
	t.Helper()
	var text bytes.Buffer
	page, failure := client.Scrape(t.Context(), &text)
	if failure != nil || page[0].Counters[model.PromptTokens] != 7 || text.String() != smallPage {
		t.Errorf("got %v from %q, with failure %v", page, &text, failure)
	}
}

func TestBadReplies(t *testing.T) {
	const ok = http.StatusOK
	endless := func(chunk string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			block := bytes.Repeat([]byte(chunk), 1000)
			for err := error(nil); err == nil; {
				_, err = w.Write(block)
			}
		}
	}
	for _, tc := range []struct {
		name    string
		handler http.HandlerFunc
		reason  model.Reason
		detail  string
	}{
		{"huge", reply(ok, smallPage+strings.Repeat("#", maxPageBytes)+"\n"), model.ReasonTooLarge, "64 MiB"},
		{"endless lines", endless(strings.Repeat("#", 200) + "\n"), model.ReasonTooLarge, "64 MiB"},
		{"one endless line", endless("xxxxxxxx"), model.ReasonTooLarge, "64 MiB"},
		{"huge header", raw("HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 2*maxHeaderBytes)), model.ReasonUnreachable, "headers exceeded"},
		{"shorter than its length", raw("HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n" + smallPage), model.ReasonTruncated, "broke off"},
		{"no last chunk", raw(fmt.Sprintf("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n", len(smallPage), smallPage)),
			model.ReasonTruncated, "broke off"},
		{"no reply", raw(""), model.ReasonUnreachable, "if it speaks TLS, use https://"},
		{"not HTTP", raw("SSH-2.0-OpenSSH\r\n"), model.ReasonUnreachable, "malformed HTTP"},
		{"empty", reply(ok, ""), model.ReasonNotVLLM, "not its metrics page"},
		{"HTML", reply(ok, "<!doctype html>\n<h1>Welcome</h1>"), model.ReasonNotVLLM, "not its metrics page"},
		{"JSON", reply(ok, `{"vllm:prompt_tokens_total": 7}`), model.ReasonNotVLLM, "not its metrics page"},
		{"binary", reply(ok, "\x1f\x8b\x08\x00\xff\n\x00\x01"), model.ReasonNotVLLM, "not its metrics page"},
		{"node_exporter", reply(ok, "node_load1 0.3\nprocess_start_time_seconds 1.7e9\n"), model.ReasonNotVLLM, "not its metrics page"},
		{"no stats", reply(ok, "python_info{major=\"3\"} 1\nhttp_requests_total 4\n"), model.ReasonNotVLLM, "--disable-log-stats"},
		{"401", reply(http.StatusUnauthorized, smallPage), model.ReasonDenied, "token-file=FILE"},
		{"403", reply(http.StatusForbidden, smallPage), model.ReasonDenied, "HTTP 403 Forbidden"},
		{"500", reply(http.StatusInternalServerError, smallPage), model.ReasonHTTPStatus, "HTTP 500 Internal Server Error"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			_, failure := newClient(t, serve(t, tc.handler)+"/metrics?key=secret", Endpoint{}).Scrape(t.Context(), nil)
			checkFailure(t, failure, tc.reason, tc.detail)
			if strings.Contains(fmt.Sprint(failure), "secret") {
				t.Errorf("the failure shows the URL's query: %v", failure)
			}
		})
	}
}

func TestSlowReplies(t *testing.T) {
	for name, sent := range map[string]string{"before the header": "", "within the body": smallPage} {
		t.Run(name, func(t *testing.T) {
			address := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if sent != "" {
					fmt.Fprint(w, sent)
					w.(http.Flusher).Flush()
				}
				<-r.Context().Done()
			})
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			_, failure := newClient(t, address, Endpoint{}).Scrape(ctx, nil)
			checkFailure(t, failure, model.ReasonTimeout, "scrape timeout")
		})
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	target := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect's target got a request") })
	for _, status := range []int{http.StatusMovedPermanently, http.StatusFound, http.StatusTemporaryRedirect} {
		client := newClient(t, serve(t, http.RedirectHandler(target, status).ServeHTTP), Endpoint{})
		_, failure := client.Scrape(t.Context(), nil)
		checkFailure(t, failure, model.ReasonRedirect, "name the final address")
		client.Version(t.Context())
	}
}

func TestDialOverUnixSocket(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", "engine.sock")
	}
	client := newClient(t, "http://localhost/metrics", Endpoint{Dial: dial})
	_, failure := client.Scrape(t.Context(), nil)
	checkFailure(t, failure, model.ReasonUnreachable, "engine.sock")

	listener, err := net.Listen("unix", "engine.sock")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go http.Serve(listener, reply(http.StatusOK, smallPage)) //nolint:errcheck // it ends with the listener
	checkScrape(t, client)
}

func TestTokenIsReadForEachRequest(t *testing.T) {
	sent := make(chan string, 1)
	file := writeFile(t, filepath.Join(t.TempDir(), "token"), "at-start")
	client := newClient(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		sent <- r.Header.Get("Authorization")
		fmt.Fprint(w, smallPage)
	}), Endpoint{TokenFile: file})

	for content, want := range map[string]string{"one\n": "one", "\ufefftwo\r\n": "two", "Bearer three\n": "three"} {
		writeFile(t, file, content)
		checkScrape(t, client)
		if got := <-sent; got != "Bearer "+want {
			t.Errorf("with %q in the file, sent %q", content, got)
		}
	}
	for content, detail := range map[string]string{
		"":                   "the token and nothing else",
		"one\ntwo\n":         "the token and nothing else",
		"\xff\xfeo\x00k\x00": "plain ASCII",

		strings.Repeat("x", maxTokenBytes+1): "larger than 16 KiB",
	} {
		writeFile(t, file, content)
		_, failure := client.Scrape(t.Context(), nil)
		checkFailure(t, failure, model.ReasonDenied, detail)
	}
}

func TestTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(reply(http.StatusOK, smallPage))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})

	checkScrape(t, newClient(t, server.URL, Endpoint{TLS: config.TLSConfig{CAFile: writeFile(t, filepath.Join(t.TempDir(), "ca.pem"), string(ca))}}))

	_, failure := newClient(t, server.URL, Endpoint{}).Scrape(t.Context(), nil)
	checkFailure(t, failure, model.ReasonTLS, "ca-file=FILE")

	plain := strings.Replace(serve(t, reply(http.StatusOK, smallPage)), "http:", "https:", 1)
	_, failure = newClient(t, plain, Endpoint{}).Scrape(t.Context(), nil)
	checkFailure(t, failure, model.ReasonTLS, "use http://")
}

func TestNewClientNamesAnUnusableFile(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for _, endpoint := range []Endpoint{{TokenFile: missing}, {TLS: config.TLSConfig{CAFile: missing}}} {
		if _, err := NewClient(endpoint); err == nil || !strings.Contains(err.Error(), missing) {
			t.Errorf("NewClient(%+v) = %v", endpoint, err)
		}
	}
}

func TestVersion(t *testing.T) {
	for body, want := range map[string]string{
		`{"version":"0.16.1rc1.dev59+g876312f0b"}`: "0.16.1rc1.dev59+g876312f0b",
		`{"version":"a\nb"}`:                       "a\ufffdb",
		`<html>`:                                   "",
		`{"version":"` + strings.Repeat("1", maxVersionBytes) + `"}`: "",
	} {
		mux := http.NewServeMux()
		mux.Handle("/llm/version", reply(http.StatusOK, body))
		if got := newClient(t, serve(t, mux.ServeHTTP)+"/llm/metrics", Endpoint{}).Version(t.Context()); got != want {
			t.Errorf("version from %.40s = %q, want %q", body, got, want)
		}
	}
}

// uvicorn closes a connection that has been idle for as long as kvscope's interval.
func TestAKeptConnectionThatClosesUnderAScrapeCostsNoReading(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprintln(w, "vllm:num_requests_running 1")
	}))
	defer server.Close()
	page, _ := url.Parse(server.URL)
	client, _ := NewClient(Endpoint{URL: page})
	for range 2 {
		if _, failure := client.Scrape(t.Context(), nil); failure != nil {
			t.Fatal(failure)
		}
	}
	if got := requests.Load(); got != 3 {
		t.Errorf("the server had %d requests, want 3", got)
	}
}
