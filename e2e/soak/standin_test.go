package soak

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/collectors/connector/connectortest"
	"github.com/kvscope/kvscope/e2e/soak/clock"
	"github.com/kvscope/kvscope/ebpf/ebpftest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

// blueprint is what an engine is started with.
type blueprint struct {
	Folder            string
	Role              model.Role
	Port, SideChannel int
	// Container is its Docker id, if it logs as under Docker.
	Container string
	Seed      uint64
}

func (b blueprint) logPath() string {
	if b.Container != "" {
		return filepath.Join(b.Folder, "containers", b.Container, b.Container+"-json.log")
	}
	return filepath.Join(b.Folder, fmt.Sprint(b.Port, ".log"))
}

// logLine is a line as it stands in the engine's log file.
func (b blueprint) logLine(at time.Time, level, message string) []byte {
	line := fmt.Appendf(nil, "(EngineCore pid=7) %s %s [worker.py:1] %s\n", level, at.Format("01-02 15:04:05"), message)
	if b.Container == "" {
		return line
	}
	return fmt.Appendf(nil, `{"log":%q,"stream":"stdout","time":%q}`+"\n", line, at.UTC().Format(time.RFC3339Nano))
}

// order is a line on an engine's standard input. It answers each with its worker's PID.
type order string

const (
	ping            order = "ping"
	mend            order = "mend"
	reopenLog       order = "reopen the log"
	neverAnswer     order = "never answer"
	dropParameters  order = "parameters dropped"
	failTransfers   order = "transfers fail"
	hangTransfers   order = "transfers hang"
	failHandshakes  order = "hashes differ"
	strandRequests  order = "requests stranded"
	dropSideChannel order = "side channel closed"
	loseDevice      order = "device missing"
)

const (
	answersFD = 3
	// workerFolder holds the stand-in for NIXL, and gives its process a title.
	workerFolder = "VLLM::Worker"
	lease        = 3 * time.Minute
)

// standIn is an engine from the inside: a launcher that serves simulated metrics, a Python
// engine core with the connector, and a worker that calls NIXL.
type standIn struct {
	blueprint
	t      *testing.T
	clock  *clock.Clock
	log    *os.File
	live   *simulate.Live
	core   *connectortest.Worker
	worker *ebpftest.Process
	// channel is nil while it is closed.
	channel net.Listener
	fault   order
	silent  atomic.Bool
	steps   int
	// page is as of the last step, when the worker had made as many transfers as received counts.
	page     atomic.Pointer[metricsPage]
	received int
}

type metricsPage struct {
	text []byte
	made time.Time
}

func runStandIn(t *testing.T, plan string) {
	s := &standIn{t: t}
	must(t, json.Unmarshal([]byte(plan), &s.blueprint))
	s.start()

	orders := make(chan order)
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			orders <- order(lines.Text())
		}
	}()
	for answers, steps := os.NewFile(answersFD, "answers"), time.Tick(interval); ; {
		select {
		case next := <-orders:
			s.obey(next)
			s.step()
			fmt.Fprintln(answers, s.worker.PID)
		case <-steps:
			s.step()
		}
	}
}

func (s *standIn) start() {
	t := s.t
	unix.CloseOnExec(answersFD)
	var err error
	s.clock, err = clock.Open(s.Folder)
	must(t, err)
	if s.openLog(); s.Container != "" {
		// Only the soak's own /proc shows this.
		cgroup := s.logPath() + ".cgroup"
		must(t, os.WriteFile(cgroup, []byte("0::/docker/"+s.Container+"\n"), 0o600))
		must(t, unix.Mount(cgroup, fmt.Sprintf("/proc/%d/cgroup", os.Getpid()), "", unix.MS_BIND, ""))
	}
	s.say("INFO", "non-default args: {}")

	python := testenv.AnyPython(t)
	s.core = connectortest.Start(t, connectortest.Options{
		Command:  []string{"bash", "-c", `PYTHONHOME=${0%/bin/*} exec -a VLLM::EngineCore "$0" "$@"`, python},
		EngineID: fmt.Sprint("engine-", s.Seed), Role: kvRoles[s.Role], Lease: lease,
	})
	s.openSideChannel()
	s.worker = ebpftest.Start(t, ebpftest.Options{Folder: workerFolder})

	s.live = simulate.NewLive(s.Seed, simulate.Deployment{}, simulate.Workload{Rate: 50, MinTokens: 1000, MaxTokens: 4000, Generation: simulate.Tick})
	s.live.Do(func(p *simulate.Pair) {
		p.Decode.Started = float64(s.clock.Now().Unix())
		p.Prefill.Started = p.Decode.Started
	})
	s.step()
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", s.Port))
	must(t, err)
	go func() { panic(http.Serve(listener, s)) }()
}

