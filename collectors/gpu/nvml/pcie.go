//go:build cgo

package nvml

import (
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kvscope/kvscope/internal/model"
)

func (d *device) readPCIe(gpu *model.GPU) {
	gpu.PCIeLink.Generation, _ = ask(d, "nvmlDeviceGetCurrPcieLinkGeneration", d.handle.GetCurrPcieLinkGeneration)
	gpu.PCIeLink.Width, _ = ask(d, "nvmlDeviceGetCurrPcieLinkWidth", d.handle.GetCurrPcieLinkWidth)
	gpu.PCIeMax.Generation, _ = ask(d, "nvmlDeviceGetMaxPcieLinkGeneration", d.handle.GetMaxPcieLinkGeneration)
	gpu.PCIeMax.Width, _ = ask(d, "nvmlDeviceGetMaxPcieLinkWidth", d.handle.GetMaxPcieLinkWidth)
	if replays, ok := ask(d, "nvmlDeviceGetPcieReplayCounter", d.handle.GetPcieReplayCounter); ok {
		gpu.PCIeReplays = new(uint64(replays))
	}

	transmit, receive := field{id: nvml.FI_DEV_PCIE_COUNT_TX_BYTES}, field{id: nvml.FI_DEV_PCIE_COUNT_RX_BYTES}
	bytes, _ := d.fields(transmit, receive)
	// On a busy link 32 bits wrap ten times a second, and no reading can tell how often they did.
	d.widePCIe = d.widePCIe || max(bytes[transmit], bytes[receive]) > math.MaxUint32
	if d.widePCIe && len(bytes) == 2 {
		gpu.PCIe = model.Traffic{TransmitBytes: new(bytes[transmit]), ReceiveBytes: new(bytes[receive])}
	} else {
		gpu.PCIe = model.Traffic{TransmitRate: d.samplePCIe(nvml.PCIE_UTIL_TX_BYTES), ReceiveRate: d.samplePCIe(nvml.PCIE_UTIL_RX_BYTES)}
	}
}

// samplePCIe has the driver watch the link for 20 ms.
func (d *device) samplePCIe(direction nvml.PcieUtilCounter) *float64 {
	kilobytes, ok := ask(d, "nvmlDeviceGetPcieThroughput", func() (uint32, nvml.Return) { return d.handle.GetPcieThroughput(direction) })
	if !ok {
		return nil
	}
	return new(1024 * float64(kilobytes))
}
