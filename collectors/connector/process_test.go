package connector

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/collectors/connector/connectortest"
	"github.com/kvscope/kvscope/internal/engine/vllm"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

func awaitFailure(t *testing.T, reader *Reader, reason model.Reason, processes ...model.Worker) {
	t.Helper()
	testenv.Eventually(t, string(reason), func() bool {
		_, failure := reader.Read(t.Context(), vllm.Adapter, processes)
		return failure != nil && failure.Reason == reason
	})
}

func TestAWorkersLife(t *testing.T) {
	worker, reader := connectortest.Start(t, options{Shape: connectortest.Importing}), newReader(t)
	mustFail(t, reader, model.ReasonNoConnector, "loading", worker.Process())
	worker.Load(options{Shape: connectortest.None})
	mustFail(t, reader, model.ReasonNoConnector, "loading", worker.Process())
	worker.Run("state._KV_CONNECTOR_AGENT = Connector(OtherWorker())")
	mustFail(t, reader, model.ReasonNoConnector, "none configured", worker.Process())
	worker.Load(options{})
	mustRead(t, reader, worker.Process())

	worker.Begin(`import os; os.execvp("cat", ["cat"])`)
	awaitFailure(t, reader, model.ReasonNoConnector, worker.Process())
	worker.Kill()
	awaitFailure(t, reader, model.ReasonNoProcess, worker.Process())
}

func TestARankThatEndsFailsReadingsWhileItIsListed(t *testing.T) {
	first, second := connectortest.Start(t, options{}), connectortest.Start(t, options{TensorRank: 1})
	reader := newReader(t)
	mustRead(t, reader, first.Process(), second.Process())
	second.Kill()
	awaitFailure(t, reader, model.ReasonNoProcess, first.Process(), second.Process())
	mustFail(t, reader, model.ReasonNoProcess, fmt.Sprint(second.PID), first.Process(), second.Process())
	if got := mustRead(t, reader, first.Process()); len(got) != 1 {
		t.Errorf("got %v", got)
	}
}

func TestAProcessThatKeepsImportingDoesNotFailItsServer(t *testing.T) {
	worker, importing := connectortest.Start(t, options{}), connectortest.Start(t, options{Shape: connectortest.Importing})
	importing.Begin("i = 0\nwhile True: sys.modules[str(i := i + 1)] = sys; sys.modules.pop(str(i - 5000), None)")
	reader := newReader(t)
	for range 5 {
		if got := mustRead(t, reader, worker.Process(), importing.Process()); len(got) != 1 {
			t.Fatalf("got %v", got)
		}
	}
}

func TestAForkedCopyIsNoRank(t *testing.T) {
	worker := connectortest.Start(t, options{})
	worker.Hold(time.Minute, "released since")
	var child int
	// The child lasts for as long as its parent holds the pipe.
	worker.Run("import os\nr, w = os.pipe()\nif not (child := os.fork()): os.close(w); os.read(r, 1); os._exit(0)")
	worker.Eval(&child, "child")
	worker.Release("released since")
	if got := mustRead(t, newReader(t), model.Worker{PID: child}, worker.Process()); len(got) != 1 || got[0].HeldCount != 0 {
		t.Errorf("got %v", got)
	}
}

func TestAReusedPIDIsNotReadFromAnOldList(t *testing.T) {
	// In this procfs, PID 1 is whichever process the link leads to.
	procPath, listed := t.TempDir(), model.Worker{PID: 1}
	become := func(engineID string) *connectortest.Worker {
		worker, link := connectortest.Start(t, options{EngineID: engineID}), filepath.Join(procPath, "1")
		os.Remove(link)
		if err := os.Symlink(fmt.Sprint("/proc/", worker.PID), link); err != nil {
			t.Fatal(err)
		}
		return worker
	}
	reader := NewReader(procPath)
	defer reader.Close()
	first := become("first")
	mustRead(t, reader, listed)
	// Start times are in hundredths of a second.
	first.Run("time.sleep(0.02)")
	first.Kill()
	awaitFailure(t, newReader(t), model.ReasonNoProcess, first.Process())

	become("second")
	mustFail(t, reader, model.ReasonNoProcess, "another has its PID", listed)
	if got := mustRead(t, reader, listed)[0].Details.EngineID; got != "second" {
		t.Errorf("the next reading is of %q", got)
	}
}

