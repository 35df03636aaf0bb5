package metrics

import (
	"strconv"

	"github.com/kvscope/kvscope/internal/model"
)

var gpuSection = &Section{Title: "GPUs"}

func perGPU(kind Type, name, help string, labels ...string) *Metric {
	return gpuSection.declare(kind, name, help, append([]string{"gpu"}, labels...)...)
}

// GPUTraffic is the metrics of a model.Traffic. A GPU has the counters or the gauges.
type GPUTraffic struct{ Transmit, Receive, TransmitRate, ReceiveRate *Metric }

func gpuTraffic(prefix, link, rateNote string) GPUTraffic {
	return GPUTraffic{
		perGPU(Counter, prefix+"_transmit_bytes_total", "Bytes that the GPU sent over "+link+", whatever they were for."),
		perGPU(Counter, prefix+"_receive_bytes_total", "Bytes that the GPU received over "+link+", whatever they were for."),
		perGPU(Gauge, prefix+"_transmit_bytes_per_second", "Rate of sending over "+link+", where there is no counter. "+rateNote),
		perGPU(Gauge, prefix+"_receive_bytes_per_second", "Rate of receiving over "+link+", where there is no counter. "+rateNote),
	}
}

// What NVML, DCGM or dcgm-exporter says of each GPU. The label gpu is its UUID.
var (
	GPUInfo = perGPU(Gauge, "gpu_info", "1 for each GPU, with the source that leads in reading it.", "name", "pci_address", "mig", "source")
	GPUUp   = perGPU(Gauge, "gpu_up", "1 if the GPU answered; if not, reason says why, and it has only its info and XIDs.", "reason")
	GPUXIDs = perGPU(Counter, "gpu_xid_errors_total", "Errors that the driver reported since kvscope started. A code has no series before its first.", "xid")

	NVLinkTraffic  = gpuTraffic("nvlink", "its NVLinks", "DCGM's mean over one of its intervals.")
	NVLinkCombined = perGPU(Gauge, "nvlink_combined_bytes_per_second",
		"Rate of sending and receiving together over its NVLinks, where neither is known alone. dcgm-exporter's mean over one of its intervals.")
	NVLinks      = perGPU(Gauge, "nvlink_links", "NVLinks by state: active, asleep (healthy), down or disabled.", "state")
	NVLinkRate   = perGPU(Gauge, "nvlink_capacity_bytes_per_second", "What the links that are active or asleep can carry together, in one direction. Only from NVML.")
	NVLinkErrors = perGPU(Counter, "nvlink_errors_total", "Errors on all of the GPU's NVLinks. The kinds depend on the generation.", "kind")

	PCIeTraffic       = gpuTraffic("gpu_pcie", "PCIe", "DCGM's mean over one interval, or else NVML's over 20 ms.")
	PCIeReplays       = perGPU(Counter, "gpu_pcie_replays_total", "PCIe packets that were sent again.")
	PCIeGeneration    = perGPU(Gauge, "gpu_pcie_generation", "PCIe generation in use. An idle GPU lowers it.")
	PCIeMaxGeneration = perGPU(Gauge, "gpu_pcie_max_generation", "Highest PCIe generation of the GPU in this machine.")
	PCIeLanes         = perGPU(Gauge, "gpu_pcie_lanes", "PCIe lanes in use. An idle GPU may give some up.")
	PCIeMaxLanes      = perGPU(Gauge, "gpu_pcie_max_lanes", "Most PCIe lanes of the GPU in this machine.")
)

func (out sink) gpus(gpus []model.GPU) {
	for _, gpu := range gpus {
		out.value(GPUInfo, 1, gpu.UUID, gpu.Name, gpu.PCIAddress, strconv.FormatBool(gpu.MIG), gpu.Source)
		for code, n := range gpu.XIDs {
			out.value(GPUXIDs, float64(n), gpu.UUID, strconv.Itoa(code))
		}
		if gpu.Failure != nil {
			out.value(GPUUp, 0, gpu.UUID, string(gpu.Failure.Reason))
			continue
		}
		out.value(GPUUp, 1, gpu.UUID, "")
		out.nvlinks(gpu)
		out.gpuTraffic(PCIeTraffic, gpu.PCIe, gpu.UUID)
		ifPresent(out, PCIeReplays, gpu.PCIeReplays, gpu.UUID)
		out.ifPositive(PCIeGeneration, float64(gpu.PCIeLink.Generation), gpu.UUID)
		out.ifPositive(PCIeMaxGeneration, float64(gpu.PCIeMax.Generation), gpu.UUID)
		out.ifPositive(PCIeLanes, float64(gpu.PCIeLink.Width), gpu.UUID)
		out.ifPositive(PCIeMaxLanes, float64(gpu.PCIeMax.Width), gpu.UUID)
	}
}

func (out sink) nvlinks(gpu model.GPU) {
	out.gpuTraffic(NVLinkTraffic, gpu.NVLink, gpu.UUID)
	ifPresent(out, NVLinkCombined, gpu.NVLink.CombinedRate, gpu.UUID)
	for kind, n := range gpu.NVLinkErrors {
		out.value(NVLinkErrors, float64(n), gpu.UUID, string(kind))
	}
	if len(gpu.Links) == 0 {
		return
	}
	var capacity float64
	states := map[model.NVLinkState]float64{model.NVLinkActive: 0, model.NVLinkAsleep: 0, model.NVLinkDown: 0, model.NVLinkDisabled: 0}
	for _, link := range gpu.Links {
		states[link.State]++
		if link.State == model.NVLinkActive || link.State == model.NVLinkAsleep {
			capacity += link.Rate
		}
	}
	for state, n := range states {
		out.value(NVLinks, n, gpu.UUID, string(state))
	}
	out.ifPositive(NVLinkRate, capacity, gpu.UUID)
}

func (out sink) gpuTraffic(metrics GPUTraffic, traffic model.Traffic, uuid string) {
	ifPresent(out, metrics.Transmit, traffic.TransmitBytes, uuid)
	ifPresent(out, metrics.Receive, traffic.ReceiveBytes, uuid)
	ifPresent(out, metrics.TransmitRate, traffic.TransmitRate, uuid)
	ifPresent(out, metrics.ReceiveRate, traffic.ReceiveRate, uuid)
}
