package discover

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http/httptrace"
	"os"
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
