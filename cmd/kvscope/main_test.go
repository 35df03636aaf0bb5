package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

const anyPort = "127.0.0.1:0"

// Under the name kvscope, the test binary is the real program.
func TestMain(m *testing.M) {
	if os.Args[0] == "kvscope" {
		main()
	}
	// No test may find the cluster or the job that it runs in.
	for _, variable := range []string{"KUBERNETES_SERVICE_HOST", "NODE_NAME", "SLURM_JOB_ID", "SLURM_JOBID"} {
		os.Unsetenv(variable)
	}
	m.Run()
}

// process is a running kvscope.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
}

// start runs kvscope with the words of the command line.
func start(t *testing.T, format string, args ...any) *process {
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), "/proc/self/exe", strings.Fields(fmt.Sprintf(format, args...))...)}
	p.cmd.Args[0], p.cmd.Stdout, p.cmd.Stderr = "kvscope", &p.stdout, &p.stderr
	p.cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, p.cmd.Start())
	t.Cleanup(func() {
		_ = p.cmd.Wait()
		if t.Failed() {
			t.Logf("%s said:\n%s%s", p.cmd.Args, &p.stdout, &p.stderr)
		}
	})
	return p
}

// exits waits for the process to end with the code.
func (p *process) exits(code int) *process {
	p.t.Helper()
	_ = p.cmd.Wait()
	if p.cmd.ProcessState.ExitCode() != code {
		p.t.Fatalf("%s ended with %v, want exit status %d", p.cmd.Args, p.cmd.ProcessState, code)
	}
	return p
}

func (p *process) signal(signal os.Signal) *process {
	must(p.t, p.cmd.Process.Signal(signal))
	return p
}

// logs waits for a match in the log, and returns it with its groups.
func (p *process) logs(pattern string) (match []string) {
	p.t.Helper()
	testenv.Eventually(p.t, "the log to match "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.stderr.String())
		return match != nil
	})
	return match
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(text []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(text)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// contains checks that text has the parts, in this order.
func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		_, rest, found = strings.Cut(rest, part)
		if !found {
			t.Errorf("%q is missing, or out of order, in:\n%s", part, text)
			return
		}
	}
}

func lacks(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Errorf("%q should not be in:\n%s", part, text)
	}
}

// write replaces a file at once, as a ConfigMap does, and returns its path.
func write(t *testing.T, path, content string) string {
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path+".new", []byte(content), 0o600))
	must(t, os.Rename(path+".new", path))
	return path
}

var workload = simulate.Workload{Rate: 50, MinTokens: 400, MaxTokens: 4000, Generation: 100 * time.Millisecond}

func setFault(live *simulate.Live, fault simulate.Fault) {
	live.Do(func(p *simulate.Pair) { p.SetFault(fault, 1) })
}

func TestUsage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	trap := discovertest.Bind(t, anyPort).Trap()
	engine := fmt.Sprint("--no-discover --engine 127.0.0.1:", trap.Port)
	check := "--config.check " + engine
	for _, test := range []struct {
		args string
		code int
		says string
	}{
		{"--help", 0, "replay"},
		{"--version", 0, "kvscope, version"},
		{check, 0, "valid"},
		{"--config.check --discover=false", 2, "nothing to watch"},
		{"replay --bogus", 2, "see kvscope --help"},
		{"--config.check --no-discover", 2, "nothing to watch"},
		{check + ",role=both", 2, "unknown role"},
		{check + " --interval 1ms", 2, "at least 100ms"},
		{check + " --collector.vllm.timeout 0s", 2, "above zero"},
		{check + " --config.file " + write(t, dir+"/kvscope.yml", "treshold: 1"), 2, `unknown key "treshold"`},
		{check + " --web.config.file " + write(t, dir+"/web.yml", "basic_auth_users: {me: plain}"), 2, "--web.config.file"},
		{"record --duration=-1s " + engine + " " + dir + "/new", 2, "negative"},
		{"record " + engine + " " + dir, 2, "not empty"},
		{"demo --interval 0s --web.listen-address " + anyPort, 2, "at least 100ms"},
	} {
		p := start(t, "%s", test.args).exits(test.code)
		contains(t, p.stdout.String()+p.stderr.String(), test.says)
	}
}

func TestPortInUse(t *testing.T) {
	t.Parallel()
	taken := discovertest.Bind(t, anyPort).Trap()
	serve := start(t, "serve --path.procfs %s --web.listen-address 127.0.0.1:%d", t.TempDir(), taken.Port).exits(2)
	contains(t, serve.stderr.String(), "address already in use")
	demo := start(t, "demo --web.listen-address 127.0.0.1:%d", taken.Port).exits(2)
	contains(t, demo.stderr.String(), "address already in use", "choose another port")
}

func TestDemo(t *testing.T) {
	t.Parallel()
	p := start(t, "demo --once --interval 300ms --web.listen-address %s", anyPort).exits(0)
	contains(t, p.stdout.String(),
		"simulated", "[########################]",
		"Simulated fault", "CRITICAL  transfer_stopped / params_not_issued  on simulated-decode",
		"Simulated fix", "CLEARED  transfer_stopped on simulated-decode",
		"Simulated fault", "CRITICAL  blocks_stranded / never_claimed  on simulated-prefill", "CLEARED  blocks_stranded",
		"Simulated fault", "WARNING  transport_degraded / tcp_fallback  on simulated-decode", "CLEARED  transport_degraded")
}
