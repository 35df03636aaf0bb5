// Package document sends kvscope's pages. Each is one document with its style and
// script inside, so that it needs no other route and works under any path prefix.
package document

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"strings"
	"sync"
)

var (
	//go:embed common.css
	commonStyle string
	//go:embed common.js
	commonScript string
)

// Document is a page's template.
type Document struct {
	// template is parsed at the first request: most kvscopes are never looked at.
	template func() *template.Template
	policy   string
}

// New takes markup that calls style and script where those belong. They come after what all pages share.
func New(markup, style, script string, funcs template.FuncMap) *Document {
	style, script = commonStyle+style, commonScript+script
	inline := template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) },
		"script": func() template.JS { return template.JS(script) },
	}
	return &Document{
		template: sync.OnceValue(func() *template.Template {
			return template.Must(template.New("page").Funcs(inline).Funcs(funcs).Parse(markup))
		}),
		policy: "default-src 'none'; style-src " + digest(style) + "; script-src " + digest(script) +
			"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
	}
}

// digest lets the content security policy allow just this inline style or script.
func digest(inline string) string {
	sum := sha256.Sum256([]byte(inline))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Write sends the page. After an error, nothing has been sent.
func (d *Document) Write(w http.ResponseWriter, r *http.Request, view any) error {
	var body bytes.Buffer
	if err := d.template().Execute(&body, view); err != nil {
		return err
	}
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", d.policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	// Writes fail only when the client has gone.
	if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		_, _ = body.WriteTo(w)
		return nil
	}
	header.Set("Content-Encoding", "gzip")
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
	_, _ = body.WriteTo(packed)
	_ = packed.Close()
	return nil
}
