//go:build cgo

package nvml

import (
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kvscope/kvscope/internal/model"
)

func (d *device) readProcesses(gpu *model.GPU) {
	pids, listed := d.processesOf(d.handle)
	// Only a privileged caller gets the instances' processes from the GPU itself.
	if gpu.MIG && !listed {
		count, _ := ask(d, "nvmlDeviceGetMaxMigDeviceCount", d.handle.GetMaxMigDeviceCount)
		for index := range count {
			instance, exists := ask(d, "nvmlDeviceGetMigDeviceHandleByIndex", func() (nvml.Device, nvml.Return) {
				return d.handle.GetMigDeviceHandleByIndex(index)
			})
			if exists {
				own, _ := d.processesOf(instance)
				pids = append(pids, own...)
			}
		}
	}
	slices.Sort(pids)
	gpu.PIDs = slices.Compact(pids)
}

// processesOf includes the clients of MPS, for which the first list has only the server.
func (d *device) processesOf(handle nvml.Device) (pids []int, listed bool) {
	direct, listed := ask(d, d.newest("nvmlDeviceGetComputeRunningProcesses"), handle.GetComputeRunningProcesses)
	shared, _ := ask(d, d.newest("nvmlDeviceGetMPSComputeRunningProcesses"), handle.GetMPSComputeRunningProcesses)
	for _, process := range slices.Concat(direct, shared) {
		if process.Pid > 0 {
			pids = append(pids, int(process.Pid))
		}
	}
	return pids, listed
}

// newest returns the version of a function that the binding will call.
func (d *device) newest(symbol string) string {
	for _, version := range []string{"_v3", "_v2"} {
		if d.library.Has(symbol + version) {
			return symbol + version
		}
	}
	return symbol
}
