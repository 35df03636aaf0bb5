package network

import (
	"path"
	"strings"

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
