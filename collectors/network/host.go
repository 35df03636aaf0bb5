package network

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// ReadHost returns what the node offers one of an engine's processes: addresses, devices and limits.
func ReadHost(procPath, sysPath string, pid int) (model.Host, *model.Failure) {
	p := proc.Process{Mount: procPath, PID: pid}
	// Only folders are listed, for which os.Root will do. Unlike Pin, it works before Linux 5.6.
	root, err := os.OpenRoot(p.Path("root"))
	if errors.Is(err, fs.ErrPermission) {
		return model.Host{}, model.Failf(model.ReasonDenied,
			"its devices and namespaces cannot be seen: run kvscope as the engine's user, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH")
	} else if err != nil {
		return model.Host{}, model.Failf(model.ReasonNoProcess, "its root folder cannot be opened: %v", err)
	}
	defer root.Close()

	status := statusOf(p)
	host := model.Host{
		Network: p.Namespace("net"), Neighbourhood: neighbourhood(p), Addresses: addresses(p),
		LockLimit: lockLimit(p, status), RDMA: activeCards(proc.NodeSysfs(sysPath)),
	}
	// Where the first process is hidden, kvscope's own namespace stands for the node's.
	node := proc.Process{Mount: procPath, PID: 1}.Namespace("net")
	if node == "" {
		node, _ = os.Readlink("/proc/self/ns/net")
	}
	host.Isolated = host.Network != "" && node != "" && host.Network != node

	_, err = root.Lstat("dev/nvidiactl")
	host.CUDA = err == nil
	if verbs, known := usableVerbs(root, status); known {
		host.Verbs, host.Devices = new(len(verbs)), usableDevices(p, proc.NodeSysfs(sysPath), root, verbs)
	}
	return host, nil
}

// neighbourhood is empty unless both are known: half of it would set two neighbours apart.
func neighbourhood(p proc.Process) string {
	pid, ipc := p.Namespace("pid"), p.Namespace("ipc")
	if pid == "" || ipc == "" {
		return ""
	}
	return pid + " " + ipc
}

// addresses returns all of them or none, so that a missing one means something.
func addresses(p proc.Process) []netip.Addr {
	v4, err := p.Addresses(true)
	v6, v6Err := p.Addresses(false)
	if err != nil || v6Err != nil && !errors.Is(v6Err, fs.ErrNotExist) {
		return nil
	}
	return slices.Concat(v4, v6)
}

// statusOf returns nil if the process's user and capabilities are not known.
func statusOf(p proc.Process) *procfs.ProcStatus {
	process, err := p.Procfs()
	if err != nil {
		return nil
	}
	status, err := process.NewStatus()
	if err != nil {
		return nil
	}
	return &status
}

func capable(status *procfs.ProcStatus, capability int) bool {
	return status.CapEff&(1<<capability) != 0
}

// lockLimit is nil if the process may lock any amount, or if that is not known.
func lockLimit(p proc.Process, status *procfs.ProcStatus) *uint64 {
	// CAP_IPC_LOCK lifts the limit only in the first user namespace, which maps every id to itself:
	// https://man7.org/linux/man-pages/man7/user_namespaces.7.html.
	text, _ := os.ReadFile(p.Path("uid_map"))
	users := strings.Fields(string(text))
	firstNamespace := len(users) == 0 || slices.Equal(users, []string{"0", "0", "4294967295"})
	process, err := p.Procfs()
	if err != nil || status == nil || capable(status, unix.CAP_IPC_LOCK) && firstNamespace {
		return nil
	}
	limits, err := process.Limits()
	// The file is empty once the process has ended, which gives zero for every limit.
	if err != nil || limits == (procfs.ProcLimits{}) || limits.LockedMemory == unix.RLIM_INFINITY {
		return nil
	}
	return &limits.LockedMemory
}
