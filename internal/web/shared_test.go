package web

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// pipes is a listener whose connections buffer nothing, and keep to the clock of a synctest bubble.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	conn, open := <-p
	if !open {
		return nil, net.ErrClosed
	}
	return conn, nil
}
func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }

func servePipes(t *testing.T, handler http.Handler) pipes {
	listener, server := make(pipes), newServer(handler)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return listener
}

// send opens a connection, writes to it, and reads nothing.
func (p pipes) send(t *testing.T, text string) net.Conn {
	client, server := net.Pipe()
	t.Cleanup(func() { client.Close() })
	p <- server
	fmt.Fprint(client, text)
	return client
}

const getMetrics = "GET /metrics HTTP/1.1\r\nHost: node\r\n\r\n"

func bodyOf(conn net.Conn) ([]byte, error) {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("got %s", response.Status)
	}
	return io.ReadAll(response.Body)
}

func TestClientsThatStopReadingDoNotDelayAScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := servePipes(t, fake{}.handler(Access{}))
		for range 100 {
			server.send(t, getMetrics)
		}
		began := time.Now()
		body, err := bodyOf(server.send(t, getMetrics))
		if err != nil || !bytes.Contains(body, []byte("kvscope_build_info")) || time.Since(began) > 0 {
			t.Errorf("after %s: %v, %.100q", time.Since(began), err, body)
		}
	})
}

func TestEveryStalledConnectionIsClosed(t *testing.T) {
	for name, sent := range map[string]string{
		"silent":          "",
		"half a header":   "GET /metrics HTTP/1.1\r\n",
		"half a body":     "POST /-/reload HTTP/1.1\r\nHost: node\r\nContent-Length: 9\r\n\r\nhalf",
		"does not read":   getMetrics,
		"nor a small one": "GET /-/healthy HTTP/1.1\r\nHost: node\r\n\r\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			conn := servePipes(t, fake{}.handler(Access{})).send(t, sent)
			time.Sleep(writeTimeout + time.Second)
			_ = conn.SetReadDeadline(time.Now().Add(time.Second)) // it fails if the server has closed the pipe
			if text, err := io.ReadAll(conn); err != nil || len(text) > 0 {
				t.Errorf("%s: the connection is still served: %v, %.50q", name, err, text)
			}
		})
	}
}

func TestWaitingClientsShareOneReplyThatIsNewerThanTheirRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var made atomic.Int64
		gate := make(chan struct{})
		replies := shared(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			<-gate
			fmt.Fprint(w, made.Add(1))
		}), nil).(*sharedReplies)
		server := servePipes(t, replies)
		first := server.send(t, getMetrics)
		synctest.Wait()
		// These wait on a mutex, which a bubble does not count as blocked, so they join by hand.
		var later []*reply
		for range 60 {
			later = append(later, replies.join(question{uri: "/metrics"}, new(http.ResponseController)))
		}
		close(gate)
		for i, conn := range []net.Conn{first, server.send(t, getMetrics)} {
			if body, err := bodyOf(conn); string(body) != fmt.Sprint(i+1) {
				t.Errorf("request %d got the reply %q, %v", i+1, body, err)
			}
		}
		for _, r := range later {
			if r.content.String() != "2" {
				t.Fatalf("one that waited got the reply %q", r.content)
			}
		}
	})
}

func TestUnreadRepliesAreBoundedAndMakeWayInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large := make([]byte, keptBytes/4)
		server := servePipes(t, shared(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(large) }), nil))
		var stalled []net.Conn
		for range 5 {
			stalled = append(stalled, server.send(t, getMetrics))
			synctest.Wait()
		}
		began := time.Now()
		if body, err := bodyOf(server.send(t, getMetrics)); len(body) != len(large) || time.Since(began) > readingTime {
			t.Errorf("a scrape got %d bytes after %s: %v", len(body), time.Since(began), err)
		}
		for i, conn := range stalled {
			if _, err := bodyOf(conn); (err != nil) != (i == 0) {
				t.Errorf("only the oldest should be cut off, and client %d got: %v", i, err)
			}
		}
	})
}

func TestClientsAtOnceEachGetWhatTheyAskedFor(t *testing.T) {
	metrics := fake{}.handler(Access{})
	secret := shared(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, Access{}.trusts(r)) }), Access{}.trusts)
	const protobuf = "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"
	var clients sync.WaitGroup
	for i := range 64 {
		clients.Go(func() {
			binary, packed, local := i&1 != 0, i&2 != 0, i&4 != 0
			request, kind := httptest.NewRequest(http.MethodGet, "/metrics", nil), "text/plain"
			if binary {
				kind = protobuf
				request.Header.Set("Accept", kind)
			}
			if packed {
				request.Header.Set("Accept-Encoding", "gzip")
			}
			if local {
				request.RemoteAddr = "127.0.0.1:1"
			}
			reply := httptest.NewRecorder()
			metrics.ServeHTTP(reply, request)
			_, err := gzip.NewReader(reply.Body)
			if !strings.HasPrefix(reply.Header().Get("Content-Type"), kind) || (err == nil) != packed {
				t.Errorf("asked with %v, and got %v", request.Header, reply.Header())
			}
			reply = httptest.NewRecorder()
			secret.ServeHTTP(reply, request)
			if reply.Body.String() != fmt.Sprint(local) {
				t.Errorf("%s got the reply of another kind of client", request.RemoteAddr)
			}
		})
	}
	clients.Wait()
}

func TestStoppingLetsARequestFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener := make(pipes)
		server := newServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(shutdownTimeout / 2) }))
		go func() { _ = server.Serve(listener) }()
		conn := listener.send(t, getMetrics)
		synctest.Wait()
		var stopping sync.WaitGroup
		stopping.Go(func() { stop(server, slog.New(slog.DiscardHandler)) })
		if _, err := bodyOf(conn); err != nil {
			t.Error(err)
		}
		stopping.Wait()
	})
}
