package ebpf

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/ebpf/ebpftest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestAttachesOnceABackendIsLoaded(t *testing.T) {
	p := ebpftest.Start(t, ebpftest.Options{Late: true})
	r := newRig(t, Options{}, p)
	r.workers = append(r.workers, model.Worker{PID: os.Getpid()})
	r.tracer.method = func() (method, error) {
		t.Error("asked the kernel with nothing to trace")
		return bestMethod()
	}
	r.fails(model.ReasonNoConnector)
	p.Import()
	r.fails(model.ReasonNoConnector)
	p.Load("OTHER")
	mentions(t, []string{r.fails(model.ReasonUnsupported)}, "backends (OTHER)")

	r.tracer.method = bestMethod
	p.Load("UCX")
	r.one()
	p.Transfer(transfers{})
	expect(t, r.one(), nil, flow(transfers{}))

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, failure := r.Read(ended, r.workers); failure == nil || failure.Reason != model.ReasonTimeout {
		t.Errorf("got %+v from a context that has ended", failure)
	}
}

func TestACalmReaderCountsAtOnceAndStillFindsALateRank(t *testing.T) {
	first, r := traced(t, Options{})
	late := ebpftest.Start(t, ebpftest.Options{Late: true})
	r.Calm, r.workers = true, append(r.workers, late.Worker())
	r.one()
	late.Import()
	late.Load("UCX")
	first.Transfer(transfers{})
	expect(t, r.one(), nil, flow(transfers{}))
	for range lookEvery {
		r.all()
	}
	equal(t, "traces", len(r.all()), 2)
}

func TestAReusedPIDStartsFromZero(t *testing.T) {
	const pid = 7
	proc := t.TempDir()
	r := newRig(t, Options{ProcPath: proc})
	r.workers = []model.Worker{{PID: pid}}
	for _, peer := range []string{"first", "second"} {
		p := ebpftest.Start(t, ebpftest.Options{})
		link := filepath.Join(proc, strconv.Itoa(pid))
		os.Remove(link)
		must(t, os.Symlink(fmt.Sprint("/proc/", p.PID), link))
		r.one()
		p.Transfer(transfers{Peer: peer})
		expect(t, r.one(), nil, flow(transfers{Peer: peer}))
		p.Kill()
	}
	r.fails(model.ReasonNoConnector)
}

func TestNothingIsLeftBehind(t *testing.T) {
	eachMethod(t, func(t *testing.T, m method) {
		p := ebpftest.Start(t, ebpftest.Options{})
		files := func() int {
			entries, err := os.ReadDir("/proc/self/fd")
			must(t, err)
			return len(entries)
		}
		before := files()
		r := newRig(t, Options{}, p).use(m)
		r.one()
		r.workers = nil
		r.fails(model.ReasonNoConnector)
		testenv.Eventually(t, "the probes to go", func() bool { return files() <= before })

		r.workers = []model.Worker{p.Worker()}
		r.one()
		r.tracer.Close()
		r.fails(model.ReasonDisabled)
		if after := files(); after > before {
			t.Errorf("%d files are open, and %d were", after, before)
		}
		p.Transfer(transfers{})
	})
}

func TestReadersWorkSideBySide(t *testing.T) {
	tracer := New(Options{})
	defer tracer.Close()
	var reading sync.WaitGroup
	for range 3 {
		p := ebpftest.Start(t, ebpftest.Options{})
		reading.Go(func() {
			reader, workers := tracer.NewReader(), []model.Worker{p.Worker()}
			defer reader.Close()
			_, _ = reader.Read(t.Context(), workers)
			p.Try(transfers{})
			traces, failure := reader.Read(t.Context(), workers)
			if failure != nil {
				t.Error(failure)
				return
			}
			expect(t, traces[0], nil, flow(transfers{}))
		})
	}
	reading.Wait()
}

