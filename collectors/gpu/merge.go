package gpu

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// views are one GPU as each source saw it, the preferred one first.
type views []model.GPU

func (r *Reader) merge(bySource ...[]model.GPU) []model.GPU {
	byUUID := map[string]views{}
	for _, gpu := range slices.Concat(bySource...) {
		byUUID[gpu.UUID] = append(byUUID[gpu.UUID], gpu)
	}
	var gpus []model.GPU
	for _, uuid := range slices.Sorted(maps.Keys(byUUID)) {
		if r.counters[uuid] == nil {
			r.counters[uuid] = newCounters()
		}
		gpus = append(gpus, byUUID[uuid].merge(r.counters[uuid]))
	}
	excuseMIG(gpus)
	return gpus
}

func (all views) merge(c *counters) model.GPU {
	v := slices.DeleteFunc(slices.Clone(all), func(gpu model.GPU) bool { return gpu.Failure != nil })
	// DCGM serves its cache for a while after a GPU has gone, so NVML's word on that stands.
	if len(v) == 0 || all[0].Failure != nil && all[0].Failure.Reason == model.ReasonUnreachable {
		v = all[:1]
	}
	// dcgm-exporter's values are up to its refresh old, so they fill no gap in those of a source that is current.
	if last := len(v) - 1; last > 0 && v[last].Source == model.SourceDCGMExporter {
		v = v[:last]
	}
	gpu := v[0]
	gpu.Containers = all[len(all)-1].Containers
	for _, other := range v[1:] {
		gpu.Name, gpu.PCIAddress, gpu.MIG = cmp.Or(gpu.Name, other.Name), cmp.Or(gpu.PCIAddress, other.PCIAddress), gpu.MIG || other.MIG
		gpu.PCIeLink, gpu.PCIeMax = cmp.Or(gpu.PCIeLink, other.PCIeLink), cmp.Or(gpu.PCIeMax, other.PCIeMax)
		if len(gpu.PIDs) == 0 {
			gpu.PIDs = other.PIDs
		}
		if len(gpu.Links) == 0 {
			gpu.Links = other.Links
		}
	}
	gpu.NVLink = c.traffic("nvlink", v, func(gpu model.GPU) model.Traffic { return gpu.NVLink })
	gpu.PCIe = c.traffic("pcie", v, func(gpu model.GPU) model.Traffic { return gpu.PCIe })
	gpu.PCIeReplays = c.count("pcie replays", v, func(gpu model.GPU) *uint64 { return gpu.PCIeReplays })
	gpu.NVLinkErrors, gpu.XIDs = c.errors(v), c.countXIDs(all)
	return gpu
}

// excuseMIG counts links that are down as disabled, on a node with MIG. The driver calls the links of a GPU
// with MIG down, and also the other GPUs' links that lead to it, which cannot be told from the rest.
func excuseMIG(gpus []model.GPU) {
	if !slices.ContainsFunc(gpus, func(gpu model.GPU) bool { return gpu.MIG }) {
		return
	}
	for i := range gpus {
		links := slices.Clone(gpus[i].Links)
		for j := range links {
			if links[j].State == model.NVLinkDown {
				links[j].State = model.NVLinkDisabled
			}
		}
		gpus[i].Links = links
	}
}
