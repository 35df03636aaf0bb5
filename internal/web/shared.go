package web

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	// keptBytes bounds the replies of one route that clients are still reading. /metrics of 8 engines is a fiftieth of it.
	keptBytes = 16 << 20
	// readingTime is what a reply's readers get before they must make way for a new reply. Prometheus waits 10 s by default.
	readingTime = 3 * time.Second
)

// sharedReplies keeps a route's memory from growing with its clients. It makes one reply at a time, in memory.
// All who asked alike before a reply was begun get that one, so nobody gets data older than their request.
// A client that stops reading holds only bytes, and is cut off when these are too many.
type sharedReplies struct {
	handler http.Handler
	// trusts is nil for a route that gives every client the same.
	trusts func(*http.Request) bool

	// making is held while a reply is made.
	making sync.Mutex

	mu sync.Mutex
	// pending have been asked for and not begun. kept have been made and are being read, oldest first.
	pending map[question]*reply
	kept    []*reply
}

// question is all that a reply depends on.
type question struct {
	uri, accept, encoding string
	trusted               bool
}

type reply struct {
	once sync.Once
	// content is nil until it is made, and stays so if the handler panics.
	content *content
	made    time.Time
	// readers are guarded by sharedReplies.mu. sent is closed when the last of them is done.
	readers map[*http.ResponseController]bool
	sent    chan struct{}
}

// content is an http.ResponseWriter into memory.
type content struct {
	bytes.Buffer
	code   int
	header http.Header
}

func (c *content) Header() http.Header  { return c.header }
func (c *content) WriteHeader(code int) { c.code = code }

func shared(handler http.Handler, trusts func(*http.Request) bool) http.Handler {
	return &sharedReplies{handler: handler, trusts: trusts, pending: map[question]*reply{}}
}

func (s *sharedReplies) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	q := question{request.URL.RequestURI(), request.Header.Get("Accept"), request.Header.Get("Accept-Encoding"), s.trusts != nil && s.trusts(request)}
	reader := http.NewResponseController(w)
	r := s.join(q, reader)
	defer s.leave(r, reader)
	r.once.Do(func() { s.make(r, q, request) })
	if r.content == nil {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), r.content.header.Clone())
	w.Header().Set("Content-Length", strconv.Itoa(r.content.Len()))
	w.WriteHeader(r.content.code)
	_, _ = w.Write(r.content.Bytes()) // it fails only when the client has gone, or is cut off
}

func (s *sharedReplies) join(q question, reader *http.ResponseController) *reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending[q] == nil {
		s.pending[q] = &reply{readers: map[*http.ResponseController]bool{}, sent: make(chan struct{})}
	}
	s.pending[q].readers[reader] = true
	return s.pending[q]
}

func (s *sharedReplies) leave(r *reply, reader *http.ResponseController) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(r.readers, reader)
	if len(r.readers) == 0 {
		s.forget(r)
		close(r.sent)
	}
}

func (s *sharedReplies) forget(r *reply) {
	s.kept = slices.DeleteFunc(s.kept, func(kept *reply) bool { return kept == r })
}

func (s *sharedReplies) make(r *reply, q question, request *http.Request) {
	s.making.Lock()
	defer s.making.Unlock()
	for oldest := s.surplus(); oldest != nil; oldest = s.surplus() {
		select {
		case <-oldest.sent:
		case <-time.After(time.Until(oldest.made.Add(readingTime))):
			s.cutOff(oldest)
		}
	}
	s.mu.Lock()
	delete(s.pending, q)
	s.mu.Unlock()

	made := &content{code: http.StatusOK, header: http.Header{}}
	s.handler.ServeHTTP(made, request.WithContext(context.WithoutCancel(request.Context()))) // others wait for it too

	s.mu.Lock()
	defer s.mu.Unlock()
	r.content, r.made, s.kept = made, time.Now(), append(s.kept, r)
}

// surplus returns the oldest reply if too many bytes are kept, and otherwise nil.
func (s *sharedReplies) surplus() *reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := 0
	for _, r := range s.kept {
		size += r.content.Cap()
	}
	if size <= keptBytes {
		return nil
	}
	return s.kept[0]
}

func (s *sharedReplies) cutOff(r *reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for reader := range r.readers {
		_ = reader.SetWriteDeadline(r.made) // it fails only on a connection that is closed
	}
	s.forget(r)
}
