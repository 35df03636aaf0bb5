package ebpf

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kvscope/kvscope/ebpf/ebpftest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

const tracerVariable = "KVSCOPE_TEST_TRACER"

// TestMain stands in for kvscope when asked to: it reads once for each line of input.
func TestMain(m *testing.M) {
	var worker model.Worker
	var forced method
	if _, err := fmt.Sscan(os.Getenv(tracerVariable), &worker.PID, &forced); err != nil {
		os.Exit(m.Run())
	}
	tracer := New(Options{})
	if forced == perfEvents {
		tracer.method = func() (method, error) { return forced, nil }
	}
	reader := tracer.NewReader()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch traces, failure := reader.Read(context.Background(), []model.Worker{worker}); {
		case failure != nil:
			fmt.Println(failure.Reason, failure.Detail)
		default:
			fmt.Println("transfers", traces[0].Durations.Count, traces[0].Unknown)
		}
	}
}

type tracerProcess struct {
	*exec.Cmd
	orders  io.Writer
	answers *bufio.Scanner
}

func startTracer(t *testing.T, p *ebpftest.Process, m method, wrapper ...string) *tracerProcess {
	t.Helper()
	command := slices.Concat(wrapper, os.Args[:1])
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), fmt.Sprintf("%s=%d %d", tracerVariable, p.PID, m)), os.Stderr
	orders, err := cmd.StdinPipe()
	must(t, err)
	answers, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	tracer := &tracerProcess{cmd, orders, bufio.NewScanner(answers)}
	t.Cleanup(tracer.kill)
	return tracer
}

func (p *tracerProcess) read() string {
	fmt.Fprintln(p.orders)
	p.answers.Scan()
	return p.answers.Text()
}

func (p *tracerProcess) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

func TestKillingTheTracerLeavesTheProcessRunning(t *testing.T) {
	eachMethod(t, func(t *testing.T, m method) {
		p := ebpftest.Start(t, ebpftest.Options{})
		tracer := startTracer(t, p, m)
		idle := tracer.read()
		equal(t, "reading", idle, "transfers 0 []")
		answer := make(chan string)
		go func() { answer <- p.Try(transfers{Count: 100_000, Threads: 2, Transport: model.TransportTCP}) }()
		testenv.Eventually(t, "transfers", func() bool { return tracer.read() != idle })
		tracer.kill()
		mentions(t, []string{<-answer}, "ok ")
		p.Transfer(transfers{})
	})
}

// asNobody starts a process of another user, on files that only that user may read.
func asNobody(t *testing.T) (p *ebpftest.Process, folder string) {
	const nobody = 65534
	folder = t.TempDir()
	must(t, os.CopyFS(folder, os.DirFS(ebpftest.Build(t, ""))))
	must(t, os.Chmod(filepath.Dir(folder), 0o755))
	must(t, os.Chmod(folder, 0o700))
	must(t, os.Chown(folder, nobody, nobody))
	attr := &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return ebpftest.Start(t, ebpftest.Options{Folder: folder, Attr: attr}), folder
}

func TestCapabilities(t *testing.T) {
	const inspect, works = "sys_ptrace dac_read_search ", ""
	eachMethod(t, func(t *testing.T, m method) {
		try := func(p *ebpftest.Process, capabilities, missing string) {
			t.Helper()
			set := "-all,+" + strings.Join(strings.Fields(capabilities), ",+")
			tracer := startTracer(t, p, m, testenv.Program(t, "setpriv"), "--bounding-set", set, "--inh-caps", "-all")
			defer tracer.kill()
			tracer.read()
			p.Transfer(transfers{})
			got := tracer.read()
			if missing == works && got != "transfers 1 []" || missing != works && (!strings.HasPrefix(got, "denied") || !strings.Contains(got, missing)) {
				t.Errorf("with %s: got %q; missing is %q", capabilities, got, missing)
			}
		}
		p, folder := asNobody(t)
		if m == perfEvents {
			try(p, inspect+"bpf perfmon", "grant kvscope CAP_SYS_ADMIN")
			try(p, inspect+"sys_admin", works)
			return
		}
		try(p, inspect+"bpf perfmon", works)
		try(p, inspect+"sys_admin", works)
		try(p, inspect+"bpf", "CAP_PERFMON")
		try(p, inspect+"perfmon", "CAP_BPF")
		try(p, "sys_ptrace bpf perfmon", "CAP_DAC_READ_SEARCH")
		try(contained(t), inspect+"bpf perfmon", works)
		try(p, "dac_read_search bpf", "CAP_SYS_PTRACE")
		try(p, "dac_read_search bpf perfmon", "CAP_SYS_PTRACE")

		// An upgrade under a running engine: the path now leads to another file.
		library := filepath.Join(folder, "libnixl.so")
		must(t, os.Remove(library))
		must(t, syscall.Mkfifo(library, 0o644))
		try(p, inspect+"bpf perfmon", "CAP_CHECKPOINT_RESTORE")
		try(p, inspect+"bpf perfmon checkpoint_restore", works)
	})
}
