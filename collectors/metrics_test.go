package collectors

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
	"github.com/kvscope/kvscope/internal/watch"
)

const anyPort = "127.0.0.1:0"

// fakeEngine is a vLLM server that a test can restart and hold up.
type fakeEngine struct {
	started, scrapes, versionsAsked atomic.Int64
	// gate, if set, holds each page until it is closed.
	gate chan struct{}
}

func (e *fakeEngine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/version" {
		e.versionsAsked.Add(1)
		fmt.Fprintf(w, `{"version":"0.%d"}`, e.started.Load())
		return
	}
	e.scrapes.Add(1)
	if e.gate != nil {
		select {
		case <-e.gate:
		case <-r.Context().Done():
		}
	}
	fmt.Fprintf(w, "process_start_time_seconds %d\nvllm:num_requests_running{model_name=\"qwen\"} 1\n", e.started.Load())
}

func serve(t *testing.T, handler http.Handler) *discovertest.Socket {
	return discovertest.Bind(t, anyPort).Serve(handler)
}

func specs(t *testing.T, format string, args ...any) []watch.Spec {
	var specs []watch.Spec
	for text := range strings.FieldsSeq(fmt.Sprintf(format, args...)) {
		spec, err := watch.ParseSpec(text, "node")
		must(t, err)
		specs = append(specs, spec)
	}
	return specs
}

// watching is a running Watcher.
type watching struct {
	t      *testing.T
	latest atomic.Pointer[watch.Round]
}

func start(t *testing.T, options watch.Options) *watching {
	options.Node, options.Logger = "node", slog.New(slog.DiscardHandler)
	options.Sources = watch.Sources{Metrics()}
	options.Interval, options.Timeout = 30*time.Millisecond, cmp.Or(options.Timeout, time.Hour)
	watcher, err := watch.New(options)
	must(t, err)

	w, done := &watching{t: t}, make(chan error)
	go func() {
		done <- watcher.Run(t.Context(), func(round watch.Round) error {
			w.latest.Store(&round)
			return nil
		})
	}()
	t.Cleanup(func() { must(t, <-done) })
	return w
}

// until returns the first round that it sees of which done is true.
func (w *watching) until(what string, done func(watch.Round) bool) watch.Round {
	w.t.Helper()
	var round *watch.Round
	testenv.Eventually(w.t, what, func() bool {
		round = w.latest.Load()
		return round != nil && done(*round)
	})
	return *round
}

// await waits for servers of these names, each "up" or down for the reason given.
func (w *watching) await(format string, args ...any) []watch.Server {
	w.t.Helper()
	want := fmt.Sprintf(format, args...)
	return w.until(want, func(round watch.Round) bool { return states(round.Servers) == want }).Servers
}

// pass lets some rounds go by.
func (w *watching) pass() (round watch.Round) {
	for range 4 {
		before := round.Time
		round = w.until("another round", func(round watch.Round) bool { return round.Time.After(before) })
	}
	return round
}