func TestNoFileStaysOpen(t *testing.T) {
	worker, reader := connectortest.Start(t, options{}), newReader(t)
	open := func() (count int) {
		descriptors, _ := filepath.Glob("/proc/self/fd/*")
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); strings.HasPrefix(target+"/", fmt.Sprintf("/proc/%d/", worker.PID)) {
				count++
			}
		}
		return count
	}
	for _, forget := range []func(){reader.Close, func() { mustFail(t, reader, model.ReasonNoProcess, "") }} {
		mustRead(t, reader, worker.Process())
		mustRead(t, reader, worker.Process())
		reading := open()
		forget()
		if reading != 2 || open() != 0 {
			t.Errorf("%d files open while reading, and %d after", reading, open())
		}
	}
}

func unshare(t *testing.T, flags ...string) []string {
	t.Helper()
	command := append([]string{testenv.Program(t, "unshare"), "--fork", "--kill-child"}, flags...)
	if output, err := exec.Command(command[0], append(command[1:], "true")...).CombinedOutput(); err != nil {
		testenv.Missing(t, "namespaces need root: %s", output)
	}
	return command
}

func TestAWorkerInAContainer(t *testing.T) {
	command := unshare(t, "--pid", "--mount-proc", "--time", "--monotonic=86400")
	worker := connectortest.Start(t, options{Command: append(command, testenv.AnyPython(t))})
	worker.Run(`hold([str(i) for i in range(1000)], 3600); hold(["overdue"], -1)`)
	// Neither its interpreter nor anything else is at its path any more.
	worker.Run(`import ctypes; assert ctypes.CDLL(None).mount(b"none", sys.prefix.encode(), b"tmpfs", 0, None) == 0`)

	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", worker.PID))
	var outerPID int
	if _, scanErr := fmt.Sscan(string(children), &outerPID); scanErr != nil {
		t.Fatal(err, scanErr)
	}
	for procPath, pid := range map[string]int{"/proc": outerPID, fmt.Sprintf("/proc/%d/root/proc", outerPID): 1} {
		reader := NewReader(procPath)
		got := readWithinClock(t, reader, worker, model.Worker{PID: pid})
		reader.Close()
		if got.Overdue != 1 || !cmp.Equal(got.Held, worker.Held()) {
			t.Errorf("through %s: %d of %d overdue", procPath, got.Overdue, len(got.Held))
		}
	}
}

// Without a procfs of its own, the reader sees the host's PIDs, as a pod with the host's /proc does.
func TestAReaderInAContainer(t *testing.T) {
	const inside = "KVSCOPE_TEST_INSIDE"
	if os.Getenv(inside) == "" {
		command := append(unshare(t, "--pid", "--time", "--monotonic=7200"), os.Args[0], "-test.run=^"+t.Name()+"$")
		test := exec.Command(command[0], command[1:]...)
		test.Env = append(os.Environ(), inside+"=1")
		if output, err := test.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	worker := connectortest.Start(t, options{Command: append(unshare(t, "--time", "--monotonic=500"), testenv.AnyPython(t))})
	worker.Run(`import os; hold([str(i) for i in range(1000)], 3600)`)
	var hostPID int
	worker.Eval(&hostPID, `int(os.readlink("/proc/self"))`)
	if got := readWithinClock(t, newReader(t), worker, model.Worker{PID: hostPID}); !cmp.Equal(got.Held, worker.Held()) {
		t.Errorf("got %d entries, and not the worker's", len(got.Held))
	}
}

func TestAnUnknownClockMakesNothingOverdue(t *testing.T) {
	unshare(t, "--time")
	worker := connectortest.Start(t, options{})
	worker.Hold(-time.Second, "a")
	worker.Run("import ctypes; assert ctypes.CDLL(None).unshare(%d) == 0", unix.CLONE_NEWTIME)
	if got := mustRead(t, newReader(t), worker.Process())[0]; got.Clock != 0 || got.Overdue != 0 || got.HeldCount != 1 {
		t.Errorf("got %+v", got)
	}
}

// readAs reads on a thread that has a user and only the given capabilities, and ends with the call.
func readAs(t *testing.T, uid uintptr, capabilities []int, process model.Worker) (ranks []model.RankState, failure *model.Failure) {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		var set [2]unix.CapUserData
		for _, capability := range capabilities {
			set[0].Permitted |= 1 << capability
			set[0].Effective |= 1 << capability
		}
		err := unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0)
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, uid, uid, uid); errno != 0 {
			err = errno
		}
		if err == nil {
			err = unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &set[0])
		}
		ranks, failure = newReader(t).Read(t.Context(), vllm.Adapter, []model.Worker{process})
		done <- err
	}()
	if err := <-done; err != nil {
		testenv.Missing(t, "changing the user needs root: %v", err)
	}
	return ranks, failure
}

