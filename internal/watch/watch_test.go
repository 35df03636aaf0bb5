package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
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
	if e.scrapes.Add(1); e.gate != nil {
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

func specs(t *testing.T, format string, args ...any) []Spec {
	var specs []Spec
	for text := range strings.FieldsSeq(fmt.Sprintf(format, args...)) {
		spec, err := ParseSpec(text, "node")
		must(t, err)
		specs = append(specs, spec)
	}
	return specs
}

// watching is a running Watcher.
type watching struct {
	t      *testing.T
	latest atomic.Pointer[Round]
}

func start(t *testing.T, options Options) *watching {
	options.Node, options.Logger = "node", slog.New(slog.DiscardHandler)
	options.Interval, options.Timeout = 30*time.Millisecond, cmp.Or(options.Timeout, time.Hour)
	watcher, err := New(options)
	must(t, err)

	w, done := &watching{t: t}, make(chan error)
	go func() {
		done <- watcher.Run(t.Context(), func(round Round) error {
			w.latest.Store(&round)
			return nil
		})
	}()
	t.Cleanup(func() { must(t, <-done) })
	return w
}

// until returns the first round that it sees of which done is true.
func (w *watching) until(what string, done func(Round) bool) Round {
	w.t.Helper()
	var round *Round
	testenv.Eventually(w.t, what, func() bool {
		round = w.latest.Load()
		return round != nil && done(*round)
	})
	return *round
}

// await waits for servers of these names, each "up" or down for the reason given.
func (w *watching) await(format string, args ...any) []Server {
	w.t.Helper()
	want := fmt.Sprintf(format, args...)
	return w.until(want, func(round Round) bool { return states(round.Servers) == want }).Servers
}

// pass lets some rounds go by.
func (w *watching) pass() (round Round) {
	for range 4 {
		before := round.Time
		round = w.until("another round", func(round Round) bool { return round.Time.After(before) })
	}
	return round
}

func states(servers []Server) string {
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
	w := start(t, Options{Specs: specs(t, "127.0.0.1:%d,name=hung 127.0.0.1:%d,name=closed 127.0.0.1:%d,name=moved 127.0.0.1:%d,name=good",
		serve(t, hung).Port,
		discovertest.Bind(t, anyPort).Port,
		serve(t, http.RedirectHandler(fmt.Sprint("http://127.0.0.1:", trap.Port), http.StatusFound)).Port,
		serve(t, good).Port,
	)})
	first := w.await("hung starting, closed unreachable, moved redirect, good up")[3].Metrics.Time
	w.until("a newer reading", func(round Round) bool { return round.Servers[3].Metrics.Time.After(first) && hung.scrapes.Load() > 0 })
	w.pass()
	equal(t, "requests to the hung engine", hung.scrapes.Load(), 1)
}

func TestTimeout(t *testing.T) {
	hung := serve(t, &fakeEngine{gate: make(chan struct{})})
	start(t, Options{Specs: specs(t, "127.0.0.1:%d,name=hung", hung.Port), Timeout: 50 * time.Millisecond}).await("hung timeout")
}

func TestLateReplyIsUsed(t *testing.T) {
	slow := &fakeEngine{gate: make(chan struct{})}
	w := start(t, Options{Specs: specs(t, "127.0.0.1:%d,name=slow", serve(t, slow).Port)})
	late := w.pass().Time
	slow.gate <- struct{}{} // this reply alone
	if asked := w.await("slow up")[0].Metrics.Time; !asked.Before(late) {
		t.Errorf("the reading is dated %v, and not by the round that asked for it", asked)
	}
}

func TestVersionIsAskedOncePerStart(t *testing.T) {
	e := new(fakeEngine)
	w := start(t, Options{Specs: specs(t, "127.0.0.1:%d,name=e", serve(t, e).Port)})
	equal(t, "version", w.await("e up")[0].Version, "0.0")
	w.pass()
	equal(t, "requests for the version", e.versionsAsked.Load(), 1)

	e.started.Store(30)
	w.until("the new version", func(round Round) bool { return round.Servers[0].Version == "0.30" })
}

func TestCollectorTurnedOff(t *testing.T) {
	trap := discovertest.Bind(t, anyPort).Trap()
	start(t, Options{Specs: specs(t, "127.0.0.1:%d,name=e", trap.Port), NoVLLM: true}).await("e disabled")
}

func TestNewErrors(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for want, options := range map[string]Options{
		"both called node:8000": {Specs: specs(t, "localhost:8000 127.0.0.1:8000")},
		"token file":            {Specs: specs(t, "localhost:8000,token-file=%s", absent)},
		"--path.procfs":         {Discover: true, ProcPath: absent},
	} {
		if _, err := New(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestRunEndsWithItsUser(t *testing.T) {
	watcher, err := New(Options{Interval: time.Hour, Links: LinkOptions{NoRDMA: true}})
	must(t, err)
	if err := watcher.Run(context.Background(), func(Round) error { return syscall.ENOSPC }); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v, want the user's error", err)
	}
}

func TestFoundEngineComesAndGoes(t *testing.T) {
	node, socket := discovertest.NewNode(t), discovertest.Bind(t, anyPort)
	trap := discovertest.Bind(t, anyPort).Trap()
	w := start(t, Options{Discover: true, ProcPath: node.Proc})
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
	start(t, Options{Discover: true, ProcPath: node.Proc}).await("node:%d up", socket.Port)
	equal(t, "requests for the version", e.versionsAsked.Load(), 0)
}

func TestNamedEngineIsMergedWithItsProcess(t *testing.T) {
	node, socket := discovertest.NewNode(t), discovertest.Bind(t, anyPort)
	w := start(t, Options{Discover: true, ProcPath: node.Proc, Specs: specs(t, "127.0.0.1:%d,name=d,role=decode,pool=p", socket.Port)})
	w.await("d unreachable")
	launcher := node.Start("vllm serve qwen --port %d -tp 2", socket.Port).Hold(socket)
	w.await("d starting")

	socket.Serve(new(fakeEngine))
	server := w.await("d up")[0]
	equal(t, "role, pool, PID and TP", []any{server.Role, server.Pool, server.PID, server.Settings.TensorParallel}, []any{model.RoleDecode, "p", launcher.PID, 2})

	launcher.Exit()
	server = w.until("the process to leave", func(round Round) bool { return round.Servers[0].PID == 0 }).Servers[0]
	equal(t, "model, which names its pool", server.Settings.Model, "qwen")
}

func TestPIDIsTakenOnTrust(t *testing.T) {
	node, proxy := discovertest.NewNode(t), serve(t, new(fakeEngine))
	script := node.Start("python3 my_server.py -tp 2")
	node.Start("vllm serve other")
	w := start(t, Options{ProcPath: node.Proc, Specs: specs(t, "127.0.0.1:%d,name=e,pid=%d", proxy.Port, script.PID)})
	round := w.until("the process", func(round Round) bool { return round.Servers[0].PID == script.PID })
	equal(t, "TP", round.Servers[0].Settings.TensorParallel, 2)
	w.await("e up")
}

func TestPick(t *testing.T) {
	node, socket := discovertest.NewNode(t), serve(t, new(fakeEngine))
	node.Start("vllm serve stuck --port %d", socket.Port)
	core := node.Start("vllm serve qwen --port %d", socket.Port).Hold(socket).Spawn("VLLM::EngineCore")
	scanner, err := discover.NewScanner(node.Proc, "node")
	must(t, err)
	servers, err := scanner.Scan(discover.Query{Trusted: []int{core.PID}})
	must(t, err)
	servers = append(servers, discover.Server{Outside: netip.MustParseAddrPort("203.0.113.1:8000"), Identity: model.Identity{Name: "203.0.113.1:8000", PID: 1}}) // a pod that loads

	const none, listening, pod = -1, 1, 2
	for text, want := range map[string]int{
		fmt.Sprint("localhost:", socket.Port):              listening,
		fmt.Sprint("0.0.0.0:", socket.Port):                listening,
		fmt.Sprint("203.0.113.1:", socket.Port):            none,
		fmt.Sprint("llm.example,pid=", core.PID):           listening,
		fmt.Sprintf("localhost:%d,pid=%d", socket.Port, 2): none,
		"203.0.113.1:8000,name=pod":                        pod,
	} {
		equal(t, text, specs(t, "%s", text)[0].pick(servers), want)
	}
}

// A restart can fall between two scans, and during a scrape.
func TestSuccessorInheritsNoReading(t *testing.T) {
	node, socket := discovertest.NewNode(t), serve(t, new(fakeEngine))
	node.Start("vllm serve old --port %d", socket.Port).Hold(socket)
	node.Start("vllm serve new --port %d", socket.Port).Hold(socket)
	scanner, err := discover.NewScanner(node.Proc, "node")
	must(t, err)
	servers, err := scanner.Scan(discover.Query{})
	must(t, err)

	logger, e := slog.New(slog.DiscardHandler), foundTarget("e")
	scrape := func() (finish func()) { return e.beginScrape(time.Now(), &Options{Logger: logger})(t.Context()) }
	expect := func(want string) {
		t.Helper()
		equal(t, "state", states([]Server{{Server: e.Server}}), want)
	}
	e.attach(servers[0], logger)
	scrape()()
	expect("e up")
	late := scrape()
	e.attach(servers[1], logger)
	expect("e starting")
	late()
	expect("e starting")
	scrape()()
	expect("e up")
}

func TestStuckDiscoveryDelaysOnlyItself(t *testing.T) {
	// Reading a FIFO blocks, as reading from /proc does for a process that is stuck in the kernel.
	proc := t.TempDir()
	must(t, os.Mkdir(proc+"/1", 0o700))
	must(t, syscall.Mkfifo(proc+"/1/stat", 0o600))
	options := Options{Discover: true, ProcPath: proc, Specs: specs(t, "127.0.0.1:%d,name=e", serve(t, new(fakeEngine)).Port)}
	watcher, err := New(options)
	must(t, err)
	equal(t, "discovery is up before any scan", watcher.round(time.Now()).Sources[model.SourceDiscovery] == nil, false)

	w := start(t, options)
	w.await("e up")
	w.until("discovery to time out", func(round Round) bool { return round.Sources[model.SourceDiscovery].Reason == model.ReasonTimeout })

	fifo, err := os.OpenFile(proc+"/1/stat", os.O_WRONLY, 0)
	must(t, err)
	must(t, errors.Join(os.RemoveAll(proc+"/1"), fifo.Close()))
	w.until("discovery to recover", func(round Round) bool { return round.Sources[model.SourceDiscovery] == nil })
}

func TestRoundsOutlastSettingTheClock(t *testing.T) {
	for _, set := range []time.Duration{-3 * time.Hour, 3 * time.Hour} {
		for recording, wantWall := range map[bool]time.Duration{false: set + time.Minute, true: time.Minute} {
			now := time.Now()
			watcher, err := New(Options{KeepPages: recording, Now: func() time.Time { return now }})
			must(t, err)
			before := watcher.roundTime()
			now = testenv.ClockSet(now.Add(time.Minute), set)
			after := watcher.roundTime()
			equal(t, "time between the rounds", after.Sub(before), time.Minute)
			equal(t, fmt.Sprint("wall time between them, recording ", recording), after.UnixMilli()-before.UnixMilli(), wantWall.Milliseconds())
		}
	}
}
