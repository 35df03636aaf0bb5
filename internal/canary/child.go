package canary

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/nixlprobe"
)

const (
	// exitWait is how long a child gets to tidy up, and then to die.
	exitWait = 3 * time.Second
	// lateExitWait is all that it gets after the round's deadline. It is reaped whenever it does end.
	lateExitWait = 100 * time.Millisecond
)

// maxChildren bounds those that have not ended, since one that is stuck in a driver outlives SIGKILL.
const maxChildren = 32

var childSlots = make(chan struct{}, maxChildren)

// child is an agent in a process of its own.
type child struct {
	wire   *wire
	cmd    *exec.Cmd
	output output
	exited chan struct{}
	// exitWait replaces the constant in tests.
	exitWait time.Duration
	// failed is set once an order has failed.
	failed bool
}

func spawn(setup Setup) (*child, error) {
	if setup.Library == "" {
		library, err := nixlprobe.Find()
		if err != nil {
			return nil, asFailure(err, model.ProbeNoLibrary)
		}
		setup.Library = library
	}
	select {
	case childSlots <- struct{}{}:
	default:
		return nil, failf(model.ProbeCannotRun, "%d earlier children have not ended", maxChildren)
	}
	c := &child{exited: make(chan struct{}), exitWait: cmp.Or(setup.exitWait, exitWait)}
	if err := c.start(setup.Command); err != nil {
		<-childSlots
		return nil, asFailure(err, model.ProbeCannotRun)
	}
	go func() {
		_ = c.cmd.Wait()
		<-childSlots
		close(c.exited)
	}()
	_ = c.wire.send(setup) // a child that has died shows in the first call
	return c, nil
}

func (c *child) start(command []string) error {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "control"), os.NewFile(uintptr(ends[1]), "control")
	defer ours.Close()
	defer theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return err
	}
	c.wire = newWire(conn)
	c.cmd = &exec.Cmd{
		Path: "/proc/self/exe", Args: command, Env: childEnvironment(os.Environ()),
		Stdout: &c.output, Stderr: &c.output, ExtraFiles: []*os.File{theirs}, WaitDelay: time.Second,
		// Its own group keeps Ctrl-C from looking like a crash.
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true},
	}
	if err := c.cmd.Start(); err != nil {
		return errors.Join(err, conn.Close())
	}
	return nil
}

var (
	passedOn = []string{"UCX_", "NIXL_", "CUDA_", "NVIDIA_", "RDMAV_", "IBV_", "MLX5_", "LD_", "PATH=", "HOME=", "TMPDIR=", "GORACE="}
	// With these the child would join the engine's etcd, or take its telemetry port:
	// https://github.com/ai-dynamo/nixl/blob/v1.4.0/src/core/nixl_agent.cpp#L156
	heldBack = []string{"NIXL_ETCD_", "NIXL_TELEMETRY_"}
)

// childEnvironment keeps the engine's transport settings. The child opens UCX's ports, which anyone may reach,
// so it gets none of the engine's secrets, nor the token.
func childEnvironment(environment []string) []string {
	kept := slices.DeleteFunc(environment, func(variable string) bool {
		begins := func(prefix string) bool { return strings.HasPrefix(variable, prefix) }
		return !slices.ContainsFunc(passedOn, begins) || slices.ContainsFunc(heldBack, begins)
	})
	// C buffers standard output, and would lose the last of UCX's words.
	return append(kept, "UCX_LOG_FILE=stderr", "UCX_PROTO_INFO=y", "GOTRACEBACK=none")
}

// call ends the child if the order fails, so that the failure has all of its output.
func (c *child) call(ctx context.Context, o order) (reply, error) {
	r, err := c.wire.ask(ctx, o)
	if err == nil && r.Failure == nil {
		return r, nil
	}
	f := r.Failure
	c.failed = true
	if err != nil {
		f = asFailure(err, model.ProbeCrashed)
	}
	if f.Outcome == model.ProbeCrashed && c.awaitExit(ctx) {
		f.Detail = c.output.causeOfDeath(c.cmd.ProcessState.String())
	}
	c.kill(ctx)
	f.Output = c.output.last()
	return r, f
}

func (c *child) close(ctx context.Context) {
	err := c.wire.Close() // it fails if kill has closed it
	if err == nil && !c.awaitExit(ctx) {
		c.kill(ctx)
	}
}

func (c *child) kill(ctx context.Context) {
	_ = c.cmd.Process.Kill()
	_ = c.wire.Close()
	c.awaitExit(ctx)
}

// awaitExit reports whether the child ended in time.
func (c *child) awaitExit(ctx context.Context) bool {
	wait, cancel := context.WithTimeout(context.Background(), c.exitWait)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lateExitWait, cancel) })()
	select {
	case <-c.exited:
		return true
	case <-wait.Done():
		return false
	}
}
