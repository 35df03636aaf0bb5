package web

import (
	"compress/gzip"
	"net/http"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/proc/bufferpool"
)

// compressor is nil inside until its first use.
type compressor struct{ *gzip.Writer }

var compressors bufferpool.Slot[compressor]

// compressed uses gzip's fastest level, which promhttp does not offer.
func compressed(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Add("Vary", "Accept-Encoding")
		if !slices.Contains(strings.Split(strings.ReplaceAll(r.Header.Get("Accept-Encoding"), " ", ""), ","), "gzip") {
			next.ServeHTTP(w, r)
			return
		}
		c := compressors.Take()
		if c.Writer == nil {
			c.Writer, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // only a bad level fails
		}
		c.Reset(w)
		next.ServeHTTP(&gzipReply{ResponseWriter: w, body: c.Writer}, r)
		if w.Header().Get("Content-Encoding") != "" {
			_ = c.Close() // it fails only when the client has gone
		}
		compressors.Keep(c)
	}
}

// gzipReply leaves an error's text as it is.
type gzipReply struct {
	http.ResponseWriter
	body   *gzip.Writer
	failed bool
}

func (g *gzipReply) WriteHeader(status int) {
	if g.failed = status != http.StatusOK; !g.failed {
		g.Header().Set("Content-Encoding", "gzip")
	}
	g.ResponseWriter.WriteHeader(status)
}

func (g *gzipReply) Write(text []byte) (int, error) {
	if g.failed {
		return g.ResponseWriter.Write(text)
	}
	g.Header().Set("Content-Encoding", "gzip")
	return g.body.Write(text)
}
