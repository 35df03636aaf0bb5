package verify_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/verify"
	vt "github.com/kvscope/kvscope/internal/verify/verifytest"
)

const secret = "s3cret-key"

func serve(t *testing.T, handler http.HandlerFunc) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.URL
}

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBadInputIsAClearError(t *testing.T) {
	t.Parallel()
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	redirect := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
	})
	echo := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "<html>\x1b[2J", r.Header.Get("Authorization"))
	})
	otherJSON := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"ok":true}`) })
	otherModel := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"data":[{"id":"other"}]}`) })
	hangsUp := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })

	for name, c := range map[string]struct {
		vt.Config
		change func(*verify.Options)
		want   string
	}{
		"no host":          {change: func(o *verify.Options) { o.Endpoint = "8000" }, want: "--endpoint: not a URL"},
		"password":         {change: func(o *verify.Options) { o.Endpoint = strings.Replace(echo, "//", "//u:"+secret+"@", 1) }, want: "no password"},
		"wrong path":       {change: func(o *verify.Options) { o.Endpoint += "/nothing" }, want: "HTTP 404"},
		"hangs up":         {change: func(o *verify.Options) { o.Endpoint = hangsUp }, want: "hung up"},
		"web page":         {change: func(o *verify.Options) { o.Endpoint = echo }, want: "not that of an OpenAI-style API"},
		"other JSON":       {change: func(o *verify.Options) { o.Endpoint = otherJSON }, want: "lacks choices"},
		"other model":      {change: func(o *verify.Options) { o.Endpoint = otherModel }, want: "--model"},
		"unknown model":    {change: func(o *verify.Options) { o.Model = "other" }, want: "HTTP 404"},
		"decode not vLLM":  {change: func(o *verify.Options) { o.Decode = []string{echo} }, want: "none of vLLM's series"},
		"redirect":         {change: func(o *verify.Options) { o.Endpoint = redirect }, want: "follows no redirect"},
		"decode redirects": {change: func(o *verify.Options) { o.Decode = []string{redirect} }, want: "follows no redirect"},
		"named twice":      {change: func(o *verify.Options) { o.Prefill = []string{o.Decode[0] + "/v1/"} }, want: "the same engine"},
		"no timeout":       {change: func(o *verify.Options) { o.Timeout = 0 }, want: "above zero"},
		"tiny prompt":      {change: func(o *verify.Options) { o.PromptTokens = 3 }, want: "--prompt-tokens"},
		"long prompt":      {change: func(o *verify.Options) { o.PromptTokens = 9000 }, want: "the model takes 8192 tokens"},
		"no key":           {vt.Config{RouterKey: "k"}, func(o *verify.Options) { o.Key = "" }, "401 Unauthorized: give a key"},
		"no chat":          {vt.Config{NoChat: true}, func(o *verify.Options) { o.API = verify.Chat }, "no chat template"},
		"wrong key":        {Config: vt.Config{RouterKey: "k"}, want: "the API key was refused"},
		"wrong engine key": {Config: vt.Config{EngineKey: "k"}, want: "--engine-api-key-file"},
		"short model":      {Config: vt.Config{MaxLen: 256}, want: "the model takes 256 tokens"},
		"unknown CA":       {Config: vt.Config{TLS: true}, want: "--tls.ca-file"},
	} {
		t.Run(name, func(t *testing.T) {
			o := options(vt.Start(t, c.Config))
			o.Key = secret
			if c.change != nil {
				c.change(&o)
			}
			_, err := verify.Run(t.Context(), o)
			if text := fmt.Sprint(err); !strings.Contains(text, c.want) || strings.Contains(text, secret) || strings.Contains(text, "\x1b") {
				t.Errorf("got %q, want %q", text, c.want)
			}
		})
	}
}

func TestKeyGoesOnlyWhereItIsNeeded(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ engineWants, engineKey string }{{"", ""}, {secret, ""}, {"own", "own"}} {
		d := vt.Start(t, vt.Config{RouterKey: secret, EngineKey: c.engineWants})
		o := options(d)
		o.Key, o.EngineKey = secret, c.engineKey
		expect(t, o, passed)
		if d.Saw("engine", secret) != (c.engineWants == secret) || d.Saw("router", "own") || d.Saw("metrics", secret) || d.Saw("metrics", "own") {
			t.Errorf("%+v: a key went astray", c)
		}
	}
}

func TestADeploymentBehindTLSPassesWithItsCA(t *testing.T) {
	t.Parallel()
	d := vt.Start(t, vt.Config{TLS: true})
	o := options(d)
	o.Prefill = nil
	o.TLS.CAFile = writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: d.Router.Certificate().Raw})))
	expect(t, o, passed)
}

func TestKeysAreReadAndNeverQuoted(t *testing.T) {
	t.Parallel()
	if key, err := verify.ReadKey(writeFile(t, "Bearer "+secret+"\r\n"), "other"); key != secret || err != nil {
		t.Errorf("got %q, %v", key, err)
	}
	for _, file := range []string{writeFile(t, "\n"), writeFile(t, secret+"\nmore"), filepath.Join(t.TempDir(), secret), t.TempDir()} {
		if _, err := verify.ReadKey(file, "other"); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: got %v", file, err)
		}
	}
}
