//go:build cgo

package dcgm

import (
	"cmp"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
	"github.com/kvscope/kvscope/internal/model"
)

// readGPU takes only what the host engine has cached, and so waits for no GPU.
func (s *session) readGPU(d *device) model.GPU {
	values, err := dcgm.EntitiesGetLatestValues([]dcgm.GroupEntityPair{{EntityGroupId: dcgm.FE_GPU, EntityId: d.id}}, s.fields, 0)
	if err != nil {
		return gpulib.Failed(d.last, model.Failf(model.ReasonUnreachable, "DCGM: %v", err))
	}
	latest := s.samplesOf(values)
	gpu := model.GPU{
		Source:     model.SourceDCGM,
		UUID:       cmp.Or(latest.texts[dcgm.DCGM_FI_DEV_GPU_UUID], d.last.UUID),
		Name:       cmp.Or(latest.texts[dcgm.DCGM_FI_DEV_GPU_NAME], d.last.Name),
		PCIAddress: cmp.Or(gpulib.PCIAddress(latest.texts[dcgm.DCGM_FI_DEV_PCI_BUS_ID]), d.last.PCIAddress),
		MIG:        d.last.MIG,
		PIDs:       d.last.PIDs,
	}
	if len(latest.numbers) == 0 {
		return gpulib.Failed(gpu, model.Failf(model.ReasonTimeout, "DCGM has no recent value of it"))
	}
	gpu.MIG, gpu.PIDs, gpu.Links = latest.intOrZero(dcgm.DCGM_FI_DEV_MIG_MODE) == 1, s.readPIDs(d), s.readLinks(d)

	// The first sample of a rate is 0, whatever the traffic.
	second := s.watched.Add(s.interval / 2)
	gpu.NVLink = model.Traffic{
		TransmitBytes: latest.counter(dcgm.DCGM_FI_DEV_NVLINK_TX_BYTES_TOTAL),
		ReceiveBytes:  latest.counter(dcgm.DCGM_FI_DEV_NVLINK_RX_BYTES_TOTAL),
		TransmitRate: cmp.Or(latest.rate(dcgm.DCGM_FI_DEV_NVLINK_TX_THROUGHPUT_TOTAL, gpulib.ThroughputUnit, second),
			latest.rate(dcgm.DCGM_FI_PROF_NVLINK_TX_BYTES, 1, second)),
		ReceiveRate: cmp.Or(latest.rate(dcgm.DCGM_FI_DEV_NVLINK_RX_THROUGHPUT_TOTAL, gpulib.ThroughputUnit, second),
			latest.rate(dcgm.DCGM_FI_PROF_NVLINK_RX_BYTES, 1, second)),
	}
	gpu.NVLinkErrors = d.errors.Add(errorFields, latest.counter)
	gpu.PCIe = model.Traffic{
		TransmitBytes: latest.counter(dcgm.DCGM_FI_PROF_PCIE_TX_BYTES_TOTAL),
		ReceiveBytes:  latest.counter(dcgm.DCGM_FI_PROF_PCIE_RX_BYTES_TOTAL),
		TransmitRate:  latest.rate(dcgm.DCGM_FI_PROF_PCIE_TX_BYTES, 1, second),
		ReceiveRate:   latest.rate(dcgm.DCGM_FI_PROF_PCIE_RX_BYTES, 1, second),
	}
	gpu.PCIeReplays = latest.counter(dcgm.DCGM_FI_DEV_PCIE_REPLAY_TOTAL)
	gpu.PCIeLink = model.PCIeLink{Generation: latest.intOrZero(dcgm.DCGM_FI_DEV_PCIE_LINK_GEN), Width: latest.intOrZero(dcgm.DCGM_FI_DEV_PCIE_LINK_WIDTH)}
	gpu.PCIeMax = model.PCIeLink{Generation: latest.intOrZero(dcgm.DCGM_FI_DEV_PCIE_MAX_LINK_GEN), Width: latest.intOrZero(dcgm.DCGM_FI_DEV_PCIE_MAX_LINK_WIDTH)}
	return gpu
}
