package gpulib

import (
	"fmt"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// MaxGPUs is far above what a node holds.
	MaxGPUs = 64
	// MaxXID is far above the driver's codes, and bounds a label.
	MaxXID = 1023
	// ThroughputUnit is the bytes a second in one unit of DCGM's THROUGHPUT fields, for which it divides KiB a second by 1000:
	// https://github.com/NVIDIA/DCGM/blob/72fa3feaa67d716a75323a8f47c34ff3ee73f824/dcgmlib/src/DcgmCacheManager.cpp#L14476
	ThroughputUnit = 1024 * 1000
)

// LinkStates are NVML's NVML_NVLINK_STATE_* values, which DCGM passes on.
var LinkStates = map[uint64]model.NVLinkState{
	0: model.NVLinkDown, 1: model.NVLinkActive, 2: model.NVLinkAsleep, 3: model.NVLinkDisabled,
}

// PCIAddress spells NVIDIA's bus id, 00000000:1B:00.0, as sysfs does, or returns "".
func PCIAddress(busID string) string {
	var domain, bus, device, function uint32
	if _, err := fmt.Sscanf(busID, "%x:%x:%x.%x", &domain, &bus, &device, &function); err != nil {
		return ""
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, device, function)
}

// Failed returns what still holds of a GPU that no longer answers. Its last
// processes say which engines that concerns.
func Failed(last model.GPU, why *model.Failure) model.GPU {
	return model.GPU{
		UUID: last.UUID, Name: last.Name, PCIAddress: last.PCIAddress, Source: last.Source, MIG: last.MIG,
		PIDs: last.PIDs, XIDs: last.XIDs, Failure: why,
	}
}
