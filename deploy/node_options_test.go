package deploy

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/internal/testenv"
	"github.com/kvscope/kvscope/internal/verify/verifytest"
)

// These are parts of TestNode that go with any level.

func testAuthentication(t *testing.T) {
	namespace(t, "kvscope", "restricted")
	folder := t.TempDir()
	writeCertificate(t, folder)
	run(t, "kubectl", "create", "secret", "generic", "--namespace=kvscope", "tls", "--from-file="+folder)
	var values struct {
		Web struct {
			Users map[string]string `yaml:"basicAuthUsers"`
		}
	}
	must(t, yaml.Unmarshal([]byte(read(t, "testdata/all-values.yaml")), &values))
	r := install(t, level("1"), "--set=web.tls.secretName=tls,web.basicAuthUsers.prometheus="+values.Web.Users["prometheus"])

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(read(t, folder+"/ca.crt")))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "example.com"}}}
	for start, status := range map[string]string{"https://prometheus:test@": "200", "https://": "401", "http://prometheus:test@": "400"} {
		if got := get(client, start+r.address+"/metrics"); !strings.HasPrefix(got, status) {
			t.Errorf("%s gives %.80s, want %s", start, got, status)
		}
	}
}

func testVerify(t *testing.T) {
	namespace(t, "kvscope", "restricted")
	run(t, "kubectl", "create", "secret", "generic", "--namespace=kvscope", "vllm", "--from-literal=token=key")
	expose := func(address string) string {
		target, err := url.Parse(address)
		must(t, err)
		return serveToPods(t, httputil.NewSingleHostReverseProxy(target))
	}
	install(t, level("1"))
	for config, verdict := range map[*verifytest.Config]string{
		{RouterKey: "key"}: "PASSED", {RouterKey: "key", Fault: verifytest.RouterDrops}: "FAILED",
	} {
		d := verifytest.Start(t, *config)
		run(t, "helm", "upgrade", "--namespace=kvscope", "kvscope", chart, "--reuse-values", "--set=verify.apiKeySecret.name=vllm,verify.apiKeySecret.key=token",
			"--set=verify.endpoint="+expose(d.Router.URL), "--set=verify.decode={"+expose(d.Decode[0])+"}", "--set=verify.prefill={"+expose(d.Prefill[0])+"}")
		output, err := try(t, "", "helm", "test", "--namespace=kvscope", "kvscope", "--logs")
		if !strings.Contains(output, verdict) || (err == nil) != (verdict == "PASSED") {
			t.Errorf("want %s: %v\n%s", verdict, err, output)
		}
	}
}

func testPlainManifest(t *testing.T) {
	must(t, apply(t, strings.ReplaceAll(read(t, "kubernetes/kvscope.yaml"), "kvscope:devel", "localhost/kvscope:test")))
	r := awaitRollout(t)
	testenv.Eventually(t, "the list of pods", func() bool {
		return strings.Contains(get(http.DefaultClient, "http://"+r.address+"/metrics"), `source="kubernetes"} 1`)
	})
}