func TestExceptionsPassThroughTheProbes(t *testing.T) {
	eachMethod(t, func(t *testing.T, m method) {
		p := ebpftest.Start(t, ebpftest.Options{})
		r := newRig(t, Options{}, p).use(m)
		testenv.Eventually(t, "a window of sampling", func() bool {
			p.Transfer(transfers{Transport: model.TransportTCP})
			return len(r.one().Transports) > 0
		})
		for _, x := range []transfers{
			{ThrowIn: "loadRemoteMD", Peer: "new"},
			{ThrowIn: "makeXferReq"}, {ThrowIn: "makeXferReq", Call: ebpftest.MakeFromSpans}, {ThrowIn: "createXferReq", Call: ebpftest.Create},
			{ThrowIn: "prepXfer"}, {ThrowIn: "postXferReq"}, {ThrowIn: "postXfer"},
			{ThrowIn: "tcp", Transport: model.TransportTCP}, {ThrowIn: "rdma", Transport: model.TransportRDMA},
			{ThrowIn: "getXferStatus"}, {ThrowIn: "getXferTelemetry"}, {ThrowIn: "releaseXferReq"},
		} {
			equal(t, "answer", p.Try(x), "caught "+x.ThrowIn)
		}
		after := transfers{Peer: "after", Count: 10, Descriptors: 3}
		p.Transfer(after)
		equal(t, "flow", r.one().Flows[0], flow(after))
	})
}

// This is why they are not the default.
func TestAnExceptionThroughAReturnProbeAborts(t *testing.T) {
	p := ebpftest.Start(t, ebpftest.Options{Wrapper: []string{"/bin/sh", "-c", `ulimit -c 0; exec "$@" 2>/dev/null`, "-"}})
	newRig(t, Options{ReturnProbes: true}, p).one()
	equal(t, "answer", p.Try(transfers{ThrowIn: "postXferReq"}), "died")
}

// contained starts a process in its own PID and mount namespaces, with its libraries on
// an overlay that only it sees. The same path outside holds a decoy.
func contained(t *testing.T) *ebpftest.Process {
	t.Helper()
	ebpftest.NeedRoot(t)
	inside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(inside, "libnixl.so"), []byte("decoy"), 0o644))
	mount := fmt.Sprintf(`mount -t overlay overlay -o lowerdir=%s:%s %s && exec "$@"`, ebpftest.Build(t, ""), t.TempDir(), inside)
	return ebpftest.Start(t, ebpftest.Options{
		Folder: inside, Wrapper: []string{"/bin/sh", "-c", mount, "-"},
		Attr: &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS},
	})
}

func TestProcessInAContainer(t *testing.T) {
	eachMethod(t, func(t *testing.T, m method) {
		p := contained(t)
		r := newRig(t, Options{}).use(m)
		// When this test is run in a PID namespace, /proc may have another number for it.
		pidfd, err := unix.PidfdOpen(p.PID, 0)
		must(t, err)
		defer unix.Close(pidfd)
		r.workers = []model.Worker{{PID: proc.Process{Mount: "/proc", PID: 1}.PIDOf(pidfd)}}
		r.one()
		x := transfers{Count: 100, Threads: 2}
		p.Transfer(x)
		expect(t, r.one(), nil, flow(x))
	})
}

func TestNodeWithItsOwnPIDNamespace(t *testing.T) {
	ebpftest.NeedRoot(t)
	for _, flags := range [][]string{{"-pf", "--mount-proc"}, {"-pf"}} {
		cmd := exec.Command(testenv.Program(t, "unshare"), append(flags, os.Args[0], "-test.run=^TestProcessInAContainer$")...)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", flags, err, output)
		}
	}
}

func TestProcessOutsideOurPIDNamespaceIsRefused(t *testing.T) {
	unshare := testenv.Program(t, "unshare")
	// The contained one is process 1 of its namespace, as the tracer is of its own.
	for _, p := range []*ebpftest.Process{ebpftest.Start(t, ebpftest.Options{}), contained(t)} {
		mentions(t, []string{startTracer(t, p, multiLinks, unshare, "-pf", "--kill-child").read()}, "hostPID")
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
