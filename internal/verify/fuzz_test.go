package verify

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode"
)

type fixedReply struct {
	code int
	body string
}

func (f fixedReply) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: f.code, Body: io.NopCloser(strings.NewReader(f.body))}, nil
}

// FuzzReply wants an answer with a count of tokens, or a short, printable error without the key.
func FuzzReply(f *testing.F) {
	const key = "sk-SECRET"
	f.Add(uint8(0), `{"choices":[{"message":{"content":"a"}}],"usage":{"prompt_tokens":9},"kv_transfer_params":{"tp_size":2}}`)
	f.Add(uint8(200), `{"error":{"message":"bad header: Bearer `+key+`"}}`)
	f.Add(uint8(0), "<html>\x1b[2J"+key)
	f.Fuzz(func(t *testing.T, status uint8, body string) {
		r := &run{}
		s, err := r.newServer("--decode", "127.0.0.1:1", key)
		if err != nil {
			t.Fatal(err)
		}
		s.http.Transport = fixedReply{http.StatusOK + int(status), body}
		got, err := r.generate(t.Context(), engine{server: s}, request{api: Chat})
		if err == nil {
			if status != 0 || got.promptTokens < 1 {
				t.Errorf("took %+v", got)
			}
		} else if text := err.Error(); len(text) > 600 || strings.Contains(text, key) || strings.ContainsFunc(text, unicode.IsControl) {
			t.Errorf("the error is %q", text)
		}
	})
}

func TestLongReplyNamesTheLimit(t *testing.T) {
	s, err := new(run).newServer("--decode", "127.0.0.1:1", "")
	if err == nil {
		s.http.Transport = fixedReply{http.StatusOK, strings.Repeat(" ", maxReplyBytes) + "{}"}
		err = s.call(t.Context(), "/v1/models", "", nil, new(any))
	}
	if err == nil || !strings.Contains(err.Error(), "larger than 4 MiB") {
		t.Errorf("got %v", err)
	}
}

// FuzzBaseURL wants an address that is printed to have no password or query.
func FuzzBaseURL(f *testing.F) {
	f.Add("HTTPS://[::1]:8000/qwen/v1/chat/completions/#top")
	f.Add("me:pw@host?key=1")
	f.Add("host:8000/?")
	f.Fuzz(func(t *testing.T, address string) {
		if base, err := baseURL(address); err == nil && (base.User != nil || base.Hostname() == "" || strings.ContainsAny(base.String(), "?#")) {
			t.Errorf("%q became %s", address, base)
		}
	})
}