func TestRights(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Missing(t, "changing the user needs root")
	}
	const root, engineUser, otherUser = 0, 65533, 65534
	ptrace, search := []int{unix.CAP_SYS_PTRACE}, []int{unix.CAP_DAC_READ_SEARCH}
	both := slices.Concat(ptrace, search)
	workers := map[int]*connectortest.Worker{root: connectortest.Start(t, options{}), engineUser: connectortest.Start(t, options{})}
	// Being dumpable again makes it like a process that was started as that user.
	workers[engineUser].Run("import ctypes, os; os.setuid(%d); ctypes.CDLL(None).prctl(%d, 1, 0, 0, 0)", engineUser, unix.PR_SET_DUMPABLE)
	for _, test := range []struct {
		engine       int
		reader       uintptr
		capabilities []int
		allowed      bool
	}{
		{root, root, nil, false},
		{root, root, ptrace, true},
		{engineUser, root, ptrace, false},
		{engineUser, root, both, true},
		{engineUser, otherUser, ptrace, false},
		{engineUser, otherUser, search, false},
		{engineUser, otherUser, both, true},
		{root, otherUser, both, true},
	} {
		ranks, failure := readAs(t, test.reader, test.capabilities, workers[test.engine].Process())
		allowed, denied := failure == nil && ranks[0].Clock != 0, failure != nil && failure.Reason == model.ReasonDenied
		if allowed != test.allowed || denied == test.allowed {
			t.Errorf("%+v: got %v, %v", test, ranks, failure)
		}
	}
}

func TestADenialSaysWhatToGrant(t *testing.T) {
	worker := connectortest.Start(t, options{})
	worker.Run("import ctypes; ctypes.CDLL(None).prctl(%d, 0, 0, 0, 0)", unix.PR_SET_DUMPABLE)
	_, failure := readAs(t, uintptr(os.Geteuid()), nil, worker.Process())
	if failure == nil || failure.Reason != model.ReasonDenied || !strings.Contains(failure.Detail, "CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH") {
		t.Errorf("got %#v", failure)
	}

	procPath := t.TempDir()
	if err := os.MkdirAll(filepath.Join(procPath, "sys/kernel/yama"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(procPath, "sys/kernel/yama/ptrace_scope"), []byte("3\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if advice := NewReader(procPath).whatToGrant(); !strings.Contains(advice, "ptrace_scope is 3") {
		t.Errorf("under Yama: %s", advice)
	}
}

func TestALateRankIsFoundAtOnceByItsTitleAndSoonWithout(t *testing.T) {
	for title, readings := range map[string]int{"VLLM::Worker_TP1": 1, "": bystandersEvery} {
		first, late := connectortest.Start(t, options{}), connectortest.Start(t, options{Shape: connectortest.None})
		reader, processes := newReader(t), []model.Worker{first.Process(), {PID: late.PID, Title: title}}
		for range bystandersEvery + 1 {
			mustRead(t, reader, processes...)
		}
		late.Load(options{TensorRank: 1})
		for range readings - 1 {
			mustRead(t, reader, processes...)
		}
		for range 2 {
			if got := mustRead(t, reader, processes...); len(got) != 2 {
				t.Errorf("titled %q: %d ranks after %d readings", title, len(got), readings)
			}
		}
	}
}