func states(servers []watch.Server) string {
	var states []string
	for _, server := range servers {
		state := "up"
		if !server.Metrics.Up() {
			state = string(cmp.Or(server.Metrics.Failure, &model.Failure{Reason: "down without a reason"}).Reason)
		}
		states = append(states, server.Name+" "+state)
	}
	return strings.Join(states, ", ")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestBadEnginesDisturbNoOther(t *testing.T) {
	good, hung := new(fakeEngine), &fakeEngine{gate: make(chan struct{})}
	trap := discovertest.Bind(t, anyPort).Trap()
	w := start(t, watch.Options{Specs: specs(t, "127.0.0.1:%d,name=hung 127.0.0.1:%d,name=closed 127.0.0.1:%d,name=moved 127.0.0.1:%d,name=good",
		serve(t, hung).Port,
		discovertest.Bind(t, anyPort).Port,
		serve(t, http.RedirectHandler(fmt.Sprint("http://127.0.0.1:", trap.Port), http.StatusFound)).Port,
		serve(t, good).Port,
	)})
	first := w.await("hung starting, closed unreachable, moved redirect, good up")[3].Metrics.Time
	w.until("a newer reading", func(round watch.Round) bool {
		return round.Servers[3].Metrics.Time.After(first) && hung.scrapes.Load() > 0
	})
	w.pass()
	equal(t, "requests to the hung engine", hung.scrapes.Load(), 1)
}

func TestAHungEngineTimesOut(t *testing.T) {
	hung := serve(t, &fakeEngine{gate: make(chan struct{})})
	start(t, watch.Options{Specs: specs(t, "127.0.0.1:%d,name=hung", hung.Port), Timeout: 50 * time.Millisecond}).await("hung timeout")
}

func TestLateReplyIsUsed(t *testing.T) {
	slow := &fakeEngine{gate: make(chan struct{})}
	w := start(t, watch.Options{Specs: specs(t, "127.0.0.1:%d,name=slow", serve(t, slow).Port)})
	late := w.pass().Time
	slow.gate <- struct{}{} // this reply alone
	if asked := w.await("slow up")[0].Metrics.Time; !asked.Before(late) {
		t.Errorf("the reading is dated %v, and not by the round that asked for it", asked)
	}
}

func TestVersionIsAskedOncePerStart(t *testing.T) {
	e := new(fakeEngine)
	w := start(t, watch.Options{Specs: specs(t, "127.0.0.1:%d,name=e", serve(t, e).Port)})
	equal(t, "version", w.await("e up")[0].Version, "0.0")
	w.pass()
	equal(t, "requests for the version", e.versionsAsked.Load(), 1)

	e.started.Store(30)
	w.until("the new version", func(round watch.Round) bool { return round.Servers[0].Version == "0.30" })
}

func TestNothingIsSentWhileTheCollectorIsOff(t *testing.T) {
	trap := discovertest.Bind(t, anyPort).Trap()
	start(t, watch.Options{Specs: specs(t, "127.0.0.1:%d,name=e", trap.Port), Off: map[string]bool{model.SourceVLLM: true}}).await("e disabled")
}

func TestFoundEngineComesAndGoes(t *testing.T) {
	node, socket := discovertest.NewNode(t), discovertest.Bind(t, anyPort)
	trap := discovertest.Bind(t, anyPort).Trap()
	w := start(t, watch.Options{Discover: true, ProcPath: node.Proc})
	launcher := node.Start("vllm serve qwen --port %d --ssl-certfile tls.crt", socket.Port).Hold(socket)
	core := launcher.Spawn("VLLM::EngineCore").Hold(trap)
	w.await("node:%d starting", socket.Port)

	socket.ServeTLS(new(fakeEngine))
	equal(t, "version", w.await("node:%d up", socket.Port)[0].Version, "0.0")

	launcher.Exit()
	w.await("node:pid%d no_http", core.PID)
	core.Exit()
	w.await("")
}

func TestDynamoIsNotAskedItsVersion(t *testing.T) {
	node, e := discovertest.NewNode(t), new(fakeEngine)
	socket := serve(t, e)
	node.Env = []string{fmt.Sprint("DYN_SYSTEM_PORT=", socket.Port)}
	node.Start("python3 -m dynamo.vllm").Hold(socket)
	start(t, watch.Options{Discover: true, ProcPath: node.Proc}).await("node:%d up", socket.Port)
	equal(t, "requests for the version", e.versionsAsked.Load(), 0)
}

func TestNamedEngineIsMergedWithItsProcess(t *testing.T) {
	node, socket := discovertest.NewNode(t), discovertest.Bind(t, anyPort)
	w := start(t, watch.Options{Discover: true, ProcPath: node.Proc, Specs: specs(t, "127.0.0.1:%d,name=d,role=decode,pool=p", socket.Port)})
	w.await("d unreachable")
	launcher := node.Start("vllm serve qwen --port %d -tp 2", socket.Port).Hold(socket)
	w.await("d starting")

	socket.Serve(new(fakeEngine))
	server := w.await("d up")[0]
	equal(t, "role, pool, PID and TP", []any{server.Role, server.Pool, server.PID, server.Settings.TensorParallel}, []any{model.RoleDecode, "p", launcher.PID, 2})

	launcher.Exit()
	server = w.until("the process to leave", func(round watch.Round) bool { return round.Servers[0].PID == 0 }).Servers[0]
	equal(t, "model, which names its pool", server.Settings.Model, "qwen")
}

func TestPIDIsTakenOnTrust(t *testing.T) {
	node, proxy := discovertest.NewNode(t), serve(t, new(fakeEngine))
	script := node.Start("python3 my_server.py -tp 2")
	node.Start("vllm serve other")
	w := start(t, watch.Options{ProcPath: node.Proc, Specs: specs(t, "127.0.0.1:%d,name=e,pid=%d", proxy.Port, script.PID)})
	round := w.until("the process", func(round watch.Round) bool { return round.Servers[0].PID == script.PID })
	equal(t, "TP", round.Servers[0].Settings.TensorParallel, 2)
	w.await("e up")
}

func TestStuckDiscoveryDelaysOnlyItself(t *testing.T) {
	// Reading a FIFO blocks, as reading from /proc does for a process that is stuck in the kernel.
	proc := t.TempDir()
	must(t, os.Mkdir(proc+"/1", 0o700))
	must(t, syscall.Mkfifo(proc+"/1/stat", 0o600))
	options := watch.Options{Discover: true, ProcPath: proc, Specs: specs(t, "127.0.0.1:%d,name=e", serve(t, new(fakeEngine)).Port)}
	w := start(t, options)
	equal(t, "discovery is up before any scan", w.pass().Sources[model.SourceDiscovery] == nil, false)
	w.await("e up")
	w.until("discovery to time out", func(round watch.Round) bool {
		return round.Sources[model.SourceDiscovery].Reason == model.ReasonTimeout
	})

	fifo, err := os.OpenFile(proc+"/1/stat", os.O_WRONLY, 0)
	must(t, err)
	must(t, errors.Join(os.RemoveAll(proc+"/1"), fifo.Close()))
	w.until("discovery to recover", func(round watch.Round) bool { return round.Sources[model.SourceDiscovery] == nil })
}

func TestAMissingTokenFileIsRefused(t *testing.T) {
	err := CheckSpec(specs(t, "localhost:8000,token-file=%s/absent", t.TempDir())[0])
	if err == nil || !strings.Contains(err.Error(), "token file") {
		t.Errorf("got %v, want an error about the token file", err)
	}
}
