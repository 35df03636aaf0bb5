package discover

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
	"github.com/kvscope/kvscope/internal/testenv"
)

const (
	anyPort  = "127.0.0.1:0"
	consumer = `--kv-transfer-config {"kv_connector":"NixlConnector","kv_role":"kv_consumer"}`
	nobody   = 65534
	// hangLimit only ends a request that was sent to a trap.
	hangLimit = 20 * time.Second
)

// rig is a node with a scanner of it.
type rig struct {
	*discovertest.Node
	t           *testing.T
	scanner     *Scanner
	trusted     []int
	onlyTrusted bool
	onlyKnown   bool
	cluster     *Cluster
}

func newRig(t *testing.T) *rig {
	node := discovertest.NewNode(t)
	scanner, err := NewScanner(node.Proc, "node")
	must(t, err)
	return &rig{Node: node, t: t, scanner: scanner}
}

func (r *rig) scan() []Server {
	r.t.Helper()
	servers, err := r.scanner.Scan(Query{Trusted: r.trusted, OnlyTrusted: r.onlyTrusted, OnlyKnown: r.onlyKnown, Cluster: r.cluster})
	must(r.t, err)
	return servers
}

// expect scans, and compares each server's name and state: what its endpoint
// answers, or else why it has none.
func (r *rig) expect(format string, args ...any) []Server {
	r.t.Helper()
	servers := r.scan()
	var got []string
	for _, server := range servers {
		if server.Endpoint == nil {
			got = append(got, server.Name+" "+string(server.Failure.Reason))
		} else {
			got = append(got, server.Name+" "+fetch(server.Endpoint))
		}
	}
	if got, want := strings.Join(got, ", "), fmt.Sprintf(format, args...); got != want {
		r.t.Fatalf("found %q, want %q", got, want)
	}
	return servers
}

