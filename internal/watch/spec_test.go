package watch

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/common/config"

	"github.com/kvscope/kvscope/internal/model"
)

func TestParseSpecAddress(t *testing.T) {
	for _, test := range []struct{ text, url, name string }{
		{"localhost:8000", "http://localhost:8000/metrics", "node:8000"},
		{" http://127.0.0.1:8000/ ", "http://127.0.0.1:8000/metrics", "node:8000"},
		{"http://0.0.0.0:8000/v1", "http://0.0.0.0:8000/metrics", "node:8000"},
		{"localhost:8000/v1/chat/completions", "http://localhost:8000/metrics", "node:8000"},
		{"localhost:8000/health, Name = d", "http://localhost:8000/metrics", "d"},
		{"[::1]:8000/metrics/", "http://[::1]:8000/metrics", "node:8000"},
		{"NODE:8000,", "http://NODE:8000/metrics", "node:8000"},
		{"203.0.113.1", "http://203.0.113.1/metrics", "203.0.113.1:80"},
		{"HTTPS://llm.example/qwen/v1/", "https://llm.example/qwen/metrics", "llm.example:443"},
		{"https://me:secret@llm.example/metrics?key=secret", "https://me:secret@llm.example/metrics?key=secret", "llm.example:443"},
	} {
		spec, err := ParseSpec(test.text, "node")
		if err != nil {
			t.Errorf("%s: %v", test.text, err)
			continue
		}
		equal(t, test.text, []string{spec.URL.String(), spec.Name}, []string{test.url, test.name})
		if strings.Contains(spec.Address(), "secret") {
			t.Errorf("the address %s shows a secret", spec.Address())
		}
	}
}

func TestParseSpecOptions(t *testing.T) {
	got, err := ParseSpec("llm.example, name=llm/decode-0, role=Decode,pool = qwen,log=out.log,pid=42,token_file=token,"+
		"ca-file=ca.crt,cert-file=me.crt,key-file=me.key,server-name=llm,insecure-skip-verify", "node")
	must(t, err)
	want := Spec{
		Name: "llm/decode-0", Role: model.RoleDecode, Pool: "qwen", Log: "out.log", PID: 42, URL: got.URL, TokenFile: "token",
		TLS: config.TLSConfig{CAFile: "ca.crt", CertFile: "me.crt", KeyFile: "me.key", ServerName: "llm", InsecureSkipVerify: true},
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Spec{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestParseSpecErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "a host and a valid port",
		"8000":                             "a host and a valid port",
		":8000":                            "a host and a valid port",
		"host:0":                           "a host and a valid port",
		"host:80000":                       "a host and a valid port",
		"%ff:8000":                         "a host and a valid port",
		"name=decode,host:8000":            "a host and a valid port",
		"host:8000 role=decode":            "not a URL",
		"tcp://host:5600":                  "http:// or https://",
		"host:8000,http://other:8000":      "its own --engine",
		"host:8000,role=both":              "unknown role",
		"host:8000,pool=a,pool=b":          "pool= is given twice",
		"host:8000,name=":                  "name= needs a value",
		"host:8000,name=a\x1b[2J":          "printable",
		"host:8000,pid=-1":                 "process id",
		"host:8000,insecure-skip-verify=2": "true or false",
		"me:secret@host,token=secret":      `unknown option "token"`,
		"http:/host:8000":                  "a host and a valid port",
		"host:8000,role:decode":            "key=value",
		"secret:12,34@host:8000":           "within a password",
		"me:12/secret@host:8000":           "within a password",
		"host:8000?key=a,secret":           "write a comma as %2C",
		"me:secret,too@host:8000":          "not a URL",
	} {
		if _, err := ParseSpec(text, "node"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want an error with %q and no secret", text, err, want)
		}
	}
}
