package discover

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
)

// One HTTP request kills vLLM's side channel. In these tests a trap stands for
// it, and fails the test if anything connects.

func TestPortHeldByAnother(t *testing.T) {
	for name, holder := range map[string]func(r *rig, launcher *discovertest.Process) *discovertest.Process{
		"a stranger":      func(r *rig, _ *discovertest.Process) *discovertest.Process { return r.Start("nginx") },
		"its engine core": func(_ *rig, l *discovertest.Process) *discovertest.Process { return l.Spawn("VLLM::EngineCore") },
		"its worker":      func(_ *rig, l *discovertest.Process) *discovertest.Process { return l.Spawn("VLLM::Worker_TP0") },
		"its fork":        func(_ *rig, l *discovertest.Process) *discovertest.Process { return l.Spawn("vllm serve qwen") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			trap := discovertest.Bind(t, anyPort).Trap()
			holder(r, r.Start("vllm serve qwen --port %d", trap.Port)).Hold(trap)
			r.expect("node:%d starting", trap.Port)
		})
	}
}

func TestOtherPortsOfTheLauncherAreLeftAlone(t *testing.T) {
	r := newRig(t)
	socket := discovertest.Bind(t, anyPort)
	r.Start("vllm serve qwen --port %d", socket.Port).Hold(discovertest.Bind(t, anyPort).Trap()).Hold(socket)
	r.expect("node:%d starting", socket.Port)
	socket.Serve(says("up"))
	r.expect("node:%d up", socket.Port)
}

func TestPortTakenOver(t *testing.T) {
	for name, end := range map[string]func(*discovertest.Process){
		"after the server ends":   (*discovertest.Process).Exit,
		"after it stops to serve": (*discovertest.Process).Release,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			socket := discovertest.Bind(t, anyPort).Serve(says("up"))
			launcher := r.Start("vllm serve qwen --port %d", socket.Port).Hold(socket)
			core := launcher.Spawn("VLLM::EngineCore")
			endpoint := r.expect("node:%d up", socket.Port)[0].Endpoint

			end(launcher)
			socket.Close()
			core.Hold(discovertest.Bind(t, fmt.Sprint("127.0.0.1:", socket.Port)).Trap())
			equal(t, "the old endpoint", fetch(endpoint), "unreachable")
			equal(t, "an endpoint is offered", r.scan()[0].Endpoint != nil, false)
		})
	}
}

// No check can rule this connection out, but a side channel survives one that sends nothing.
func TestPortTakenOverWhileConnecting(t *testing.T) {
	r := newRig(t)
	socket := discovertest.Bind(t, anyPort).Serve(says("up"))
	launcher := r.Start("vllm serve qwen --port %d", socket.Port).Hold(socket)
	endpoint := r.expect("node:%d up", socket.Port)[0].Endpoint

	var successor net.Listener
	ctx := httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{ConnectStart: func(_, address string) {
		launcher.Exit()
		socket.Close()
		var err error
		successor, err = net.Listen("tcp", address)
		must(t, err)
	}})
	if _, err := endpoint.Dial(ctx, "", ""); err == nil {
		t.Fatal("got a connection to the successor")
	}
	defer successor.Close()
	conn, err := successor.Accept()
	must(t, err)
	defer conn.Close()
	sent, _ := io.ReadAll(conn)
	equal(t, "sent", string(sent), "")
}

func TestUnixSocketHeldByAnother(t *testing.T) {
	r := newRig(t)
	t.Chdir(t.TempDir())
	launcher := r.Start("vllm serve qwen --uds http.sock").Hold(discovertest.Bind(t, "zmq.sock").Trap())
	launcher.Spawn("VLLM::EngineCore").Hold(discovertest.Bind(t, "http.sock").Trap())
	r.expect("node:http.sock starting")
}

func TestUnixSocketReplaced(t *testing.T) {
	r := newRig(t)
	t.Chdir(t.TempDir())
	r.Start("vllm serve qwen --uds http.sock").Hold(discovertest.Bind(t, "http.sock").Serve(says("up")))
	r.expect("node:http.sock up")

	must(t, os.Remove("http.sock"))
	discovertest.Bind(t, "http.sock").Trap()
	r.expect("node:http.sock unreachable")
}

// A pod chooses its --config path and every file in its root, and kvscope may read anything on the node.
func TestPodsFilesLeadNowhereElse(t *testing.T) {
	socket := discovertest.Bind(t, anyPort).Trap()
	outside := tree(t, map[string]string{"vllm.yaml": fmt.Sprint("port: ", socket.Port), "hostname": "outside"})
	for name, plant := range map[string]func(path, target string) error{
		"a link":          func(path, target string) error { return os.Symlink(target, path) },
		"a climbing link": func(path, target string) error { return os.Symlink("../../../../../../../.."+target, path) },
		"a magic link":    func(path, target string) error { return os.Symlink("/proc/self/root"+target, path) },
		"a loop":          func(path, _ string) error { return os.Symlink(filepath.Base(path), path) },
		"a FIFO":          func(path, _ string) error { return syscall.Mkfifo(path, 0o600) },
		"a folder":        func(path, _ string) error { return os.Mkdir(path, 0o700) },
	} {
		t.Run(name, func(t *testing.T) {
			root := tree(t, map[string]string{"etc/hosts": "", "var/run/secrets/kubernetes.io/serviceaccount/namespace": "llm"})
			must(t, plant(root+"/etc/vllm.yaml", outside+"/vllm.yaml"))
			must(t, plant(root+"/etc/hostname", outside+"/hostname"))
			for _, config := range []string{"/etc/vllm.yaml", "etc/vllm.yaml", outside + "/vllm.yaml", "../../../../../.." + outside + "/vllm.yaml"} {
				r := newRig(t)
				r.cluster = &Cluster{View: apiAway}
				r.Start("vllm serve qwen --config %s", config).Hold(socket).Contain(inPod, root)
				r.expect("node:pod-0a1b2c3d hidden")
			}
		})
	}
}

func TestPodsArgumentsAimOnlyAtItsOwnSockets(t *testing.T) {
	r := newRig(t)
	r.list(thePod())
	own := discovertest.Bind(t, anyPort).Serve(says("up"))
	discovertest.Bind(t, fmt.Sprint("127.0.0.2:", own.Port)).Trap()
	launcher := r.Start("vllm serve qwen --host 127.0.0.2 --port %d", own.Port).Hold(own).Contain(inPod, t.TempDir())
	r.expect("llm/decode-0 up")
	launcher.Exit()

	// It holds a socket of this name, but in its own root the name is a link to the node's.
	root, path := t.TempDir(), filepath.Join(t.TempDir(), "s")
	must(t, os.MkdirAll(filepath.Dir(root+path), 0o700))
	must(t, os.Symlink(path, root+path))
	r.Start("vllm serve qwen --uds %s", path).Hold(discovertest.Bind(t, path).Trap()).Contain(inPod, root)
	r.expect("llm/decode-0 unreachable")
}
