package kube

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// seenAs returns how the server saw a request, or that it failed.
func seenAs(response *http.Response, err error) string {
	if err != nil {
		return "refused"
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

func seenByClientGo(path string) string {
	config, err := clientcmd.BuildConfigFromFlags("", path)
	if err != nil {
		return "refused"
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return "refused"
	}
	return seenAs(client.Get(config.Host + "/api"))
}

func TestAKubeconfigMeansWhatItDoesToClientGo(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.URL.Path, " ", r.Proto, " ", r.TLS != nil && len(r.TLS.PeerCertificates) > 0)
		for _, name := range []string{"Authorization", "Impersonate-User", "Impersonate-Uid", "Impersonate-Group", "Impersonate-Extra-A%2fb"} {
			fmt.Fprint(w, r.Header.Values(name))
		}
	})
	server, plain := httptest.NewUnstartedServer(echo), httptest.NewServer(echo)
	server.EnableHTTP2, server.TLS, server.Config.ErrorLog = true, &tls.Config{ClientAuth: tls.RequestClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	defer plain.Close()

	folder := t.TempDir()
	write := func(name string, content []byte) string {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
		return base64.StdEncoding.EncodeToString(content)
	}
	der, _ := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	key := write("tls.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	cert := write("tls.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	write("token", []byte("from-file\n"))

	at := "server: '" + server.URL + "'"
	trusted := at + ", certificate-authority: tls.crt"
	for _, test := range []struct{ cluster, user, want string }{
		{trusted, "token: abc", "Bearer abc"},
		{trusted, "tokenFile: token", "Bearer from-file"},
		{trusted, "tokenFile: token, token: abc", "Bearer from-file"},
		{trusted, "tokenFile: absent", "refused"},
		{trusted, "username: me, password: secret", "Basic"},
		{trusted, "client-certificate: tls.crt, client-key: " + folder + "/tls.key", "true"},
		{at + ", certificate-authority-data: " + cert, "client-certificate-data: " + cert + ", client-key-data: " + key, "true"},
		{trusted, "token: abc, as: me, as-uid: '7', as-groups: [a, b], as-user-extra: {a/b: [c]}", "[me][7][a b][c]"},
		{trusted + ", tls-server-name: example.com", "", "HTTP/2.0"},
		{trusted + ", tls-server-name: other.invalid", "", "refused"},
		{at, "token: abc", "refused"},
		{at + ", insecure-skip-tls-verify: true", "token: abc", "Bearer abc"},
		{"server: '" + server.URL + "/prefix', certificate-authority: tls.crt", "", "/prefix/api"},
		{"server: '" + plain.URL + "'", "token: abc", "false[]"},
	} {
		write("kubeconfig", fmt.Appendf(nil, `{current-context: c, contexts: [{name: other}, {name: c, context: {cluster: k, user: u}}],
  clusters: [{name: k, cluster: {%s}}], users: [{name: other, user: {token: wrong}}, {name: u, user: {%s}}]}`, test.cluster, test.user))
		got := "refused"
		if c, err := newClient(folder + "/kubeconfig"); err == nil {
			got = seenAs(c.get(t.Context(), "api", nil))
		}
		if theirs := seenByClientGo(folder + "/kubeconfig"); got != theirs || !strings.Contains(got, test.want) {
			t.Errorf("%.80s and %.80s: got %q, client-go %q, want %q", test.cluster, test.user, got, theirs, test.want)
		}
	}
}

func TestAReplacedTokenIsUsedAtOnce(t *testing.T) {
	as := user{TokenFile: filepath.Join(t.TempDir(), "token")}
	for _, want := range []string{"first", "second"} {
		err := os.WriteFile(as.TokenFile, []byte(want), 0o600)
		if got, _ := as.token(); got != want {
			t.Errorf("got %q, want %q: %v", got, want, err)
		}
	}
}
