// Package discovertest gives tests real processes that look like vLLM's, and a
// proc filesystem that shows no others, so that no real engine is ever found.
//
// Each process is a puppet: a copy of the test binary that only follows orders.
// The test makes and serves the sockets, and a puppet merely holds them.
package discovertest

import (
	"fmt"
	"io"
	"os"
	"os/exec" //nolint:depguard // only tests import this package
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/testenv"
)

const (
	puppetVariable = "KVSCOPE_TEST_PUPPET"
	self           = "/proc/self/exe"
	// controlFD is a puppet's end of the socket that carries its orders.
	controlFD = 3
)

// Node is a machine on which only the test's puppets run.
type Node struct {
	// Proc is its proc filesystem.
	Proc string
	// Env, Dir, Attr and Stdout apply to the processes that Start starts.
	Env    []string
	Dir    string
	Attr   *syscall.SysProcAttr
	Stdout io.Writer

	t testing.TB
}

// NewNode returns a Node without processes.
func NewNode(t testing.TB) *Node {
	n := &Node{Proc: t.TempDir(), t: t}
	must(t, os.Chmod(filepath.Dir(n.Proc), 0o755)) // for tests that give up root
	return n
}

// Process is a puppet. It ends with the test.
type Process struct {
	PID int

	node    *Node
	control int
}

// Start starts a process whose arguments are the words of the command line.
func (n *Node) Start(format string, args ...any) *Process {
	n.t.Helper()
	return n.adopt(func(control *os.File) {
		cmd := puppet(strings.Fields(fmt.Sprintf(format, args...)), control)
		cmd.Env, cmd.Dir, cmd.SysProcAttr = append([]string{puppetVariable + "=1"}, n.Env...), n.Dir, n.Attr
		cmd.Stdout = n.Stdout
		must(n.t, cmd.Start())
		n.t.Cleanup(func() { _ = cmd.Wait() }) // until then it stays a zombie, as under a careless parent
	})
}

// Spawn starts a child.
func (p *Process) Spawn(format string, args ...any) *Process {
	p.node.t.Helper()
	return p.node.adopt(func(control *os.File) { p.order("spawn "+fmt.Sprintf(format, args...), int(control.Fd())) })
}

// Exec replaces the process's program.
func (p *Process) Exec(format string, args ...any) { p.order("exec " + fmt.Sprintf(format, args...)) }

// Hold makes the socket one of the process's own.
func (p *Process) Hold(s *Socket) *Process {
	p.order("hold", s.fd)
	return p
}

// Release closes the sockets that the process holds.
func (p *Process) Release() { p.order("release") }

// Hide keeps all but root from listing the process's sockets.
func (p *Process) Hide() { p.order("hide") }

// Contain makes the node's proc filesystem show the process in the cgroups, and with root as its own.
func (p *Process) Contain(cgroups, root string) *Process {
	t, folder := p.node.t, filepath.Join(p.node.Proc, strconv.Itoa(p.PID))
	must(t, os.Remove(folder))
	must(t, os.Mkdir(folder, 0o755))
	for _, name := range []string{"stat", "cmdline", "environ", "fd", "net", "ns"} {
		must(t, os.Symlink(fmt.Sprintf("/proc/%d/%s", p.PID, name), filepath.Join(folder, name)))
	}
	must(t, os.Symlink(root, filepath.Join(folder, "root")))
	must(t, os.Symlink("/", filepath.Join(folder, "cwd")))
	must(t, os.WriteFile(filepath.Join(folder, "cgroup"), []byte(cgroups), 0o644))
	return p
}

// Exit ends the process, and not its children.
func (p *Process) Exit() {
	if p.control < 0 {
		return
	}
	unix.Close(p.control)
	p.control = -1
	testenv.Eventually(p.node.t, "a process to end", func() bool {
		proc, _ := procfs.NewProc(p.PID)
		stat, err := proc.Stat()
		return proc.PID == 0 || err != nil || stat.State == "Z" && stat.NumThreads == 1
	})
}

func (n *Node) adopt(start func(control *os.File)) *Process {
	n.t.Helper()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	must(n.t, err)
	theirs := os.NewFile(uintptr(ends[1]), "control")
	start(theirs)
	theirs.Close()

	p := &Process{node: n, control: ends[0]}
	p.await()
	n.t.Cleanup(p.Exit)
	must(n.t, os.Symlink(fmt.Sprintf("/proc/%d", p.PID), filepath.Join(n.Proc, strconv.Itoa(p.PID))))
	return p
}

func (p *Process) order(text string, descriptors ...int) {
	must(p.node.t, unix.Sendmsg(p.control, []byte(text), unix.UnixRights(descriptors...), nil, 0))
	p.await()
}

// await waits until the puppet is ready for an order, which it says with its PID.
func (p *Process) await() {
	text, _ := receive(p.control)
	var err error
	p.PID, err = strconv.Atoi(text)
	must(p.node.t, err)
}

func puppet(argv []string, control *os.File) *exec.Cmd {
	return &exec.Cmd{Path: self, Args: argv, Stderr: os.Stderr, ExtraFiles: []*os.File{control}}
}

// A puppet never gets as far as the tests.
func init() {
	if os.Getenv(puppetVariable) == "" {
		return
	}
	var held []*os.File
	for {
		_, err := unix.Write(controlFD, []byte(strconv.Itoa(os.Getpid())))
		order, file := receive(controlFD)
		switch verb, rest, _ := strings.Cut(order, " "); verb {
		case "spawn":
			err = puppet(strings.Fields(rest), file).Start()
			file.Close()
		case "exec":
			err = syscall.Exec(self, strings.Fields(rest), os.Environ())
		case "hold":
			held = append(held, file)
		case "release":
			for _, file := range held {
				file.Close()
			}
		case "hide":
			err = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
		default:
			syscall.Exit(0)
		}
		if err != nil {
			panic(err)
		}
	}
}

// receive returns a message and the file sent with it; nothing once the peer has gone.
func receive(control int) (text string, file *os.File) {
	message, rights := make([]byte, 4096), make([]byte, unix.CmsgSpace(4))
	n, rightsLen, _, _, err := unix.Recvmsg(control, message, rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return "", nil
	}
	if headers, _ := unix.ParseSocketControlMessage(rights[:rightsLen]); len(headers) > 0 {
		if descriptors, _ := unix.ParseUnixRights(&headers[0]); len(descriptors) > 0 {
			file = os.NewFile(uintptr(descriptors[0]), "received")
		}
	}
	return string(message[:n]), file
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
