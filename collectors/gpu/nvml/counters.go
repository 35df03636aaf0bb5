//go:build cgo

package nvml

import (
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
	"github.com/kvscope/kvscope/internal/model"
)

// recipe is one way to get a count: the sum of some fields, times a unit.
type recipe struct {
	ids     []uint32
	perLink bool
	unit    uint64
}

func perLink(ids ...uint32) recipe  { return recipe{ids, true, 1} }
func allLinks(ids ...uint32) recipe { return recipe{ids, false, 1} }
func kibibytes(id uint32) recipe    { return recipe{[]uint32{id}, true, 1024} }

// counter is a count over all NVLinks. It adds them up itself, as the driver's sum
// could fall and leap when a link goes and returns.
type counter struct {
	// recipes are in order of preference. Which one works depends on generation and driver.
	recipes []recipe
	store   func(*model.GPU, *uint64)

	// refused is how many of the recipes are known not to work.
	refused int
	total   gpulib.Total[field]
}

func newCounters() []*counter {
	errors := func(kind model.NVLinkError, recipes ...recipe) *counter {
		return &counter{recipes: recipes, store: func(gpu *model.GPU, n *uint64) {
			gpu.NVLinkErrors = gpulib.WithError(gpu.NVLinkErrors, kind, n)
		}}
	}
	return []*counter{
		{
			recipes: []recipe{kibibytes(nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_TX), perLink(nvml.FI_DEV_NVLINK_COUNT_XMIT_BYTES)},
			store:   func(gpu *model.GPU, n *uint64) { gpu.NVLink.TransmitBytes = n },
		},
		{
			recipes: []recipe{kibibytes(nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_RX), perLink(nvml.FI_DEV_NVLINK_COUNT_RCV_BYTES)},
			store:   func(gpu *model.GPU, n *uint64) { gpu.NVLink.ReceiveBytes = n },
		},
		errors(model.NVLinkCRC, perLink(nvml.FI_DEV_NVLINK_ERROR_DL_CRC), perLink(nvml.FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS),
			allLinks(nvml.FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL, nvml.FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL)),
		errors(model.NVLinkReplay, perLink(nvml.FI_DEV_NVLINK_ERROR_DL_REPLAY), allLinks(nvml.FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL)),
		errors(model.NVLinkRecovery, perLink(nvml.FI_DEV_NVLINK_ERROR_DL_RECOVERY), perLink(nvml.FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS),
			allLinks(nvml.FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL)),
		errors(model.NVLinkRecoveryFailed, perLink(nvml.FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS)),
		errors(model.NVLinkSymbol, perLink(nvml.FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS)),
		errors(model.NVLinkPacket, perLink(nvml.FI_DEV_NVLINK_COUNT_MALFORMED_PACKET_ERRORS, nvml.FI_DEV_NVLINK_COUNT_RCV_ERRORS,
			nvml.FI_DEV_NVLINK_COUNT_RCV_REMOTE_ERRORS, nvml.FI_DEV_NVLINK_COUNT_RCV_GENERAL_ERRORS, nvml.FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS)),
		errors(model.NVLinkDiscard, perLink(nvml.FI_DEV_NVLINK_COUNT_BUFFER_OVERRUN_ERRORS, nvml.FI_DEV_NVLINK_COUNT_XMIT_DISCARDS)),
	}
}

func (d *device) readCounters(gpu *model.GPU) {
	// A link that was down may have refused what it has now.
	changed := !slices.EqualFunc(d.links, gpu.Links, func(a, b model.NVLink) bool { return a.Index == b.Index && usable(a) == usable(b) })
	d.links = gpu.Links
	if len(d.links) == 0 {
		return
	}
	for _, c := range d.counters {
		if changed {
			c.refused = 0
		}
		c.store(gpu, c.total.Add(d.parts(c)))
	}
}

func (d *device) parts(c *counter) values {
	for ; c.refused < len(c.recipes); c.refused++ {
		recipe := c.recipes[c.refused]
		wanted := recipe.fields(d.links)
		answered, refused := d.fields(wanted...)
		if len(refused) == len(wanted) {
			continue
		}
		for f := range answered {
			answered[f] *= recipe.unit
		}
		if recipe.perLink {
			d.dropBlanks(answered, recipe)
		}
		return answered
	}
	return nil
}

// dropBlanks drops the zeros of links that are down, which may have their old counts again later.
func (d *device) dropBlanks(answered values, r recipe) {
	for _, f := range r.fields(slices.DeleteFunc(slices.Clone(d.links), usable)) {
		if answered[f] == 0 {
			delete(answered, f)
		}
	}
}

func (r recipe) fields(links []model.NVLink) []field {
	var wanted []field
	for _, id := range r.ids {
		if !r.perLink {
			wanted = append(wanted, field{id: id})
			continue
		}
		for _, link := range links {
			wanted = append(wanted, field{id, uint32(link.Index)})
		}
	}
	return wanted
}
