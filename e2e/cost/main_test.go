package cost

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/testenv"
)

var binary = flag.String("binary", "", "The kvscope to measure. By default it is built.")

// TestMain moves the benchmarks into PID and network namespaces of their own. There kvscope
// finds no engine but theirs, every port is free, and all processes end with the first.
func TestMain(m *testing.M) {
	flag.Parse()
	var err error
	switch {
	case flag.Lookup("test.bench").Value.String() == "":
		m.Run()
	case os.Getpid() == 1 && os.Getenv(insideVariable) != "":
		if err = furnish(); err == nil {
			m.Run()
		}
	default:
		err = runInside()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cost:", err)
		os.Exit(1)
	}
}

const insideVariable = "KVSCOPE_COST_INSIDE"

func runInside() error {
	if *binary == "" {
		folder, err := os.MkdirTemp("", "kvscope-cost")
		if err != nil {
			return err
		}
		defer os.RemoveAll(folder)
		*binary = filepath.Join(folder, "kvscope")
		if output, err := exec.Command("make", "-C", testenv.Root(), "build", "OUTPUT="+*binary).CombinedOutput(); err != nil {
			return fmt.Errorf("make build: %w\n%s", err, output)
		}
	}
	if err := uncache(*binary); err != nil {
		return err
	}
	cmd := exec.Command("/proc/self/exe", append(os.Args[1:], "-binary", *binary)...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), insideVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
		cmd.Env = append(cmd.Env, noProbesVariable+"=1")
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("making namespaces, which needs root or user namespaces: %w", err)
	}
	return cmd.Wait()
}

// uncache makes a new binary start from disk, as an installed one does. What the linker
// has just written is cached in large pieces, which are mapped whole and count as resident.
func uncache(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
}

const noProbesVariable = "KVSCOPE_COST_NO_PROBES"

// mayTrace is false for the root of a user namespace, who may load no probe.
func mayTrace() bool { return os.Getenv(noProbesVariable) == "" }

// furnish gives the namespaces their /proc and their loopback.
func furnish() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("keeping mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	if output, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
		return fmt.Errorf("ip link set lo up: %w\n%s", err, output)
	}
	return nil
}

func must(b testing.TB, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
