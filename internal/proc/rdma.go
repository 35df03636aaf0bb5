package proc

import (
	"path"
	"strings"
)

// The folders of RDMA devices, and of the files in /dev/infiniband that reach them.
const (
	RDMAClass  = "class/infiniband"
	VerbsClass = "class/infiniband_verbs"
)

const amazonVendor = "0x1d0f"

// IsSoftware reports whether a device is soft RoCE or soft iWARP, which are no faster than TCP.
func (t Sysfs) IsSoftware(device string) bool {
	return t.Has(path.Join(RDMAClass, device, "parent")) || strings.HasPrefix(device, "siw")
}

// IsEFA reports whether a device is Amazon's. Its name does not tell.
func (t Sysfs) IsEFA(device string) bool {
	vendor, _ := t.Text(path.Join(RDMAClass, device, "device/vendor"))
	return vendor == amazonVendor || t.Has(path.Join(RDMAClass, device, "ports/1/hw_counters/rdma_read_wrs"))
}

// DeviceOf returns the device behind a name such as uverbs0, or nothing.
func (t Sysfs) DeviceOf(verbs string) string {
	device, _ := t.Text(path.Join(VerbsClass, verbs, "ibdev"))
	return device
}
