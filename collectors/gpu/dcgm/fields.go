//go:build cgo

package dcgm

import (
	"github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/kvscope/kvscope/internal/model"
)

// computePIDs is DCGM_FI_DEV_COMPUTE_PIDS, which only DCGM's internal header names:
// https://github.com/NVIDIA/DCGM/blob/72fa3feaa67d716a75323a8f47c34ff3ee73f824/dcgmlib/dcgm_fields_internal.hpp#L71
// The public way to list processes switches the GPUs' accounting mode on.
const computePIDs dcgm.Short = 221

var (
	identityFields = []dcgm.Short{dcgm.DCGM_FI_DEV_GPU_UUID, dcgm.DCGM_FI_DEV_GPU_NAME, dcgm.DCGM_FI_DEV_PCI_BUS_ID}
	deviceFields   = []dcgm.Short{
		dcgm.DCGM_FI_DEV_MIG_MODE, dcgm.DCGM_FI_DEV_PCIE_REPLAY_TOTAL,
		dcgm.DCGM_FI_DEV_PCIE_LINK_GEN, dcgm.DCGM_FI_DEV_PCIE_LINK_WIDTH, dcgm.DCGM_FI_DEV_PCIE_MAX_LINK_GEN, dcgm.DCGM_FI_DEV_PCIE_MAX_LINK_WIDTH,
		dcgm.DCGM_FI_DEV_NVLINK_TX_THROUGHPUT_TOTAL, dcgm.DCGM_FI_DEV_NVLINK_RX_THROUGHPUT_TOTAL,
	}
	nvlinkByteFields = []dcgm.Short{dcgm.DCGM_FI_DEV_NVLINK_TX_BYTES_TOTAL, dcgm.DCGM_FI_DEV_NVLINK_RX_BYTES_TOTAL}
	// A GPU may serve one of these sets and not another, and a watch fails as a whole.
	profilingFields = [][]dcgm.Short{
		{dcgm.DCGM_FI_PROF_PCIE_TX_BYTES, dcgm.DCGM_FI_PROF_PCIE_RX_BYTES},
		{dcgm.DCGM_FI_PROF_NVLINK_TX_BYTES, dcgm.DCGM_FI_PROF_NVLINK_RX_BYTES},
		{dcgm.DCGM_FI_PROF_PCIE_TX_BYTES_TOTAL, dcgm.DCGM_FI_PROF_PCIE_RX_BYTES_TOTAL},
	}
)

// errorFields are summed by kind; a GPU has only those of its generation. The
// data-link fields, 497 to 499, are left out: DCGM reads them from link 0 alone.
var errorFields = map[model.NVLinkError][]dcgm.Short{
	model.NVLinkCRC: {
		dcgm.DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL, dcgm.DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_TOTAL, dcgm.DCGM_FI_DEV_NVLINK_EFFECTIVE_ERROR_TOTAL,
	},
	model.NVLinkReplay:         {dcgm.DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL},
	model.NVLinkRecovery:       {dcgm.DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL, dcgm.DCGM_FI_DEV_NVLINK_RECOVERY_EVENT_TOTAL},
	model.NVLinkRecoveryFailed: {dcgm.DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL},
	model.NVLinkSymbol:         {dcgm.DCGM_FI_DEV_NVLINK_RX_SYMBOL_ERROR_TOTAL},
	model.NVLinkPacket: {
		dcgm.DCGM_FI_DEV_NVLINK_RX_PACKET_MALFORMED_TOTAL, dcgm.DCGM_FI_DEV_NVLINK_RX_ERROR_TOTAL, dcgm.DCGM_FI_DEV_NVLINK_RX_REMOTE_ERROR_TOTAL,
		dcgm.DCGM_FI_DEV_NVLINK_RX_GENERAL_ERROR_TOTAL, dcgm.DCGM_FI_DEV_NVLINK_INTEGRITY_ERROR_TOTAL,
	},
	model.NVLinkDiscard: {dcgm.DCGM_FI_DEV_NVLINK_RX_PACKET_DROPPED_TOTAL, dcgm.DCGM_FI_DEV_NVLINK_COUNT_TX_DISCARDS},
}
