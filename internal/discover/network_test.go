package discover

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/testenv"
)

// isolated reports whether the test runs in a network namespace of its own. If
// not, it runs the test again in one, so that the machine's network stays as it is.
func isolated(t *testing.T) bool {
	const marker = "KVSCOPE_TEST_ISOLATED"
	if os.Getenv(marker) != "" {
		ip(t, "link set lo up")
		return true
	}
	testenv.Program(t, "ip")
	var output strings.Builder
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), marker+"=1", "GORACE=atexit_sleep_ms=0"), &output, &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := cmd.Start(); err != nil {
		testenv.Missing(t, "a network namespace needs root: %v", err)
	}
	if err := cmd.Wait(); err != nil {
		t.Errorf("%v:\n%s", err, &output)
	}
	return false
}

func ip(t *testing.T, commands ...string) {
	t.Helper()
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n"))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("ip %q: %v: %s", commands, err, output)
	}
}

// pod is a launcher in a network namespace of its own, run by nobody.
type pod struct {
	*discovertest.Process
	t *testing.T
}

func (r *rig) pod(command string) pod {
	r.Attr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Credential: &syscall.Credential{Uid: nobody}}
	return pod{r.Start("%s", command), r.t}
}

// plugIn gives the pod the address subnet.2, and a route to it from here.
func (p pod) plugIn(subnet string) pod {
	link := fmt.Sprint("pod", p.PID)
	ip(p.t, fmt.Sprintf("link add name %s type veth peer name eth0 netns %d", link, p.PID), "address add "+subnet+".1/24 dev "+link, "link set "+link+" up")
	p.inside(func() { ip(p.t, "address add "+subnet+".2/24 dev eth0", "link set eth0 up", "link set lo up") })
	return p
}

func (p pod) serve(address string) {
	p.inside(func() { p.Hold(discovertest.Bind(p.t, address).Serve(says("up"))) })
}

func (p pod) inside(do func()) {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	must(p.t, err)
	defer home.Close()
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", p.PID))
	must(p.t, err)
	defer namespace.Close()

	must(p.t, unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET))
	do()
	must(p.t, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
	runtime.UnlockOSThread()
}

func TestOwnNetworkNamespace(t *testing.T) {
	if !isolated(t) {
		return
	}
	r := newRig(t)
	discovertest.Bind(t, "0.0.0.0:8000").Trap() // the same port on the node is another's
	open := r.pod("vllm serve qwen").plugIn("192.0.2")
	r.expect("192.0.2.2:8000 starting")
	open.serve("0.0.0.0:8000")
	r.pod("vllm serve qwen --host 127.0.0.1").plugIn("198.51.100").serve("127.0.0.1:8000")

	endpoint := r.expect("192.0.2.2:8000 up, 198.51.100.2:8000 up")[0].Endpoint
	equal(t, "accepts its address", endpoint.Accepts(netip.MustParseAddrPort("192.0.2.2:8000")), true)
	equal(t, "accepts the node's loopback", endpoint.Accepts(netip.MustParseAddrPort("127.0.0.1:8000")), false)

	dropRoot(t) // and with it the right to enter a namespace
	r.expect("192.0.2.2:8000 up, 198.51.100.2:8000 hidden")
}

func TestPodWithASecondNetwork(t *testing.T) {
	if !isolated(t) {
		return
	}
	r := newRig(t)
	listed := thePod()
	listed.Status.PodIP = "198.51.100.2"
	r.list(listed)
	engine := r.pod("vllm serve qwen").plugIn("198.51.100")
	engine.inside(func() { ip(t, "address add 192.0.2.2/32 dev lo") })
	engine.Contain(inPod, t.TempDir())
	engine.serve("0.0.0.0:8000")

	view := r.cluster.View
	r.cluster = &Cluster{View: apiAway, VarLog: podLogs(t)}
	r.scan()
	r.cluster.View = view
	outside, _ := r.expect("llm/decode-0 up")[0].Endpoint.fromOutside()
	equal(t, "address from outside", outside.String(), "198.51.100.2:8000")
}

// Networks that are not joined may use the same addresses.
func TestAddressThatLeadsElsewhere(t *testing.T) {
	if !isolated(t) {
		return
	}
	r := newRig(t)
	var stranger net.Listener
	r.pod("nginx").plugIn("192.0.2").inside(func() {
		var err error
		stranger, err = net.Listen("tcp", "192.0.2.2:8000")
		must(t, err)
	})
	defer stranger.Close()
	discovertest.Bind(t, "192.0.2.1:8000").Trap()
	for _, address := range []string{"192.0.2.1", "192.0.2.2"} {
		engine := r.pod("vllm serve qwen")
		engine.inside(func() { ip(t, "link set lo up", "address add "+address+"/32 dev lo") })
		engine.serve("0.0.0.0:8000")
	}

	dropRoot(t)
	r.expect("192.0.2.1:8000 hidden, 192.0.2.2:8000 hidden")
	conn, err := stranger.Accept()
	must(t, err)
	defer conn.Close()
	sent, _ := conn.Read(make([]byte, 1))
	equal(t, "bytes sent to the stranger", sent, 0)
}

// From the node, a link-local address can be the cloud's metadata service.
func TestOnlyRoutableAddressesAreTriedFromOutside(t *testing.T) {
	for bound, want := range map[string]bool{"203.0.113.1:80": true, "169.254.1.1:80": false, "[fe80::1]:80": false, "127.0.0.1:80": false} {
		_, reachable := (&Endpoint{bound: netip.MustParseAddrPort(bound)}).fromOutside()
		equal(t, bound, reachable, want)
	}
}
