package network

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
	"github.com/kvscope/kvscope/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// connect returns both ends of a connection on loopback.
func connect(t testing.TB) (near, far *net.TCPConn) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	near = must(net.Dial("tcp", listener.Addr().String())).(*net.TCPConn)
	far = must(listener.Accept()).(*net.TCPConn)
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

func move(from, to net.Conn, bytes int) {
	go func() { must(from.Write(make([]byte, bytes))) }()
	must(io.CopyN(io.Discard, to, int64(bytes)))
}

// hold starts a process that has the sockets open until the test ends.
func hold(t testing.TB, attr *syscall.SysProcAttr, sockets ...syscall.Conn) int {
	// os/exec would make them blocking.
	const closed = ^uintptr(0)
	files := []uintptr{closed, closed, closed}
	for _, s := range sockets {
		_ = must(s.SyscallConn()).Control(func(fd uintptr) { files = append(files, fd) })
	}
	pid, err := syscall.ForkExec(testenv.Program(t, "sleep"), []string{"sleep", "600"}, &syscall.ProcAttr{Files: files, Sys: attr})
	if err != nil && attr != nil {
		testenv.Missing(t, "a process cannot be started with %+v: %v", attr, err)
	}
	process := must(os.FindProcess(must(pid, err)))
	t.Cleanup(func() { _ = process.Kill(); _, _ = process.Wait() })
	return pid
}

// expect compares "sent/received" of each process.
func expect(t *testing.T, r *tcpReader, want string, pids ...int) {
	t.Helper()
	traffic, failure := r.Read(t.Context(), pids)
	var got []string
	for _, pid := range pids {
		if counted, ok := traffic[pid]; ok {
			got = append(got, fmt.Sprint(*counted.TransmitBytes, "/", *counted.ReceiveBytes))
		}
	}
	if failure != nil || strings.Join(got, " ") != want {
		t.Errorf("got %v, %v; want %s", got, failure, want)
	}
}

func expectFailure(ctx context.Context, t *testing.T, procPath string, pid int, want model.Reason) {
	t.Helper()
	if traffic, failure := newTCPReader(procPath).Read(ctx, []int{pid}); len(traffic) > 0 || failure == nil || failure.Reason != want {
		t.Errorf("got %v, %+v; want %s", traffic, failure, want)
	}
}

func TestKnownAmounts(t *testing.T) {
	near, far := connect(t)
	udp, listener := must(net.ListenPacket("udp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	defer udp.Close()
	defer listener.Close()
	first, sharer, peer := hold(t, nil, near, near, udp.(syscall.Conn), listener.(syscall.Conn)), hold(t, nil, near), hold(t, nil, far)
	move(near, far, 777)

	r := newTCPReader("/proc")
	expect(t, r, "0/0 0/0 0/0", first, sharer, peer)
	move(near, far, 5_000_000)
	move(far, near, 300)
	expect(t, r, "5000000/300 0/0 300/5000000", first, sharer, peer)

	// The other holder takes over without the socket's past, even from a zombie.
	_ = unix.Kill(first, unix.SIGKILL)
	_ = unix.Waitid(unix.P_PID, first, nil, unix.WEXITED|unix.WNOWAIT, nil)
	move(near, far, 10)
	expect(t, r, "10/0 300/5000010", first, sharer, peer)
	expectFailure(t.Context(), t, "/proc", first, model.ReasonNoProcess)
}

func TestNewSocketsCountWholeAndClosedOnesStay(t *testing.T) {
	r := newTCPReader("/proc")
	expect(t, r, "0/0", os.Getpid())
	near, far := connect(t)
	move(near, far, 1000)
	expect(t, r, "1000/1000", os.Getpid())
	near.Close()
	far.Close()
	for range keepReads + 1 {
		expect(t, r, "1000/1000", os.Getpid())
	}
	for _, s := range r.sockets {
		if s.counts != (counts{}) {
			t.Errorf("a closed socket is remembered: %+v", s)
		}
	}
}

func TestAReadCutShortCountsNoSocketsPast(t *testing.T) {
	near, far := connect(t)
	move(near, far, 1000)
	pid, r := hold(t, nil, near, far), newTCPReader("/proc")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	expectFailure(ended, t, "/proc", pid, model.ReasonTimeout)
	_, _ = r.Read(ended, []int{pid})
	expect(t, r, "0/0", pid)
}

func TestSocketsAreLeftAsTheyWere(t *testing.T) {
	blocking, other := connect(t)
	_ = must(blocking.SyscallConn()).Control(func(fd uintptr) { _ = unix.SetNonblock(int(fd), false) })
	pid := hold(t, nil, blocking, other)
	state := func() string {
		return fmt.Sprintf("%s%s%d descriptors", must(os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/3", pid))),
			must(os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/4", pid))), len(must(os.ReadDir("/proc/self/fd"))))
	}
	before := state()
	expect(t, newTCPReader("/proc"), "0/0", pid)
	if after := state(); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

func TestAFolderThatOnlyLooksLikeTheProcessIsRefused(t *testing.T) {
	proc, pid := t.TempDir(), hold(t, nil)
	_ = os.MkdirAll(filepath.Join(proc, fmt.Sprint(pid), "fd"), 0o755)
	expectFailure(t.Context(), t, proc, pid, model.ReasonHidden)
	expectFailure(t.Context(), t, t.TempDir(), pid, model.ReasonNoProcess)
}

func TestAnotherTrafficClassIsRefused(t *testing.T) {
	pid := hold(t, nil)
	p := must(openLender(proc.Process{Mount: "/proc", PID: pid}))
	defer p.close()
	for theirs, want := range map[string]error{"3:net_cls,net_prio:/pod\n": errRetagged, "3:net_cls,net_prio:/\n2:cpu:/pod\n0::/net_cls\n": nil} {
		mount := t.TempDir()
		for name, text := range map[string]string{
			"7/cgroup": theirs, "self/cgroup": "3:net_cls,net_prio:/\n", fmt.Sprint("self/fdinfo/", p.pidfd): "pos:\t0\nPid:\t7\n",
		} {
			_ = os.MkdirAll(filepath.Dir(filepath.Join(mount, name)), 0o755)
			_ = os.WriteFile(filepath.Join(mount, name), []byte(text), 0o600)
		}
		if err := checkLender(proc.Process{Mount: mount, PID: 7}, p.pidfd); err != want { //nolint:errorlint // it is not wrapped
			t.Errorf("%q: got %v, want %v", theirs, err, want)
		}
	}
}

func BenchmarkTwoThousandConnections(b *testing.B) {
	for range 1000 {
		connect(b)
	}
	r := newTCPReader("/proc")
	for b.Loop() {
		_, _ = r.Read(b.Context(), []int{os.Getpid()})
	}
}

func TestSocketsThatLeaveTheNumberOfDescriptorsAsItWasAreFound(t *testing.T) {
	files := []*os.File{must(os.Open(os.DevNull)), must(os.Open(os.DevNull))}
	near, far := connect(t)
	r := newTCPReader("/proc")
	expect(t, r, "0/0", os.Getpid())

	near.Close()
	far.Close()
	near, far = connect(t)
	move(near, far, 1000)
	expect(t, r, "1000/1000", os.Getpid())

	for _, file := range files {
		file.Close()
	}
	near, far = connect(t)
	move(near, far, 10)
	for range listEvery - 1 {
		_, _ = r.Read(t.Context(), []int{os.Getpid()})
	}
	expect(t, r, "1010/1010", os.Getpid())
}
