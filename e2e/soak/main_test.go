package soak

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/kvscope/kvscope/ebpf/ebpftest"
	"github.com/kvscope/kvscope/internal/testenv"
)

// The test binary also plays the exporter and the engines. These variables say which, and how.
const (
	exporterVariable = "KVSCOPE_SOAK_EXPORTER"
	engineVariable   = "KVSCOPE_SOAK_ENGINE"
	insideVariable   = "KVSCOPE_SOAK_INSIDE"
)

func TestMain(m *testing.M) {
	if folder := os.Getenv(exporterVariable); folder != "" {
		fmt.Fprintln(os.Stderr, runExporter(folder))
		os.Exit(1)
	}
	if os.Getenv(engineVariable) != "" {
		os.Args = []string{os.Args[0], "-test.run=^TestSoak$"} // /proc still shows vLLM's
	}
	os.Exit(m.Run())
}

// isolate runs the test again where it sees no other process, network or mount. All that it starts ends with it.
func isolate(t *testing.T) {
	ebpftest.NeedRoot(t)
	testenv.AnyPython(t)
	ebpftest.Build(t, "")
	unshare, flags := testenv.Program(t, "unshare"), []string{"--pid", "--net", "--mount-proc", "--fork", "--kill-child"}
	if output, err := exec.Command(unshare, append(flags, "true")...).CombinedOutput(); err != nil {
		testenv.Missing(t, "namespaces cannot be made here: %s", output)
	}
	// The shell stays, to reap orphans.
	script := testenv.Program(t, "ip") + ` link set lo up && "$@"; exit $?`
	child := exec.CommandContext(t.Context(), unshare, append(flags, "sh", "-c", script, "sh", os.Args[0],
		"-test.run=^TestSoak$", fmt.Sprint("-test.v=", testing.Verbose()), fmt.Sprint("-seed=", *seed), fmt.Sprint("-length=", *length))...)
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), insideVariable+"=1"), t.Output(), t.Output()
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := child.Run(); err != nil {
		t.Fatalf("with -seed=%d: %v", *seed, err)
	}
}

// again returns a command that runs the test binary under other arguments.
func again(variable, value string, argv ...string) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: argv, Env: append(os.Environ(), variable+"="+value, "GORACE=halt_on_error=1"),
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
}

var choosingPID sync.Mutex

// withPID offers pid to the next process, which start starts. A new thread of any other may be quicker.
func withPID(t *testing.T, pid int, start func()) {
	const lastPID = "/proc/sys/kernel/ns_last_pid"
	choosingPID.Lock()
	defer choosingPID.Unlock()
	before, err := os.ReadFile(lastPID)
	must(t, err)
	must(t, os.WriteFile(lastPID, []byte(strconv.Itoa(pid-1)), 0))
	start()
	must(t, os.WriteFile(lastPID, before, 0))
}

func toJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	must(t, err)
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
