package network

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// ReadHost returns the surroundings of one of an engine's processes.
func ReadHost(procPath, sysPath string, pid int) (model.Host, *model.Failure) {
	folder := filepath.Join(procPath, strconv.Itoa(pid))
	root, err := os.OpenRoot(filepath.Join(folder, "root"))
	if errors.Is(err, fs.ErrPermission) {
		return model.Host{}, model.Failf(model.ReasonDenied,
			"its devices and namespaces cannot be seen: run kvscope as the engine's user, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH")
	} else if err != nil {
		return model.Host{}, model.Failf(model.ReasonNoProcess, "its root folder cannot be opened: %v", err)
	}
	defer root.Close()

	who := credentialsOf(folder)
	host := model.Host{
		Network: namespace(folder, "net"), Neighbourhood: neighbourhood(folder), Addresses: addresses(folder),
		LockLimit: lockLimit(folder, who), RDMA: activeCards(sysPath),
	}
	// Where the first process is hidden, kvscope's own namespace stands for the node's.
	node := namespace(filepath.Join(procPath, "1"), "net")
	if node == "" {
		node = namespace("/proc/self", "net")
	}
	host.Isolated = host.Network != "" && node != "" && host.Network != node

	_, err = root.Lstat("dev/nvidiactl")
	host.CUDA = err == nil
	if verbs, known := usableVerbs(root, who); known {
		host.Verbs, host.Devices = new(len(verbs)), usableDevices(folder, sysPath, root, verbs)
	}
	return host, nil
}

func namespace(folder, kind string) string {
	link, _ := os.Readlink(filepath.Join(folder, "ns", kind))
	return link
}

// neighbourhood is empty unless both are known: half of it would set two neighbours apart.
func neighbourhood(folder string) string {
	pid, ipc := namespace(folder, "pid"), namespace(folder, "ipc")
	if pid == "" || ipc == "" {
		return ""
	}
	return pid + " " + ipc
}

// addresses returns all of them or none, so that a missing one means something.
func addresses(folder string) []netip.Addr {
	v4, err := proc.Addresses(folder, true)
	v6, v6Err := proc.Addresses(folder, false)
	if err != nil || v6Err != nil && !errors.Is(v6Err, fs.ErrNotExist) {
		return nil
	}
	return slices.Concat(v4, v6)
}
