package web

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestOnlyAGoodReplyToAWillingClientIsCompressed(t *testing.T) {
	for _, c := range []struct {
		accepts string
		status  int
		packed  bool
	}{{"gzip", 200, true}, {"zstd, gzip", 200, true}, {"", 200, false}, {"gzip;q=0", 200, false}, {"gzip", 503, false}, {"gzip", 200, true}} {
		request, reply := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.Header.Set("Accept-Encoding", c.accepts)
		compressed(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, "up 1\n")
		}))(reply, request)

		var body io.Reader = reply.Body
		if packed := reply.Result().Header.Get("Content-Encoding") == "gzip"; packed != c.packed {
			t.Fatalf("%+v: compressed is %v", c, packed)
		} else if packed {
			var err error
			if body, err = gzip.NewReader(body); err != nil {
				t.Fatal(err)
			}
		}
		if text, err := io.ReadAll(body); string(text) != "up 1\n" || err != nil {
			t.Errorf("%+v: got %q, %v", c, text, err)
		}
	}
}
