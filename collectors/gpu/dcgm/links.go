//go:build cgo

package dcgm

import (
	"github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
	"github.com/kvscope/kvscope/internal/model"
)

// olderMaxLinks is how many links a GPU can have before DCGM 4.6.
const olderMaxLinks = 18

// linkTable holds the links by DCGM's id of their GPU.
type linkTable map[uint][]model.NVLink

var tableStates = map[dcgm.Link_State]model.NVLinkState{
	dcgm.LS_UP: model.NVLinkActive, dcgm.LS_DOWN: model.NVLinkDown, dcgm.LS_DISABLED: model.NVLinkDisabled,
}

// askLinks has the host engine ask the driver. It knows no state for sleep, and
// fails before DCGM 4.6, whose form of the request is the binding's only one.
func askLinks() (linkTable, error) {
	statuses, err := dcgm.GetNvLinkLinkStatus()
	table := linkTable{}
	for _, status := range statuses {
		if state, exists := tableStates[status.State]; exists && status.ParentType == dcgm.FE_GPU {
			table[status.ParentId] = append(table[status.ParentId], model.NVLink{Index: int(status.Index), State: state})
		}
	}
	return table, err
}

// linkEntity packs a dcgm_link_t: 8 bits of type, 16 of index and 8 of GPU:
// https://github.com/NVIDIA/DCGM/blob/72fa3feaa67d716a75323a8f47c34ff3ee73f824/dcgmlib/dcgm_structs.h#L554
func linkEntity(gpu uint, index int) dcgm.GroupEntityPair {
	return dcgm.GroupEntityPair{EntityGroupId: dcgm.FE_LINK, EntityId: uint(dcgm.FE_GPU) | uint(index)<<8 | gpu<<24}
}

func linkIndex(entity uint) int { return int(entity >> 8 & 0xffff) }

// watchLinks watches the links' states, which DCGM has from 4.5.
func (s *session) watchLinks() {
	if !knows(dcgm.DCGM_FI_DEV_NVLINK_GET_STATE) {
		return
	}
	group, err := groupOf()
	if err != nil {
		return
	}
	table, unlisted := askLinks()
	for _, d := range s.devices {
		links := table[d.id]
		for index := 0; unlisted != nil && index < olderMaxLinks; index++ {
			links = append(links, model.NVLink{Index: index})
		}
		for _, link := range links {
			entity := linkEntity(d.id, link.Index)
			if err := dcgm.AddEntityToGroup(group, entity.EntityGroupId, entity.EntityId); err == nil {
				d.links = append(d.links, entity)
			}
		}
	}
	// If this is refused the states are blank, and askLinks stands in.
	_, _ = watch(group, s.interval, dcgm.DCGM_FI_DEV_NVLINK_GET_STATE)
}

func (s *session) readLinks(d *device) []model.NVLink {
	if len(d.links) == 0 {
		return nil
	}
	values, _ := dcgm.EntitiesGetLatestValues(d.links, []dcgm.Short{dcgm.DCGM_FI_DEV_NVLINK_GET_STATE}, 0)
	var links []model.NVLink
	for i := range values {
		n, ok := number(&values[i])
		if state := gpulib.LinkStates[n]; ok && state != "" && s.fresh(&values[i]) {
			links = append(links, model.NVLink{Index: linkIndex(values[i].EntityID), State: state})
		}
	}
	return links
}
