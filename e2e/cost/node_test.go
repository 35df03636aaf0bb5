package cost

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/collectors/connector/connectortest"
	"github.com/kvscope/kvscope/ebpf/ebpftest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

// load is what runs on a node. Each decode reads from peersEach prefills.
type load struct {
	prefills, decodes, peersEach, processes int
	// samePeers gives all decodes the same prefills.
	samePeers bool
}

func (l load) engines() int { return l.prefills + l.decodes }

// loadOf returns that many times 8 engines, 500 processes and 100 peers.
func loadOf(times int) load {
	return load{prefills: 4 * times, decodes: 4 * times, peersEach: 25, processes: 500 * times}
}

const (
	processesPerEngine = 3
	heldRequests       = 25
	firstPort          = 8000
	firstSideChannel   = 5600
)

// node is real processes that look like vLLM's to every collector, among idle others.
type node struct {
	load
	running []*engine
	// beats counts how often each engine has served the traffic of its recorded page.
	beats atomic.Int64
	// pages counts the pages that the engines have served.
	pages atomic.Int64
}

type engine struct {
	pid     int
	address string
	peers   []string
	log     *os.File
	orders  io.Writer
}

// startNode gives each engine the traffic of its recorded page once an interval.
func startNode(b *testing.B, l load) *node {
	n := &node{load: l}
	n.beats.Store(1)
	idle := exec.Command("sh", "-c", `for _ in $(seq $0); do sleep infinity & done; echo started; wait`, fmt.Sprint(l.processes-processesPerEngine*l.engines()-1))
	started, err := idle.StdoutPipe()
	must(b, err)
	defer started.Close()
	start(b, idle)
	_, err = started.Read(make([]byte, 64))
	must(b, err)
	driver := ebpftest.BuildLibrary(b)
	for i := range l.engines() {
		n.running = append(n.running, n.startEngine(b, i, driver))
	}
	for i := range n.running {
		testenv.Eventually(b, "an engine to start", func() bool {
			conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", firstSideChannel+i))
			return err == nil && conn.Close() == nil
		})
	}
	every(b, interval, func() {
		n.beats.Add(1)
		for _, e := range n.running {
			e.serve()
			// Engines are not in step. If they were, 80 would take every core of a small machine at once.
			time.Sleep(interval / time.Duration(len(n.running)+1))
		}
	})
	return n
}

func prefillID(i int) string { return fmt.Sprintf("prefill-%028d", i) }

func (n *node) startEngine(b *testing.B, i int, driver string) *engine {
	e := &engine{address: fmt.Sprint("127.0.0.1:", firstPort+i)}
	role, held := "prefill", heldRequests
	connector := connectortest.Options{Shape: connectortest.Pull, EngineID: prefillID(i), Role: "kv_producer", TensorSize: 1, PipelineSize: 1, DataSize: 1}
	if i >= n.prefills {
		role, held, connector.Role, connector.EngineID = "decode", 0, "kv_consumer", fmt.Sprintf("decode-%029d", i)
		for peer := range n.peersEach {
			if !n.samePeers {
				peer += (i - n.prefills) * n.peersEach
			}
			e.peers = append(e.peers, prefillID(peer))
		}
	}
	plan, err := json.Marshal(map[string]any{
		"Connector": connector, "Peers": e.peers, "Held": held, "Driver": driver,
		"Script": filepath.Join(testenv.Root(), "collectors/connector/connectortest/worker.py"),
	})
	must(b, err)
	e.log, err = os.Create(filepath.Join(b.TempDir(), "vllm.log"))
	must(b, err)
	b.Cleanup(func() { e.log.Close() })

	cmd := exec.Command(testenv.AnyPython(b), "testdata/vllm", "serve", "/models/tiny", "--served-model-name", "tiny",
		"--host", "127.0.0.1", "--port", fmt.Sprint(firstPort+i),
		"--kv-transfer-config", fmt.Sprintf(`{"kv_connector":"NixlConnector","kv_role":%q}`, connector.Role))
	cmd.Env = []string{"STAND_IN=" + string(plan), "VLLM_NIXL_SIDE_CHANNEL_HOST=127.0.0.1", fmt.Sprint("VLLM_NIXL_SIDE_CHANNEL_PORT=", firstSideChannel+i)}
	socket := n.servePage(b, e.address, readPage(b, role))
	defer socket.Close()
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = e.log, e.log, []*os.File{socket}
	e.orders, err = cmd.StdinPipe()
	must(b, err)
	start(b, cmd)
	must(b, unix.SetNonblock(int(socket.Fd()), true)) // handing it on made it block, here too
	e.pid = cmd.Process.Pid
	fmt.Fprintln(e.orders, "load UCX")
	return e
}

// core returns the PID of the engine core, which is the launcher's last child.
func (e *engine) core(b *testing.B) int {
	processes, err := procfs.AllProcs()
	must(b, err)
	core := 0
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && stat.PPID == e.pid {
			core = max(core, process.PID)
		}
	}
	return core
}

// servePage returns a copy of the listening socket.
func (n *node) servePage(b *testing.B, address string, p page) *os.File {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		n.pages.Add(1)
		text := p.times(n.beats.Load())
		w.Header().Set("Content-Length", fmt.Sprint(len(text)))
		_, _ = w.Write(text)
	})
	mux.HandleFunc("GET /version", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"version":"stand-in"}`) })
	socket, err := serve(b, address, mux).File()
	must(b, err)
	return socket
}

func serve(b *testing.B, address string, handler http.Handler) *net.TCPListener {
	listener, err := net.Listen("tcp", address)
	must(b, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	b.Cleanup(func() { server.Close() })
	return listener.(*net.TCPListener)
}

// serve writes the log, and makes the transfers, of one page's requests.
func (e *engine) serve() {
	fmt.Fprint(e.log, strings.Repeat(`(APIServer pid=5465) INFO:     127.0.0.1:39980 - "POST /v1/completions HTTP/1.1" 200 OK`+"\n", pageRequests))
	for _, peer := range e.peers {
		fmt.Fprint(e.orders, ebpftest.Transfers{
			Peer: "agent-" + peer, Count: (pageRequests-1)/len(e.peers) + 1, Descriptors: 2, Size: pageRequestBytes / 2, Transport: model.TransportRDMA,
		}.Order())
	}
}

// every calls do once a period, until the benchmark ends.
func every(b *testing.B, period time.Duration, do func()) {
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	running.Go(func() {
		for ticks := time.Tick(period); ; {
			select {
			case <-ticks:
				do()
			case <-b.Context().Done():
				return
			}
		}
	})
}
