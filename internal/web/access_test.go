package web

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

func TestWhoSeesRequests(t *testing.T) {
	finding := model.Finding{Engine: "p", Kind: model.BlocksStranded, Severity: model.Warning}
	finding.SetEvidence([]string{"It holds 3 requests: " + model.Quote("cmpl-secret") + "."})
	exporter := fake{status: &model.Status{Findings: []model.Finding{finding}}}

	const remote, users, ca = "192.0.2.1:4000", "basic_auth_users: {me: hash}", "tls_server_config: {client_ca_file: ca.crt}"
	unverified := &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{}}}
	verified := &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{{}}}}
	for name, test := range map[string]struct {
		peer, config string
		tls          *tls.ConnectionState
		flag, sees   bool
	}{
		"a stranger":                {peer: remote},
		"a peer with no address":    {peer: "@"},
		"loopback":                  {peer: "127.0.0.1:4000", sees: true},
		"IPv6 loopback":             {peer: "[::1]:4000", sees: true},
		"a mesh's sidecar":          {peer: "127.0.0.6:4000"},
		"mapped loopback":           {peer: "[::ffff:127.0.0.1]:4000", sees: true},
		"the flag":                  {peer: remote, flag: true, sees: true},
		"basic auth":                {peer: remote, config: users, sees: true},
		"no users":                  {peer: remote, config: "basic_auth_users: {}"},
		"a broken file":             {peer: remote, config: users + "}"},
		"TLS alone":                 {peer: remote, config: "tls_server_config: {cert_file: tls.crt}", tls: &tls.ConnectionState{}},
		"a verified certificate":    {peer: remote, config: ca, tls: verified, sees: true},
		"an unverified certificate": {peer: remote, config: ca, tls: unverified},
		"a public CA's certificate": {peer: remote, config: "tls_server_config: {client_auth_type: VerifyClientCertIfGiven}", tls: verified},
	} {
		access := Access{Everyone: test.flag}
		if test.config != "" {
			access.ConfigFile = t.TempDir() + "/web.yml"
			if err := os.WriteFile(access.ConfigFile, []byte(test.config), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		for _, path := range []string{"/", "/api/v1/findings"} {
			request, reply := httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil), httptest.NewRecorder()
			request.RemoteAddr, request.TLS = test.peer, test.tls
			// No header earns trust by itself.
			request.Header.Set("X-Forwarded-For", "127.0.0.1")
			request.SetBasicAuth("me", "password")
			exporter.handler(access).ServeHTTP(reply, request)

			has := func(text string) bool { return strings.Contains(reply.Body.String(), text) }
			if !has("It holds 3 requests") || has("cmpl-secret") != test.sees || has("--web.show-requests") == test.sees {
				t.Errorf("%s, at %s: want the id shown: %v, got:\n%s", name, path, test.sees, reply.Body)
			}
		}
	}
	if !strings.Contains(exporter.status.Findings[0].Evidence[0], "cmpl-secret") {
		t.Error("withholding changed the status that all clients share")
	}
}
