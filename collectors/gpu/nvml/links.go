//go:build cgo

package nvml

import (
	"cmp"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
	"github.com/kvscope/kvscope/internal/model"
)

// maxLinks is NVML_NVLINK_MAX_LINKS of CUDA 13's header.
const maxLinks = 36

func (d *device) readLinks(gpu *model.GPU) {
	countField, commonSpeed := field{id: nvml.FI_DEV_NVLINK_LINK_COUNT}, field{id: nvml.FI_DEV_NVLINK_SPEED_MBPS_COMMON}
	all, _ := d.fields(countField, commonSpeed)
	count, counted := all[countField]
	if !counted || count > maxLinks {
		count = maxLinks
	}
	var wanted []field
	for link := range uint32(count) {
		wanted = append(wanted, field{nvml.FI_DEV_NVLINK_GET_STATE, link}, field{nvml.FI_DEV_NVLINK_GET_SPEED, link})
	}
	each, _ := d.fields(wanted...)
	for index := range uint32(count) {
		link := model.NVLink{Index: int(index), State: d.linkState(each, index)}
		if usable(link) {
			link.Rate = 1e6 * float64(cmp.Or(each[field{nvml.FI_DEV_NVLINK_GET_SPEED, index}], all[commonSpeed]))
		}
		if link.State != "" {
			gpu.Links = append(gpu.Links, link)
		}
	}
}

// linkState prefers the field, since only that can say that a link is asleep.
func (d *device) linkState(each values, link uint32) model.NVLinkState {
	if state, ok := each[field{nvml.FI_DEV_NVLINK_GET_STATE, link}]; ok {
		return gpulib.LinkStates[state]
	}
	switch active, ok := ask(d, "nvmlDeviceGetNvLinkState", func() (nvml.EnableState, nvml.Return) { return d.handle.GetNvLinkState(int(link)) }); {
	case !ok:
		return ""
	case active == nvml.FEATURE_ENABLED:
		return model.NVLinkActive
	default:
		return model.NVLinkDown
	}
}

func usable(link model.NVLink) bool {
	return link.State == model.NVLinkActive || link.State == model.NVLinkAsleep
}
