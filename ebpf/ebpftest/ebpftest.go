// Package ebpftest runs a process that makes transfers as vLLM does, on a stand-in
// with NIXL's symbols and layouts or on a real NIXL. It serves only kvscope's tests.
package ebpftest

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec" //nolint:depguard // only tests import this package
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

// NeedRoot ends a test that may not attach probes.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		testenv.Missing(t, "attaching probes needs root")
	}
}

// Options describe a process. The zero value has loaded the stand-in and its UCX backend.
type Options struct {
	Variant Variant
	// Folder holds a copy of what Build made, to run instead.
	Folder string
	// Late leaves it to the test to call Import and Load.
	Late bool
	// Wrapper is a command that execs its further arguments.
	Wrapper []string
	Attr    *syscall.SysProcAttr
	Env     []string
}

// Process lasts until the end of the test.
type Process struct {
	PID int

	t       testing.TB
	cmd     *exec.Cmd
	orders  io.Writer
	answers *bufio.Scanner
}

// Start runs a process. It ends the test if that could not trace it.
func Start(t testing.TB, options Options) *Process {
	t.Helper()
	NeedRoot(t)
	if options.Folder == "" {
		options.Folder = Build(t, options.Variant)
	}
	command := slices.Concat(options.Wrapper, []string{"/bin/sh", "-c", `echo ok 0; read _ && exec "$0"`, filepath.Join(options.Folder, "driver")})
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = slices.Concat(os.Environ(), []string{"UCX_NET_DEVICES=lo", "UCX_TLS=tcp", "UCX_LOG_FILE=stderr"}, options.Env)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, options.Attr
	orders, err := cmd.StdinPipe()
	must(t, err)
	answers, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	p := &Process{PID: cmd.Process.Pid, t: t, cmd: cmd, orders: orders, answers: bufio.NewScanner(answers)}
	t.Cleanup(p.Kill)
	p.expectOK(p.answer())
	if !options.Late {
		p.Import()
		p.Load("UCX")
	}
	return p
}

// Worker returns the process as discovery would.
func (p *Process) Worker() model.Worker { return model.Worker{PID: p.PID} }

// Import makes a late process map libnixl.
func (p *Process) Import() {
	p.t.Helper()
	p.expectOK(p.ask("\nping"))
}

// Load makes the process's agent, on the backend UCX or, with the stand-in, OTHER. Peers that come after use it too.
func (p *Process) Load(backend string) {
	p.t.Helper()
	p.expectOK(p.ask("load " + backend))
}

// Kill ends the process, and frees its PID.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// Outcome is how a transfer ends. A real NIXL can only Succeed, Hang or be Silent.
type Outcome string

// Outcomes.
const (
	Succeed Outcome = "succeed"
	// Hang leaves it open until Finish. It needs a single thread.
	Hang Outcome = "hang"
	// Silent succeeds, but is released without a call for its telemetry.
	Silent Outcome = "silent"
	// Fail, Disconnect and Vanish end in the statuses backend, remote_disconnect and not_found.
	Fail       Outcome = "fail"
	Disconnect Outcome = "disconnect"
	Vanish     Outcome = "vanish"
	// Refuse makes no request at all, as when the peer is known to be dead.
	Refuse Outcome = "refuse"
)

// Call is the function that makes a request.
type Call string

// Calls. Only the stand-in has MakeFromSpans, and Create does not merge.
const (
	Make          Call = "make"
	MakeFromSpans Call = "span"
	Create        Call = "create"
)

// Transfers are alike. The zero value is one successful read of 4096 bytes from "peer".
type Transfers struct {
	// Peer has no white space. The stand-in's handshake with "unreachable" fails.
	Peer      string
	Operation model.Operation
	Outcome   Outcome
	Call      Call
	// Count is shared among Threads. Each makes Batch requests before it posts them.
	Count, Threads, Batch int
	// Each has Descriptors of Size bytes, of which every Adjacent merge into one.
	Descriptors, Size, Adjacent int

	// Polls is how often the stand-in answers that a transfer is in progress.
	Polls int
	// Transport, TCP or RDMA, is hit by the stand-in once per merged descriptor, and TCP once more per transfer.
	Transport model.Transport
	// ThrowIn names a function of the stand-in, such as postXfer, that throws.
	ThrowIn string
}

// Transfer makes the transfers, and returns the CPU time that they took.
func (p *Process) Transfer(transfers Transfers) time.Duration {
	p.t.Helper()
	return p.expectOK(p.Try(transfers))
}

// Try is Transfer for what may go wrong. It returns "ok" and a number, "caught" and the exception, or "died".
func (p *Process) Try(x Transfers) string { return p.ask(x.Order()) }

// Order returns the line that asks the driver for the transfers.
func (x Transfers) Order() string {
	return fmt.Sprintln("transfer", cmp.Or(x.Peer, "peer"), cmp.Or(x.Operation, model.Read), cmp.Or(x.Call, Make),
		cmp.Or(x.Outcome, Succeed), cmp.Or(x.Transport, "-"), cmp.Or(x.ThrowIn, "-"), max(x.Count, 1), max(x.Threads, 1), max(x.Batch, 1),
		max(x.Descriptors, 1), max(x.Adjacent, 1), x.Polls, cmp.Or(x.Size, 4096))
}

// Finish ends the transfers that hang, on another thread than posted them.
func (p *Process) Finish(outcome Outcome) {
	p.t.Helper()
	p.expectOK(p.ask("finish " + string(outcome)))
}

func (p *Process) ask(order string) string {
	fmt.Fprintln(p.orders, order)
	return p.answer()
}

func (p *Process) answer() string {
	if !p.answers.Scan() {
		return "died"
	}
	return p.answers.Text()
}

func (p *Process) expectOK(answer string) time.Duration {
	p.t.Helper()
	spent, err := strconv.ParseInt(strings.TrimPrefix(answer, "ok "), 10, 64)
	if err != nil {
		p.t.Fatalf("the driver: %s", answer)
	}
	return time.Duration(spent)
}
