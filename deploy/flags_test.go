package deploy

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/testenv"
)

// writeCertificate fills a folder as a TLS Secret would.
func writeCertificate(t *testing.T, folder string) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	must(t, err)
	write(t, folder+"/tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	for _, name := range []string{"/tls.crt", "/ca.crt"} {
		write(t, folder+name, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	}
}

func TestKvscopeAcceptsWhatItIsGiven(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the binary")
	}
	testenv.Program(t, "helm")
	etc := t.TempDir()
	binary := testenv.Kvscope(t)
	writeCertificate(t, etc+"/web")
	check := func(args []string, last ...string) {
		t.Helper()
		for i := range args {
			args[i] = strings.NewReplacer("/etc/kvscope", etc, "$(NODE_IP)", "127.0.0.1").Replace(args[i])
		}
		cmd := exec.Command(binary, append(args, last...)...)
		cmd.Env = append(os.Environ(), "NODE_NAME=node-1")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", cmd, err, output)
		}
	}

	for _, n := range levels {
		for _, values := range []string{stackValues, allValues} {
			m := render(t, level(n), values)
			write(t, etc+"/config/kvscope.yml", objects[struct{ Data map[string]string }](t, m, "ConfigMap")[0].Data["kvscope.yml"])
			for _, secret := range objects[map[string]any](t, m, "Secret") {
				write(t, etc+"/web/web.yml", secret["stringData"].(map[string]any)["web.yml"].(string))
			}
			// A kvscope outside a cluster has no pods to watch, so it is given an engine. A check connects to none.
			check(podOf(t, m).Spec.Containers[0].Args, "--config.check", "--engine=http://127.0.0.1:1")
		}
	}
	// Parsing refuses an unknown flag before it comes to --help.
	check(object[pod](t, render(t, allValues), "Pod").Spec.Containers[0].Args, "--help")

	unit := read(t, "systemd/kvscope.service")
	check(strings.Fields(regexp.MustCompile(`ExecStart=\S+(.*)\$ARGS`).FindStringSubmatch(unit)[1]), "--config.check")
	// systemd ignores a line that it cannot read, with a warning.
	installed := write(t, etc+"/kvscope.service", strings.ReplaceAll(unit, "/usr/local/bin/kvscope", binary))
	output, err := exec.Command(testenv.Program(t, "systemd-analyze"), "verify", installed).CombinedOutput()
	if err != nil || strings.Contains(string(output), "kvscope.service") {
		t.Errorf("systemd-analyze verify: %v\n%s", err, output)
	}
}
