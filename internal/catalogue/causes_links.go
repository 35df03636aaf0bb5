package catalogue

import "github.com/kvscope/kvscope/internal/model"

// Causes that the counters of links show.
const (
	TCPFallback   model.Cause = "tcp_fallback"
	LinkCongested model.Cause = "link_congested"

	GPUError     model.Cause = "gpu_xid"
	NVLinkLost   model.Cause = "nvlink_down"
	NVLinkErring model.Cause = "nvlink_errors"
	PCIeNarrowed model.Cause = "pcie_narrow"
	PCIeErring   model.Cause = "pcie_replays"
	RDMAPortDown model.Cause = "rdma_port_down"
	RDMAFlapped  model.Cause = "rdma_link_downed"
	RDMAErring   model.Cause = "rdma_errors"
)

var pathCauses = []CauseEntry{
	{
		Cause:   TCPFallback,
		Nature:  Condition,
		Meaning: "it rides TCP, though a faster path is there or used to be",
		Harm:    "KV moves many times slower than the hardware allows, and the copies take CPU from the engine.",
		Confirm: "`kvscope_kv_path_info` says tcp, and `kvscope_engine_tcp_receive_bytes_total` rises with the KV's bytes.",
		Remedy: "Run `kvscope doctor` on both nodes: the usual reasons are a container without /dev/infiniband, UCX_TLS or UCX_NET_DEVICES, and an image whose UCX lacks " +
			"RDMA or CUDA. On one node, the engines must see each other's GPUs and share the IPC and PID namespaces. UCX_PROTO_INFO=y prints UCX's choice.",
	},
	{
		Cause:   LinkCongested,
		Meaning: "the RDMA network is congested",
		Harm:    "Transfers slow down in bursts, along with all other traffic on those ports.",
		Confirm: "The port's congestion counters, which the evidence names, rise while transfers are slow.",
		Remedy: "Find what else loads these ports, such as collectives or storage, and whether many decodes read from one prefill at once. " +
			"On RoCE, check that ECN and flow control are set alike on the cards and the switches.",
	},
}

var linkCauses = []CauseEntry{
	{
		Cause:   GPUError,
		Meaning: "the driver reported that a GPU's NVLink failed, or that the GPU fell off the bus",
		Harm:    "The engine is likely to crash or hang, and so is the next one on that GPU.",
		Confirm: "`dmesg` has an Xid line for the GPU that the evidence names.",
		Remedy:  "Drain the node. `dmesg | grep Xid` has the details; the GPU needs a reset, and service if it happens again.",
	},
	{
		Cause:   NVLinkLost,
		Meaning: "a GPU has lost NVLinks",
		Harm:    "The GPU has less bandwidth to the others, or none, for KV and for tensor parallelism.",
		Confirm: "`nvidia-smi nvlink -s` shows links as inactive.",
		Remedy:  "Check `nvidia-smi nvlink -s` and the fabric manager's log. Drain the node and reset the GPU; if the link stays down, it needs service.",
	},
	{
		Cause:   NVLinkErring,
		Meaning: "a GPU's NVLinks count errors",
		Harm:    "Packets are sent again, which costs speed, and the link may go down.",
		Confirm: "The counts of `nvidia-smi nvlink -e` rise between two calls.",
		Remedy:  "Check `nvidia-smi nvlink -e` for the link. Recoveries and lost packets come before a failure: drain the node when you can.",
	},
	{
		Cause:   PCIeNarrowed,
		Meaning: "a GPU's PCIe link runs on fewer lanes than it has",
		Harm:    "KV between that GPU and the network card moves at half speed or less.",
		Confirm: "`nvidia-smi -q` shows a current link width below the maximum.",
		Remedy:  "Compare LnkSta with LnkCap in `lspci -vv`. Drain and reboot the node; if the link stays narrow, reseat the card or its riser.",
	},
	{
		Cause:   PCIeErring,
		Meaning: "a GPU's PCIe link keeps sending packets again",
		Harm:    "The link loses speed, and the GPU may fall off the bus.",
		Confirm: "'Replays Since Reset' in `nvidia-smi -q` rises between two calls.",
		Remedy:  "Look for AER messages in `dmesg`. Drain the node when you can, and reseat the card or its riser.",
	},
	{
		Cause:   RDMAPortDown,
		Meaning: "an RDMA port is down",
		Harm:    "Transfers over that port fail, or crowd onto another port or TCP.",
		Confirm: "`ibstat` shows the port in another state than Active.",
		Remedy:  "Check `ibstat`, the cable and the switch's port, and on InfiniBand the subnet manager. Restart the engine once the port is back: its transport may not use it again.",
	},
	{
		Cause:   RDMAFlapped,
		Meaning: "an RDMA port went down and came back",
		Harm:    "The transfers under way failed, and connections over the port may stay dead.",
		Confirm: "link_downed, under /sys/class/infiniband/DEVICE/ports/PORT/counters, has risen.",
		Remedy:  "Check the cable and the transceivers (`mlxlink`), and the switch's log. Transfers under way have failed, and the engine may need a restart.",
	},
	{
		Cause:   RDMAErring,
		Meaning: "an RDMA port counts errors on its link",
		Harm:    "Packets are sent again, which costs speed, and the port may go down.",
		Confirm: "The counter that the evidence names, under /sys/class/infiniband/DEVICE/ports/PORT, keeps rising.",
		Remedy:  "Check the cable and the transceivers (`mlxlink`), and clean or replace them. The switch's port counts the other direction.",
	},
	{
		Cause:  model.Undetermined,
		Remedy: "Check `dmesg`, `nvidia-smi nvlink -s` and `ibstat` on the engine's node.",
	},
}
