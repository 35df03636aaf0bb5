package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

// routerEngine is a prefill whose side channel is a real ZeroMQ ROUTER.
type routerEngine struct {
	pid, httpPort, sidePort int
	// proc is a proc filesystem that shows no other process.
	proc string
	said syncBuffer
}

func startRouterEngine(t *testing.T) *routerEngine {
	python, dir := testenv.PythonWith(t, "zmq"), t.TempDir()
	script, err := os.ReadFile("testdata/engine.py")
	must(t, err)
	// A bound socket that does not listen keeps its port from others, and lets the engine bind it too.
	e := &routerEngine{httpPort: discovertest.Bind(t, anyPort).Port, sidePort: discovertest.Bind(t, anyPort).Port, proc: t.TempDir()}
	cmd := exec.CommandContext(t.Context(), python, write(t, dir+"/vllm", string(script)), "serve", "qwen", "--port", strconv.Itoa(e.httpPort),
		"--kv-transfer-config", `{"kv_connector":"NixlConnector","kv_role":"kv_producer"}`)
	var page []byte
	simulate.NewLive(1, simulate.Deployment{}, simulate.Workload{}).Do(func(p *simulate.Pair) { page = p.Prefill.Page() })
	cmd.Env = []string{"PAGE=" + write(t, dir+"/page", string(page)), fmt.Sprint("VLLM_NIXL_SIDE_CHANNEL_PORT=", e.sidePort), "PATH=" + os.Getenv("PATH")}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &e.said, &e.said, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	e.pid = cmd.Process.Pid
	must(t, os.Symlink(fmt.Sprint("/proc/", e.pid), filepath.Join(e.proc, strconv.Itoa(e.pid))))
	testenv.Eventually(t, "the engine to start", func() bool { return strings.Contains(e.said.String(), "\n") })
	return e
}

// scrapeSideChannel does what a Prometheus aimed at the wrong port would.
func (e *routerEngine) scrapeSideChannel(t *testing.T) {
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", e.sidePort))
	must(t, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "GET /metrics HTTP/1.1\r\nHost: engine\r\nAccept: %s\r\n\r\n", strings.Repeat("text/plain;q=0.5,", 30))
	must(t, err)
	testenv.Eventually(t, "the ROUTER to get a message", func() bool { return strings.Contains(e.said.String(), "message") })
}

func TestNoCommandReachesTheSideChannel(t *testing.T) {
	t.Parallel()
	e := startRouterEngine(t)
	common := fmt.Sprintf("--interval 100ms --path.procfs %s --path.sysfs %s", e.proc, t.TempDir())
	for _, choice := range []string{"", fmt.Sprintf("--engine 127.0.0.1:%d", e.httpPort), fmt.Sprintf("--no-discover --engine 127.0.0.1:%d,pid=%d", e.httpPort, e.pid)} {
		flags := common + " " + choice
		s := startServer(t, flags)
		s.exports("kvscope_side_channel_listening{")
		s.exports("kvscope_prompt_tokens_total{")

		folder := t.TempDir() + "/r"
		recorder := start(t, "record %s %s", flags, folder)
		testenv.Eventually(t, "three pages", func() bool {
			pages, _ := filepath.Glob(folder + "/*/metrics/*.prom")
			return len(pages) >= 3
		})
		recorder.signal(syscall.SIGINT).exits(0)
		start(t, "replay %s", folder).exits(0)
		start(t, "explain %s", write(t, folder+".log", fmt.Sprintf("Querying metadata on path: tcp://127.0.0.1:%d\n", e.sidePort))).exits(0)
		doctorSays(t, 0, "--duration 2s "+flags, "prefill", fmt.Sprint(e.sidePort, " listens"))
		s.stop()
	}
	if said := e.said.String(); said != "ready\n" {
		t.Fatalf("the side channel was reached: %q", said)
	}

	// The ROUTER would have told.
	e.scrapeSideChannel(t)
	contains(t, e.said.String(), "connection", "message")
}

func TestDeadListenerIsRaisedWhileHTTPAnswers(t *testing.T) {
	t.Parallel()
	e := startRouterEngine(t)
	flags := fmt.Sprintf("--interval 100ms --path.procfs %s --path.sysfs %s", e.proc, t.TempDir())
	s, folder := startServer(t, flags), t.TempDir()+"/r"
	defer s.stop()
	recorder := start(t, "record %s %s", flags, folder)
	s.exports("kvscope_side_channel_listening{")
	testenv.Eventually(t, "the recorder's first look", func() bool {
		files, _ := filepath.Glob(folder + "/*/sockets.jsonl")
		return len(files) > 0
	})

	e.scrapeSideChannel(t)
	contains(t, s.exports(`kvscope_finding{cause="side_channel_listener_died"`), `kind="handshake_failed"`, `severity="critical"`)
	closed := fmt.Sprintf("listener on 127.0.0.1:%d closed", e.sidePort)
	contains(t, s.ask(http.MethodGet, "/api/v1/findings"), closed)

	// One that comes late has only the settings to go by.
	doctorSays(t, 1, flags, fmt.Sprint(e.sidePort, " CLOSED"), "CRITICAL  handshake_failed / side_channel_listener_died", "Restart this engine")
	recorder.signal(syscall.SIGINT).exits(0)
	contains(t, start(t, "replay --json %s", folder).exits(1).stdout.String(), "side_channel_listener_died", closed)
}
