package web

import (
	"net/http"
	"regexp"

	"github.com/klauspost/compress/gzip"
)

// acceptsGzip leaves out a client that gives it the weight zero.
var acceptsGzip = regexp.MustCompile(`(?i)(^|,)\s*gzip\s*($|,|;\s*q=[0.]*[1-9])`)

// packed compresses a handler's replies at the fastest level: promhttp's cannot be set, and is half the work of a scrape.
// It keeps its one compressor, so it takes one request at a time, as it does behind sharedReplies.
type packed struct {
	handler http.Handler
	packer  *gzip.Writer
}

type packingWriter struct {
	http.ResponseWriter
	packer *gzip.Writer
}

func (w packingWriter) Write(text []byte) (int, error) { return w.packer.Write(text) }

func (p *packed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Add("Vary", "Accept-Encoding")
	if !acceptsGzip.MatchString(r.Header.Get("Accept-Encoding")) {
		p.handler.ServeHTTP(w, r)
		return
	}
	if p.packer == nil {
		p.packer, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // only an unknown level fails
	}
	w.Header().Set("Content-Encoding", "gzip")
	p.packer.Reset(w)
	p.handler.ServeHTTP(packingWriter{w, p.packer}, r)
	_ = p.packer.Close() // it writes to memory
	p.packer.Reset(nil)
}
