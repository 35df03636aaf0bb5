package web

import (
	"bufio"
	"net/http"
	"regexp"

	"github.com/klauspost/compress/gzip"
)

// acceptsGzip leaves out a client that gives it the weight zero.
var acceptsGzip = regexp.MustCompile(`(?i)(^|,)\s*gzip\s*($|,|;\s*q=[0.]*[1-9])`)

// packed compresses a handler's replies at the fastest level: promhttp's cannot be set, and is half the work of a scrape.
// It keeps no compressor between replies, which would be an eighth of kvscope's heap.
type packed struct{ handler http.Handler }

// blockBytes is as much as a compressor without state takes at once.
const blockBytes = 32<<10 - 1

type packingWriter struct {
	http.ResponseWriter
	packer *bufio.Writer
}

func (w packingWriter) Write(text []byte) (int, error) { return w.packer.Write(text) }

func (p packed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Add("Vary", "Accept-Encoding")
	if !acceptsGzip.MatchString(r.Header.Get("Accept-Encoding")) {
		p.handler.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	packer, _ := gzip.NewWriterLevel(w, gzip.StatelessCompression) // only an unknown level fails
	blocks := bufio.NewWriterSize(packer, blockBytes)
	p.handler.ServeHTTP(packingWriter{w, blocks}, r)
	_, _ = blocks.Flush(), packer.Close() // they write to memory
}
