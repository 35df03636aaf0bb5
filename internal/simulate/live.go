package simulate

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// Live runs a Pair by the wall clock and serves its engines over HTTP. It is
// safe for concurrent use.
type Live struct {
	mu   sync.Mutex
	pair *Pair
}

// NewLive starts a Pair now.
func NewLive(seed uint64, deployment Deployment, workload Workload) *Live {
	return &Live{pair: NewPair(seed, time.Now(), deployment, workload)}
}

// Do brings the pair up to the present, and lets use read or change it.
func (l *Live) Do(use func(*Pair)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pair.Advance(time.Since(l.pair.Now()))
	use(l.pair)
}

// Prefill serves the prefill engine's /metrics and /version.
func (l *Live) Prefill() http.Handler { return l.handler(func(p *Pair) *Engine { return p.Prefill }) }

// Decode serves the decode engine's /metrics and /version.
func (l *Live) Decode() http.Handler { return l.handler(func(p *Pair) *Engine { return p.Decode }) }

func (l *Live) handler(engine func(*Pair) *Engine) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		var page []byte
		l.Do(func(p *Pair) { page = engine(p).Page() })
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		_, _ = w.Write(page)
	})
	mux.HandleFunc("GET /version", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"version":"simulated"}`)
	})
	return mux
}
