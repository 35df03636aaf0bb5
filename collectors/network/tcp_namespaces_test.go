package network

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

// again runs the test in a copy of this program, which finds its orders in the environment.
func again(t *testing.T, orders string, attr *syscall.SysProcAttr, wrapper ...string) {
	program := "/proc/self/exe" // which another user can reach
	if len(wrapper) > 0 {
		program = must(os.Executable())
	}
	argv := append(wrapper, program, "-test.v", "-test.run=^"+t.Name()+"$") //nolint:gocritic // wrapper is not used again
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Dir, cmd.SysProcAttr = append(os.Environ(), ordersVariable+"="+orders), "/", attr
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Errorf("%v:\n%s", err, output)
	}
}

const ordersVariable = "KVSCOPE_TEST_ORDERS"

// newPod returns a process in a network namespace of its own.
func newPod(t *testing.T) int { return hold(t, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}) }

// inside runs do in a pod's namespace.
func inside(pod int, do func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, namespace := must(os.Open("/proc/thread-self/ns/net")), must(os.Open(fmt.Sprintf("/proc/%d/ns/net", pod)))
	defer home.Close()
	defer namespace.Close()
	must(0, unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET))
	do()
	must(0, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
}

func ip(t *testing.T, pod int, commands string) {
	cmd := exec.Command(testenv.Program(t, "nsenter"), "-n", "-t", strconv.Itoa(pod), testenv.Program(t, "ip"), "-batch", "-")
	cmd.Stdin = strings.NewReader(commands)
	if output, err := cmd.CombinedOutput(); err != nil {
		testenv.Missing(t, "pods cannot be connected: %v: %s", err, output)
	}
}

func TestBetweenTwoPods(t *testing.T) {
	const amount = 8 << 20
	prefill, decode := newPod(t), newPod(t)
	ip(t, prefill, fmt.Sprintf("link add kv type veth peer name kv netns %d\naddress add 192.0.2.1/24 dev kv\nlink set kv up\n", decode))
	ip(t, decode, "address add 192.0.2.2/24 dev kv\nlink set kv up\n")
	var listener net.Listener
	var near net.Conn
	inside(prefill, func() { listener = must(net.Listen("tcp", "192.0.2.1:0")) })
	defer listener.Close()
	inside(decode, func() { near = must(net.Dial("tcp", listener.Addr().String())) })
	defer near.Close()
	far := must(listener.Accept())
	defer far.Close()

	sender, receiver, r := hold(t, nil, far.(syscall.Conn)), hold(t, nil, near.(syscall.Conn)), newTCPReader("/proc")
	expect(t, r, "0/0 0/0", sender, receiver)
	move(far, near, amount)
	expect(t, r, "8388608/0 0/8388608", sender, receiver)

	// Headers and segments sent twice come on top.
	sent, sentOK := podBytes("/proc", prefill)
	received, receivedOK := podBytes("/proc", decode)
	if !sentOK || !receivedOK {
		t.Fatal("a pod was taken for the node")
	}
	if *sent.TransmitBytes < amount || *received.ReceiveBytes < amount || *sent.ReceiveBytes > amount/10 || *received.TransmitBytes > amount/10 {
		t.Errorf("prefill %d/%d, decode %d/%d", *sent.TransmitBytes, *sent.ReceiveBytes, *received.TransmitBytes, *received.ReceiveBytes)
	}
}

func TestWithoutRoot(t *testing.T) {
	var pod, onNode int
	if _, err := fmt.Sscan(os.Getenv(ordersVariable), &pod, &onNode); err != nil {
		nobody := &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		again(t, fmt.Sprint(newPod(t), hold(t, nil)), nobody)
		return
	}
	near, far := connect(t)
	own, r := hold(t, nil, near), newTCPReader("/proc")
	expect(t, r, "0/0", own)
	move(near, far, 4096)
	expect(t, r, "4096/0", own)

	expectFailure(t.Context(), t, "/proc", pod, model.ReasonDenied)
	if _, ok := podBytes("/proc", pod); !ok {
		t.Error("the pod's bytes are missing")
	}
	if _, ok := podBytes("/proc", onNode); ok {
		t.Error("the node was taken for a pod")
	}
}

// The copy is number 1 in its own namespace, and its parent is number 1 in the one that /proc shows.
func TestAnotherPIDNamespaceIsRefused(t *testing.T) {
	if os.Getenv(ordersVariable) == "" {
		hold(t, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID})
		unshare := testenv.Program(t, "unshare")
		again(t, "inside", nil, unshare, "--pid", "--fork", "--mount-proc", unshare, "--pid", "--fork")
		return
	}
	expectFailure(t.Context(), t, "/proc", 1, model.ReasonHidden)
}
