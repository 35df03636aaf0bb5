package soak

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/kvscope/kvscope/ebpf/ebpftest"
	"github.com/kvscope/kvscope/internal/testenv"
)

// The test binary runs again inside the namespaces, and also plays the engines. These variables say which, and how.
const (
	engineVariable = "KVSCOPE_SOAK_ENGINE"
	binaryVariable = "KVSCOPE_SOAK_BINARY"
)

func TestMain(m *testing.M) {
	if os.Getenv(engineVariable) != "" {
		os.Args = []string{os.Args[0], "-test.run=^TestSoak$"} // /proc still shows vLLM's
	}
	os.Exit(m.Run())
}

// isolate runs the test again where it sees no other process, network or mount. All that it starts ends with it.
func isolate(t *testing.T) {
	ebpftest.NeedRoot(t)
	testenv.AnyPython(t)
	testenv.Program(t, "prometheus")
	ebpftest.Build(t, "")
	unshare, flags := testenv.Program(t, "unshare"), []string{"--pid", "--net", "--uts", "--mount-proc", "--fork", "--kill-child"}
	if output, err := exec.Command(unshare, append(flags, "true")...).CombinedOutput(); err != nil {
		testenv.Missing(t, "namespaces cannot be made here: %s", output)
	}
	// The shell stays, to reap orphans.
	script := testenv.Program(t, "ip") + ` link set lo up && "$@"; exit $?`
	child := exec.CommandContext(t.Context(), unshare, append(flags, "sh", "-c", script, "sh", os.Args[0],
		"-test.run=^TestSoak$", fmt.Sprint("-test.v=", testing.Verbose()), fmt.Sprint("-seed=", *seed), fmt.Sprint("-length=", *length))...)
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), binaryVariable+"="+build(t)), t.Output(), t.Output()
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := child.Run(); err != nil {
		t.Fatalf("with -seed=%d: %v", *seed, err)
	}
}

// build makes the binary with the soak's clock, and with the race detector if the test has it.
func build(t *testing.T) string {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	binary := filepath.Join(t.TempDir(), "kvscope")
	output, err := exec.Command("go", "build", "-tags=soak", fmt.Sprint("-race=", race), "-o", binary, filepath.Join(testenv.Root(), "cmd", "kvscope")).CombinedOutput()
	if err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return binary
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
