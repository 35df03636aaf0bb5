package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

// server is a running kvscope serve, which must stop cleanly at the end of the test.
type server struct {
	*process
	address, url string
	client       *http.Client
}

// serve sees no process of the machine, only those of the node.
func serve(t *testing.T, node *discovertest.Node, format string, args ...any) *server {
	return startServer(t, fmt.Sprintf("--path.procfs %s %s", node.Proc, fmt.Sprintf(format, args...)))
}

func startServer(t *testing.T, flags string) *server {
	return listening(start(t, "--web.listen-address %s %s", anyPort, flags))
}

// listening waits until the process serves HTTP.
func listening(p *process) *server {
	address := p.logs(`"Listening on" address=(\S+)\n`)[1]
	return &server{process: p, address: address, url: "http://" + address, client: http.DefaultClient}
}

func (s *server) stop() { s.signal(syscall.SIGTERM).exits(0) }

// ask returns the status line and the body.
func (s *server) ask(method, path string) string {
	s.t.Helper()
	request, err := http.NewRequest(method, s.url+path, nil)
	must(s.t, err)
	response, err := s.client.Do(request)
	must(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(s.t, err)
	return response.Status + "\n" + string(body)
}

// exports waits for a scrape with the text in it, and returns it.
func (s *server) exports(text string) (page string) {
	s.t.Helper()
	testenv.Eventually(s.t, text, func() bool {
		page = s.ask(http.MethodGet, "/metrics")
		return strings.Contains(page, text)
	})
	return page
}

func TestFaultIsRaisedMutedAndCleared(t *testing.T) {
	t.Parallel()
	live := simulate.NewLive(1, simulate.Deployment{}, workload)
	config := write(t, t.TempDir()+"/kvscope.yml", "")
	s := serve(t, discovertest.NewNode(t), "--interval 100ms --config.file %s --engine 127.0.0.1:%d,name=d,role=decode,pool=p",
		config, discovertest.Bind(t, anyPort).Serve(live.Decode()).Port)
	defer s.stop()
	lacks(t, s.exports(`kvscope_kv_receiving{engine="d",pool="p"} 1`), "kvscope_finding{")

	const finding = `kvscope_finding{cause="undetermined",engine="d",kind="transfer_stopped",pool="p",severity=`
	setFault(live, simulate.ParamsNotIssued)
	s.exports(finding + `"warning"} 1`)
	s.logs(`level=WARN.* change=raised engine=d pool=p kind=transfer_stopped .*evidence=".+"`)

	write(t, config, "mute: [transfer_stopped]")
	lacks(t, s.exports(finding+`"info"} 1`), finding+`"warning"`)
	contains(t, s.ask(http.MethodGet, "/api/v1/findings"), `"kind": "transfer_stopped"`, `"severity": "info"`, `"muted": true`)

	write(t, config, "mute: [everything]")
	contains(t, s.exports("\nkvscope_config_last_reload_successful 0"), finding+`"info"} 1`)
	write(t, config, "")
	contains(t, s.exports(finding+`"warning"} 1`), "\nkvscope_config_last_reload_successful 1")

	setFault(live, simulate.None)
	s.logs(`change=cleared engine=d pool=p kind=transfer_stopped`)
	lacks(t, s.ask(http.MethodGet, "/metrics"), finding)
}

func TestReloadOnRequest(t *testing.T) {
	t.Parallel()
	config := write(t, t.TempDir()+"/kvscope.yml", "")
	s := serve(t, discovertest.NewNode(t), "--interval 1h --config.file %s", config) // so that no round reloads it
	defer s.stop()
	s.exports("\nkvscope_last_round_timestamp_seconds")

	write(t, config, "treshold: 1")
	contains(t, s.ask(http.MethodPost, "/-/reload"), "500", `unknown key "treshold"`)
	s.logs("its last good version stays in force")

	write(t, config, "")
	s.signal(syscall.SIGHUP).logs("Reloaded the config file")
	contains(t, s.ask(http.MethodGet, "/metrics"), "\nkvscope_config_last_reload_successful 1")

	must(t, os.Remove(config))
	contains(t, s.ask(http.MethodPost, "/-/reload"), "500", "no such file")
}

func TestHostileEngineComesAndGoes(t *testing.T) {
	t.Parallel()
	node := discovertest.NewNode(t)
	socket := discovertest.Bind(t, anyPort)
	launcher := node.Start("vllm serve %s --port %d", "a\"}\xff\x1b[2J<script>", socket.Port).Hold(socket)
	s := serve(t, node, "--interval 100ms")
	defer s.stop()
	contains(t, s.exports(`reason="starting",source="vllm"} 0`), `model="a\"}��[2J<script>"`)

	socket.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "vllm:num_requests_running{model_name=\"%s\"} 3\n", `b\"} 1\nkvscope_forged 1`+"\x1b[2J<script>"+strings.Repeat("x", 1000))
	}))
	page := s.exports("kvscope_requests_running{")
	contains(t, page, `model="b\"} 1�kvscope_forged 1�[2J<script>xxx`, `x…"`)
	lacks(t, page, "kvscope_prompt_tokens_total") // unknown is not zero
	lacks(t, s.ask(http.MethodGet, "/api/v1/engines"), "<script>")
	lacks(t, s.stderr.String(), "\x1b")

	launcher.Exit()
	testenv.Eventually(t, "its series to go", func() bool {
		return !strings.Contains(s.ask(http.MethodGet, "/metrics"), fmt.Sprintf(`:%d"`, socket.Port))
	})
}

// onePassword lets in me:secret.
const onePassword = `basic_auth_users: {me: "$2a$04$nvIv59FwQ0MLFPCCmgxUIOREfcriQ0cukVg4IKCfZ6c8RQ8KnCUcW"}`

func TestTLSAndBasicAuth(t *testing.T) {
	t.Parallel()
	// Its client trusts its certificate, which is for the loopback address.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	dir := t.TempDir()
	writeKeyPair(t, dir, lender.TLS.Certificates[0])
	s := serve(t, discovertest.NewNode(t), "--web.config.file %s", write(t, dir+"/web.yml", `
tls_server_config: {cert_file: tls.crt, key_file: tls.key}
`+onePassword))
	defer s.stop()

	contains(t, s.ask(http.MethodGet, "/metrics"), "400 Bad Request")
	s.client = lender.Client()
	for user, want := range map[string]string{"": "401 Unauthorized", "me:wrong@": "401 Unauthorized", "me:secret@": "200 OK"} {
		s.url = "https://" + user + s.address
		contains(t, s.ask(http.MethodGet, "/metrics"), want)
	}
}

func writeKeyPair(t *testing.T, dir string, pair tls.Certificate) {
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	must(t, err)
	write(t, dir+"/tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	write(t, dir+"/tls.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})))
}
