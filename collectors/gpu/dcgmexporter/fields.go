package dcgmexporter

import (
	"cmp"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
	"github.com/kvscope/kvscope/internal/model"
)

// field is one of DCGM's, by its names without DCGM_FI_: that since DCGM 4.6, and any before.
// The site's list of fields chooses both the name and the type, and types rates as counters, so only the name is trusted.
type field []string

var (
	nvlinkCombined = field{"DEV_NVLINK_THROUGHPUT_TOTAL", "DEV_NVLINK_BANDWIDTH_TOTAL"}
	nvlinkTransmit = field{"DEV_NVLINK_TX_THROUGHPUT_TOTAL", "DEV_NVLINK_TX_BANDWIDTH_TOTAL"}
	nvlinkReceive  = field{"DEV_NVLINK_RX_THROUGHPUT_TOTAL", "DEV_NVLINK_RX_BANDWIDTH_TOTAL"}
	pcieReplays    = field{"DEV_PCIE_REPLAY_TOTAL", "DEV_PCIE_REPLAY_COUNTER"}
	lastXID        = field{"DEV_XID_ERROR", "DEV_XID_ERRORS"}
)

// errorFields are summed by kind. None is exported by default.
var errorFields = map[model.NVLinkError][]field{
	model.NVLinkCRC: {
		{"DEV_NVLINK_CRC_FLIT_ERROR_TOTAL", "DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL"},
		{"DEV_NVLINK_CRC_DATA_ERROR_TOTAL", "DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL"},
		{"DEV_NVLINK_EFFECTIVE_ERROR_TOTAL", "DEV_NVLINK_COUNT_EFFECTIVE_ERRORS"},
	},
	model.NVLinkReplay: {{"DEV_NVLINK_REPLAY_ERROR_TOTAL", "DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL"}},
	model.NVLinkRecovery: {
		{"DEV_NVLINK_RECOVERY_ERROR_TOTAL", "DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL"},
		{"DEV_NVLINK_RECOVERY_EVENT_TOTAL", "DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS"},
	},
	model.NVLinkRecoveryFailed: {{"DEV_NVLINK_RECOVERY_FAILED_TOTAL", "DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS"}},
	model.NVLinkSymbol:         {{"DEV_NVLINK_RX_SYMBOL_ERROR_TOTAL", "DEV_NVLINK_COUNT_RX_SYMBOL_ERRORS"}},
}

// gpu returns what one scrape shows by itself.
func (d *device) gpu() model.GPU {
	gpu := d.GPU
	// The PROF fields are rates in bytes a second, whatever their names suggest.
	gpu.NVLink = model.Traffic{
		TransmitRate: cmp.Or(d.throughput(nvlinkTransmit), d.value(field{"PROF_NVLINK_TX_BYTES"})),
		ReceiveRate:  cmp.Or(d.throughput(nvlinkReceive), d.value(field{"PROF_NVLINK_RX_BYTES"})),
	}
	if gpu.NVLink.TransmitRate == nil || gpu.NVLink.ReceiveRate == nil {
		gpu.NVLink.CombinedRate = d.throughput(nvlinkCombined)
	}
	gpu.NVLink.TransmitBytes = d.counter(field{"DEV_NVLINK_TX_BYTES_TOTAL", "DEV_NVLINK_COUNT_TX_BYTES"})
	gpu.NVLink.ReceiveBytes = d.counter(field{"DEV_NVLINK_RX_BYTES_TOTAL", "DEV_NVLINK_COUNT_RX_BYTES"})
	gpu.PCIe = model.Traffic{TransmitRate: d.value(field{"PROF_PCIE_TX_BYTES"}), ReceiveRate: d.value(field{"PROF_PCIE_RX_BYTES"})}
	gpu.PCIeReplays = d.counter(pcieReplays)
	return gpu
}

func (d *device) value(names field) *float64 {
	for _, name := range names {
		if value, given := d.values[name]; given {
			return &value
		}
	}
	return nil
}

func (d *device) throughput(names field) *float64 {
	if value := d.value(names); value != nil {
		return new(*value * gpulib.ThroughputUnit)
	}
	return nil
}

func (d *device) counter(names field) *uint64 {
	if value := d.value(names); value != nil {
		return new(uint64(*value))
	}
	return nil
}

// xid is zero if there has been none.
func (d *device) xid() uint64 { return *cmp.Or(d.counter(lastXID), new(uint64)) }