// ServeHTTP waits for the next step if the last is long ago. On a busy machine the same page again and again would be a hung engine's.
func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.silent.Load() {
		<-r.Context().Done()
		return
	}
	for time.Since(s.page.Load().made) > 2*interval && r.Context().Err() == nil {
		time.Sleep(interval / 10)
	}
	_, _ = w.Write(s.page.Load().text)
}

var kvRoles = map[model.Role]string{model.RolePrefill: "kv_producer", model.RoleDecode: "kv_consumer"}

func (s *standIn) openLog() {
	s.log.Close()
	var err error
	s.log, err = os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if must(s.t, err); s.Container == "" {
		must(s.t, unix.Dup3(int(s.log.Fd()), unix.Stdout, 0))
		must(s.t, unix.Dup3(int(s.log.Fd()), unix.Stderr, 0))
	}
}

// openSideChannel listens in the launcher. vLLM's engine core does so itself, but only
// when it has been in sight for long, which a stand-in does not wait for.
func (s *standIn) openSideChannel() {
	if s.channel != nil {
		return
	}
	channel, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", s.SideChannel))
	must(s.t, err)
	s.channel = channel
	go func() {
		if _, err := channel.Accept(); err == nil {
			panic("the side channel got a connection")
		}
	}()
}

func (s *standIn) say(level, message string) {
	_, err := s.log.Write(s.logLine(s.clock.Now(), level, message))
	must(s.t, err)
}

func (s *standIn) simulate(fault simulate.Fault) {
	s.live.Do(func(p *simulate.Pair) { p.SetFault(fault, 1) })
}

func (s *standIn) obey(next order) {
	switch next {
	case ping:
		return
	case reopenLog:
		s.openLog()
		return
	case mend:
		s.silent.Store(false)
		s.simulate(simulate.None)
		s.worker.Finish(ebpftest.Succeed)
		s.core.Run("release(list(worker._reqs_to_send))")
		s.openSideChannel()
	case neverAnswer:
		s.silent.Store(true)
	case dropParameters:
		s.simulate(simulate.ParamsNotForwarded)
	case failTransfers:
		s.simulate(simulate.TransferFails)
	case failHandshakes:
		s.simulate(simulate.RequestDropped) // no KV moves
	case strandRequests:
		s.core.Hold(lease, "queued")
		s.core.Run("hold([f'lost-%d-{n}' for n in range(12)], -60)", s.steps)
	case dropSideChannel:
		must(s.t, s.channel.Close())
		s.channel = nil
	case loseDevice:
		s.say("WARNING", "network device 'mlx5_9:1' is not available")
	default:
	}
	s.fault = next
}

// step is a moment's work for each of the processes, so it also shows that all are alive.
func (s *standIn) step() {
	s.steps++
	s.say("INFO", `127.0.0.1:1 - "POST /v1/completions HTTP/1.1" 200 OK`)
	if s.Role == model.RolePrefill {
		s.core.Run("release([id for id in worker._reqs_to_send if id.startswith('sound')]); hold([f'sound-%d-{n}' for n in range(10)], %v)", s.steps, lease.Seconds())
	}
	// A new peer now and then, as in a fleet that is being replaced.
	peer := fmt.Sprint("peer-", s.Seed%1000+uint64(s.steps/100))
	switch s.fault {
	case hangTransfers:
		s.worker.Transfer(ebpftest.Transfers{Peer: peer, Outcome: ebpftest.Hang})
	case failHandshakes:
		s.say("ERROR", "Handshake with prefill-1 failed")
		s.say("ERROR", "RuntimeError: NIXL compatibility hash mismatch. Local: aaa, Remote: bbb.")
	default:
	}
	// kvscope sets traced descriptors against the page's tokens, so the two keep in step, as a real engine's do.
	var page []byte
	before := s.received
	s.live.Do(func(p *simulate.Pair) {
		page = map[model.Role]*simulate.Engine{model.RolePrefill: p.Prefill, model.RoleDecode: p.Decode}[s.Role].Page()
		s.received = p.Decode.Received
	})
	if s.Role == model.RoleDecode && s.received > before {
		s.worker.Transfer(ebpftest.Transfers{Peer: peer, Count: s.received - before, Descriptors: 32})
	}
	s.page.Store(&metricsPage{page, time.Now()})
}
