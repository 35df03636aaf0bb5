package network

import (
	"path"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// The folders of RDMA devices, and of the files in /dev/infiniband that reach them:
// https://www.kernel.org/doc/Documentation/ABI/stable/sysfs-class-infiniband.
const (
	rdmaClass  = "class/infiniband"
	verbsClass = "class/infiniband_verbs"
)

const amazonVendor = "0x1d0f"

// isSoftware reports whether a device is soft RoCE or soft iWARP, which are no faster than TCP.
func isSoftware(t proc.Sysfs, device string) bool {
	return t.Has(path.Join(rdmaClass, device, "parent")) || strings.HasPrefix(device, "siw")
}

// isEFA reports whether a device is Amazon's. Its name does not tell.
func isEFA(t proc.Sysfs, device string) bool {
	vendor, _ := t.Text(path.Join(rdmaClass, device, "device/vendor"))
	return vendor == amazonVendor || t.Has(path.Join(rdmaClass, device, "ports/1/hw_counters/rdma_read_wrs"))
}

// deviceOf returns the device behind a name such as uverbs0, or nothing.
func deviceOf(t proc.Sysfs, verbs string) string {
	device, _ := t.Text(path.Join(verbsClass, verbs, "ibdev"))
	return device
}

// maxOpen bounds the names that a process can have looked up.
const maxOpen = 256

// openDevices returns the devices that a process has open, sorted. It reads a
// link for each of the process's descriptors, and asks nothing of a driver.
func openDevices(procPath, sysPath string, pid int) []string {
	process := proc.Process{Mount: procPath, PID: pid}
	open := map[string]bool{}
	_ = process.EachFile(proc.UsualFiles, func(f proc.File) error { // what cannot be listed is not known to be open
		// The path has a prefix if the process's root is a folder of kvscope's.
		_, digits, found := strings.Cut(proc.TrimDeleted(f.Target), "/dev/infiniband/uverbs")
		if found && len(open) < maxOpen && strings.Trim(digits, "0123456789") == "" {
			open["uverbs"+digits] = true
		}
		return nil
	})
	if len(open) == 0 {
		return nil
	}

	trees := []proc.Sysfs{proc.NodeSysfs(sysPath)}
	if pod, err := process.Sysfs(); err == nil {
		defer pod.Close()
		trees = append(trees, pod)
	}
	var devices []string
	for verbs := range open {
		for _, tree := range trees {
			if device := deviceOf(tree, verbs); device != "" {
				devices = append(devices, model.CleanLabel(device))
				break
			}
		}
	}
	slices.Sort(devices)
	return slices.Compact(devices)
}
