package main

import (
	"fmt"
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/simulate"
)

func newFIFO(t *testing.T) string {
	path := t.TempDir() + "/pipe"
	must(t, syscall.Mkfifo(path, 0o600))
	return path
}

// piped returns a FIFO that gives the content once, as the shell's <(…) does.
func piped(t *testing.T, content string) string {
	path := newFIFO(t)
	go func() { _ = os.WriteFile(path, []byte(content), 0) }() // the test fails if it never arrives
	return path
}

func TestPipedFilesStayInForce(t *testing.T) {
	t.Parallel()
	decode := simulate.NewLive(1, simulate.Deployment{}, workload).Decode()
	engine := discovertest.Bind(t, anyPort).Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer sesame" {
			decode.ServeHTTP(w, r)
		}
	}))
	s := serve(t, discovertest.NewNode(t), "--interval 100ms --config.file %s --web.config.file %s --engine 127.0.0.1:%d,name=d,role=decode,token-file=%s",
		piped(t, "engines: [{match: {name: d}, pool: piped}]"), piped(t, onePassword), engine.Port, piped(t, "sesame\n"))
	defer s.stop()
	contains(t, s.ask(http.MethodGet, "/metrics"), "401 Unauthorized")

	s.url = "http://me:secret@" + s.address
	contains(t, s.ask(http.MethodPost, "/-/reload"), "200 OK")
	contains(t, s.exports(`kvscope_kv_receiving{engine="d",pool="piped"} 1`), "\nkvscope_config_last_reload_successful 1")
}

func TestAFIFOInPlaceOfAFileIsRefusedAndRoundsGoOn(t *testing.T) {
	t.Parallel()
	config, token := write(t, t.TempDir()+"/kvscope.yml", "engines: [{match: {name: d}, pool: kept}]"), write(t, t.TempDir()+"/token", "sesame")
	s := serve(t, discovertest.NewNode(t), "--interval 100ms --config.file %s --engine 127.0.0.1:%d,name=d,token-file=%s",
		config, discovertest.Bind(t, anyPort).Serve(simulate.NewLive(1, simulate.Deployment{}, workload).Decode()).Port, token)
	defer s.stop()

	must(t, os.Rename(newFIFO(t), config))
	s.exports("\nkvscope_config_last_reload_successful 0")
	contains(t, s.ask(http.MethodPost, "/-/reload"), "500", "not a regular file")
	must(t, os.Rename(newFIFO(t), token))
	s.exports(`kvscope_source_up{engine="d",pool="kept",reason="denied",source="vllm"} 0`)
}

func TestASignalEndsTheWaitForAPipe(t *testing.T) {
	t.Parallel()
	nowhere := fmt.Sprint("127.0.0.1:", discovertest.Bind(t, anyPort).Trap().Port)
	named, verify := " --no-discover --engine "+nowhere, fmt.Sprintf("verify --endpoint http://%[1]s --decode http://%[1]s", nowhere)
	for _, args := range []string{
		"serve" + named + " --config.file %s",
		"serve" + named + " --web.config.file %s",
		"serve" + named + ",token-file=%s",
		"doctor" + named + ",ca-file=%s",
		"record --no-discover --kubernetes.node-name n --kubernetes.kubeconfig %s",
		"replay testdata --config.file %s",
		"explain --config.file %s",
		"demo --web.listen-address " + anyPort + " --web.config.file %s",
		"probe --listen " + anyPort + " --token-file %s",
		verify + " --api-key-file %s",
		verify + " --tls.ca-file %s",
	} {
		path := newFIFO(t)
		p := start(t, args, path)
		writer, err := os.OpenFile(path, os.O_WRONLY, 0) // it returns once kvscope reads
		must(t, err)
		contains(t, p.signal(syscall.SIGTERM).exits(2).stderr.String(), "interrupted while waiting for the pipe "+path)
		must(t, writer.Close())
	}
}