// fetch returns the endpoint's answer, or the reason for which there is none.
func fetch(e *Endpoint) string {
	client := http.Client{Timeout: hangLimit, Transport: &http.Transport{DialContext: e.Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	response, err := client.Get(e.URL().String())
	if err != nil {
		return string(model.AsFailure(err, "error").Reason)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func says(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// dropRoot takes root's rights from the whole process until the test ends.
func dropRoot(t *testing.T) {
	if os.Geteuid() == 0 {
		must(t, syscall.Seteuid(nobody))
		t.Cleanup(func() { must(t, syscall.Seteuid(0)) })
	}
}

func TestLifeOfAServer(t *testing.T) {
	r := newRig(t)
	r.Start("python3 train.py --port 8000")
	r.expect("")

	socket := discovertest.Bind(t, anyPort)
	start := func() *discovertest.Process {
		return r.Start("/usr/bin/python3 /usr/bin/vllm serve qwen --port %d -tp 2 %s", socket.Port, consumer).Hold(socket)
	}
	launcher := start()
	r.expect("node:%d starting", socket.Port)

	core := launcher.Spawn("VLLM::EngineCore")
	worker := core.Spawn("VLLM::Worker_TP0")
	core.Spawn("python3 -c resource_tracker")
	socket.Serve(says("up"))
	identity := r.expect("node:%d up", socket.Port)[0].Identity
	identity.Settings.Setup = model.Setup{} // launch's tests cover it
	equal(t, "identity", identity, model.Identity{
		Name: fmt.Sprintf("node:%d", socket.Port), Address: fmt.Sprintf("http://127.0.0.1:%d/metrics", socket.Port), PID: launcher.PID,
		Workers: []model.Worker{{PID: core.PID, Title: "VLLM::EngineCore"}, {PID: worker.PID, Title: "VLLM::Worker_TP0"}},
		Settings: &model.Settings{
			Adapter: "vllm",
			Model:   "qwen", Role: model.RoleDecode, TensorParallel: 2, PipelineParallel: 1, DataParallel: 1,
			Connectors: []model.Connector{{Name: "NixlConnector", Kind: model.ConnectorPull}}, ConnectorsKnown: true,
		},
	})

	launcher.Release()
	r.expect("node:%d unreachable", socket.Port)
	launcher.Exit()
	r.expect("node:pid%d no_http", core.PID)
	core.Exit()
	r.expect("")

	restarted := start()
	equal(t, "PID after a restart", r.expect("node:%d up", socket.Port)[0].PID, restarted.PID)
}

func TestWrappersAndForksAreOneServer(t *testing.T) {
	r := newRig(t)
	socket := discovertest.Bind(t, anyPort).Serve(says("up"))
	command := fmt.Sprintf("vllm serve qwen --port %d", socket.Port)
	launcher := r.Start("sudo %s", command).Spawn("timeout 1h %s", command).Spawn("%s", command).Hold(socket)
	launcher.Spawn("%s", command).Hold(socket)
	equal(t, "PID", r.expect("node:%d up", socket.Port)[0].PID, launcher.PID)
}

func TestShellThatExecs(t *testing.T) {
	// An old process is read only now and then.
	oldShell := func(t *testing.T) (*rig, *discovertest.Process) {
		r := newRig(t)
		shell := r.Start("bash start.sh")
		for range youngScans {
			r.expect("")
		}
		return r, shell
	}
	t.Run("is found in the end", func(t *testing.T) {
		r, shell := oldShell(t)
		shell.Exec("vllm serve qwen")
		for range recheckScans - 1 {
			r.scan()
		}
		r.expect("node:8000 starting")
	})
	t.Run("is found in the end though some scans list nothing", func(t *testing.T) {
		r, shell := oldShell(t)
		shell.Exec("vllm serve qwen")
		for i := range recheckScans {
			r.onlyKnown = i%3 != 2
			r.scan()
		}
		r.expect("node:8000 starting")
	})
	t.Run("is found with its first child", func(t *testing.T) {
		r, shell := oldShell(t)
		shell.Exec("vllm serve qwen")
		shell.Spawn("VLLM::EngineCore")
		r.expect("node:8000 starting")
	})
}

func TestAScanOfKnownProcessesListsAllOnceOneHasEnded(t *testing.T) {
	r := newRig(t)
	first := r.Start("vllm serve qwen")
	r.expect("node:8000 starting")
	r.onlyKnown = true
	r.Start("vllm serve qwen --port 8001")
	r.expect("node:8000 starting")
	first.Exit()
	r.expect("node:8001 starting")
}

func TestHTTPS(t *testing.T) {
	r := newRig(t)
	socket := discovertest.Bind(t, anyPort).ServeTLS(says("up"))
	r.Start("vllm serve qwen --port %d --ssl-certfile tls.crt", socket.Port).Hold(socket)
	equal(t, "scheme", r.expect("node:%d up", socket.Port)[0].Endpoint.URL().Scheme, "https")
}

func TestIPv6(t *testing.T) {
	r := newRig(t)
	socket, err := discovertest.TryBind(t, "[::1]:0")
	if err != nil {
		testenv.Missing(t, "no IPv6 loopback: %v", err)
	}
	r.Start("vllm serve qwen --host ::1 --port %d", socket.Port).Hold(socket.Serve(says("up")))
	equal(t, "address", r.expect("node:%d up", socket.Port)[0].Address, fmt.Sprintf("http://[::1]:%d/metrics", socket.Port))
}

func TestUnixSocket(t *testing.T) {
	for _, path := range []string{filepath.Join(t.TempDir(), "absolute.sock"), "relative.sock"} {
		r := newRig(t)
		t.Chdir(t.TempDir())
		socket := discovertest.Bind(t, path)
		// A front end listens for its engine core from the start.
		r.Start("vllm serve qwen --uds %s", path).Hold(discovertest.Bind(t, "zmq.sock").Trap()).Hold(socket)
		r.expect("node:%s starting", path)
		socket.Serve(says("up"))
		equal(t, "address", r.expect("node:%s up", path)[0].Address, "unix:"+path)
	}
}

func TestConfigFile(t *testing.T) {
	socket := discovertest.Bind(t, anyPort).Serve(says("up"))
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/vllm.yaml", fmt.Appendf(nil, "port: %d\n", socket.Port), 0o600))
	must(t, os.WriteFile(dir+"/huge.yaml", make([]byte, proc.MaxInsideBytes+1), 0o600))
	must(t, os.Symlink(dir+"/vllm.yaml", dir+"/link.yaml"))
	must(t, os.Symlink("/proc/self/root"+dir+"/vllm.yaml", dir+"/magic.yaml"))
	must(t, syscall.Mkfifo(dir+"/fifo.yaml", 0o600))

	found, hidden := fmt.Sprintf("node:%d up", socket.Port), "node:8000 hidden"
	for path, want := range map[string]string{
		dir + "/vllm.yaml": found, "vllm.yaml": found, "link.yaml": found,
		"magic.yaml": hidden, "fifo.yaml": hidden, "huge.yaml": hidden, "absent.yaml": hidden,
	} {
		t.Run(filepath.Base(path), func(t *testing.T) {
			r := newRig(t)
			r.Dir = dir
			r.Start("vllm serve qwen --config %s", path).Hold(socket)
			r.expect("%s", want)
		})
	}
}

func TestServersWithoutAMetricsPort(t *testing.T) {
	r := newRig(t)
	headless := r.Start("vllm serve qwen --headless")
	headless.Spawn("VLLM::EngineCore_DP1")
	dynamo := r.Start("python3 -m dynamo.vllm --model qwen")
	underRay := r.Start("ray::ServeReplica").Spawn("VLLM::EngineCore")
	r.expect("node:pid%d no_http, node:pid%d hidden, node:pid%d no_http", headless.PID, dynamo.PID, underRay.PID)
}

func TestDynamo(t *testing.T) {
	r := newRig(t)
	socket := discovertest.Bind(t, anyPort).Serve(says("up"))
	r.Env = []string{fmt.Sprint("DYN_SYSTEM_PORT=", socket.Port)}
	r.Start("python3 -m dynamo.vllm --model qwen --is-prefill-worker").Hold(socket)
	equal(t, "role", r.expect("node:%d up", socket.Port)[0].Settings.Role, model.RolePrefill)
}

func TestPortPerDataParallelRank(t *testing.T) {
	r := newRig(t)
	var first, second *discovertest.Socket
	for second == nil {
		first = discovertest.Bind(t, anyPort)
		second, _ = discovertest.TryBind(t, fmt.Sprint("127.0.0.1:", first.Port+1))
	}
	r.Env = []string{"VLLM_PROCESS_NAME_PREFIX=llm"}
	supervisor := r.Start("vllm serve qwen --port %d -dp 4 -dpl 2 -dpr 2 --data-parallel-multi-port-external-lb", first.Port)
	supervisor.Spawn("llm::APIServer_DP2").Hold(first.Serve(says("two")))
	r.expect("node:%d two, node:%d starting", first.Port, second.Port)

	supervisor.Spawn("llm::APIServer_DP3").Hold(second.Serve(says("three")))
	for i, server := range r.expect("node:%d two, node:%d three", first.Port, second.Port) {
		equal(t, "ranks", server.Settings.DataParallelRanks, []int{2 + i})
	}
}

func TestOnePortOnTwoAddresses(t *testing.T) {
	r := newRig(t)
	first := discovertest.Bind(t, anyPort).Serve(says("first"))
	second := discovertest.Bind(t, fmt.Sprint("127.0.0.2:", first.Port)).Serve(says("second"))
	r.Start("vllm serve qwen --port %d", first.Port).Hold(first)
	younger := r.Start("vllm serve qwen --port %d", first.Port).Hold(second)
	r.expect("node:%d first, node:%[1]d/pid%d second", first.Port, younger.PID)
}

func TestTrustedPID(t *testing.T) {
	r := newRig(t)
	r.Start("vllm serve other")
	script := r.Start("python3 my_server.py %s", consumer)
	worker := script.Spawn("VLLM::EngineCore")
	r.trusted, r.onlyTrusted = []int{script.PID}, true

	// Its port is anyone's guess, so silence there does not mean that it is starting.
	server := r.expect("node:8000 hidden")[0]
	equal(t, "role", server.Settings.Role, model.RoleDecode)
	equal(t, "workers", server.Workers, []model.Worker{{PID: worker.PID, Title: "VLLM::EngineCore"}})
	script.Exit()
	r.expect("")
}

func TestTrustedShell(t *testing.T) {
	for _, how := range []string{"execs", "waits"} {
		t.Run(how, func(t *testing.T) {
			r := newRig(t)
			socket := discovertest.Bind(t, anyPort).Serve(says("up"))
			shell := r.Start("bash start.sh")
			r.trusted = []int{shell.PID}
			r.scan()
			if command := fmt.Sprintf("vllm serve qwen --port %d", socket.Port); how == "execs" {
				shell.Exec("%s", command)
				shell.Hold(socket)
			} else {
				shell.Spawn("%s", command).Hold(socket)
			}
			server := r.expect("node:%d up", socket.Port)[0]
			equal(t, "PID", server.PID, shell.PID)
			equal(t, "model", server.Settings.Model, "qwen")
		})
	}
}

func TestUnreadableSockets(t *testing.T) {
	r := newRig(t)
	socket := discovertest.Bind(t, anyPort).Trap()
	r.Start("vllm serve qwen --port %d", socket.Port).Hold(socket).Hide()
	dropRoot(t)
	equal(t, "model", r.expect("node:%d denied", socket.Port)[0].Settings.Model, "qwen")
}

func TestAccepts(t *testing.T) {
	for _, test := range []struct {
		bound, address string
		want           bool
	}{
		{"127.0.0.1:8000", "127.0.0.1:8000", true},
		{"127.0.0.1:8000", "127.0.0.1:8001", false},
		{"127.0.0.1:8000", "127.0.0.2:8000", false},
		{"0.0.0.0:8000", "127.0.0.2:8000", true},
		{"0.0.0.0:8000", "203.0.113.1:8000", false},
		{"0.0.0.0:8000", "[::1]:8000", false},
		{"[::]:8000", "127.0.0.1:8000", true},
	} {
		endpoint := Endpoint{bound: netip.MustParseAddrPort(test.bound)}
		equal(t, test.bound+" accepts "+test.address, endpoint.Accepts(netip.MustParseAddrPort(test.address)), test.want)
	}
}

func TestATrustedPIDDoesNotPassToAStranger(t *testing.T) {
	for successor, taken := range map[string]bool{"postgres": false, "python3 my_server.py": true, "vllm serve qwen": true} {
		r := newRig(t)
		script := r.Start("python3 my_server.py")
		r.trusted, r.onlyTrusted = []int{script.PID}, true
		equal(t, "servers", len(r.scan()), 1)
		script.Exit()
		r.expect("")

		time.Sleep(20 * time.Millisecond) // a process's start is counted in hundredths of a second
		folder := func(p *discovertest.Process) string { return filepath.Join(r.Proc, fmt.Sprint(p.PID)) }
		must(t, os.Rename(folder(r.Start("%s", successor)), folder(script)))
		equal(t, successor+" is taken", len(r.scan()) == 1, taken)
	}
}
