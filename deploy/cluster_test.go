package deploy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/testenv"
)

// nodeAddress is also the first service address. Only a test in its own network namespace has it.
const nodeAddress = "10.96.0.1"

// cluster is a control plane that lasts until the end of the test. kubectl and helm talk to it.
type cluster struct {
	t      *testing.T
	folder string
}

func startAPIServer(t *testing.T) cluster {
	c := cluster{t, t.TempDir()}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	keyFile := c.write("accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	token := rand.Text()
	t.Setenv("KUBECACHEDIR", c.path("cache"))
	t.Setenv("KUBECONFIG", c.write("kubeconfig", fmt.Sprintf(`
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: admin, user: {token: %s}}]
`, nodeAddress, c.path("pki/apiserver.crt"), token)))
	for _, name := range []string{"NO_PROXY", "no_proxy"} {
		t.Setenv(name, "*")
	}

	c.start("etcd", "--data-dir="+c.path("etcd"), "--unsafe-no-fsync")
	c.start("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir="+c.path("pki"), "--secure-port=443",
		"--advertise-address="+nodeAddress, "--service-cluster-ip-range=10.96.0.0/24", "--kubelet-preferred-address-types=InternalIP",
		"--authorization-mode=RBAC", "--token-auth-file="+c.write("tokens.csv", token+",admin,1,system:masters"),
		"--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile, "--service-account-issuer=https://kubernetes.default.svc")
	c.await("get", "--raw=/readyz")
	return c
}

func (c cluster) path(name string) string        { return filepath.Join(c.folder, name) }
func (c cluster) write(name, text string) string { return write(c.t, c.path(name), text) }

// start runs a daemon, and shows the end of its log if the test fails.
func (c cluster) start(program string, args ...string) {
	log, err := os.Create(c.path(program + ".log"))
	must(c.t, err)
	defer log.Close()
	cmd := exec.Command(testenv.Program(c.t, program), args...)
	cmd.Stdout, cmd.Stderr = log, log
	must(c.t, cmd.Start())
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if c.t.Failed() {
			lines := strings.Split(read(c.t, log.Name()), "\n")
			c.t.Logf("%s:\n%s", program, strings.Join(lines[max(0, len(lines)-8):], "\n"))
		}
	})
}

// await repeats a kubectl command until it succeeds.
func (c cluster) await(args ...string) {
	c.t.Helper()
	testenv.Eventually(c.t, "kubectl "+strings.Join(args, " "), func() bool {
		_, err := try(c.t, "", "kubectl", args...)
		if err != nil {
			time.Sleep(time.Second) // each try costs much CPU
		}
		return err == nil
	})
}

func apply(t *testing.T, text string, args ...string) error {
	t.Helper()
	_, err := try(t, text, "kubectl", append([]string{"apply", "--validate=strict", "--filename=-"}, args...)...)
	return err
}

// namespace makes one, or changes the Pod Security standard that it enforces.
func namespace(t *testing.T, name, standard string) {
	t.Helper()
	must(t, apply(t, fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: %s}}", name, standard)))
}
