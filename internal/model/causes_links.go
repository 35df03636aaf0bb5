package model

// Causes that the counters of links show.
const (
	TCPFallback   Cause = "tcp_fallback"
	LinkCongested Cause = "link_congested"

	GPUError     Cause = "gpu_xid"
	NVLinkLost   Cause = "nvlink_down"
	NVLinkErring Cause = "nvlink_errors"
	PCIeNarrowed Cause = "pcie_narrow"
	PCIeErring   Cause = "pcie_replays"
	RDMAPortDown Cause = "rdma_port_down"
	RDMAFlapped  Cause = "rdma_link_downed"
	RDMAErring   Cause = "rdma_errors"
)

var pathCauses = []CauseEntry{
	{
		Cause:   TCPFallback,
		Meaning: "it rides TCP, though a faster path is there or used to be",
		Remedy: "Run `kvscope doctor` on both nodes: the usual reasons are a container without /dev/infiniband, UCX_TLS or UCX_NET_DEVICES, and an image whose UCX lacks " +
			"RDMA or CUDA. On one node, the engines must see each other's GPUs and share the IPC and PID namespaces. UCX_PROTO_INFO=y prints UCX's choice.",
	},
	{
		Cause:   LinkCongested,
		Meaning: "the RDMA network is congested",
		Remedy: "Find what else loads these ports, such as collectives or storage, and whether many decodes read from one prefill at once. " +
			"On RoCE, check that ECN and flow control are set alike on the cards and the switches.",
	},
}

var linkCauses = []CauseEntry{
	{
		Cause:   GPUError,
		Meaning: "the driver reported that a GPU's NVLink failed, or that the GPU fell off the bus",
		Remedy:  "Drain the node. `dmesg | grep Xid` has the details; the GPU needs a reset, and service if it happens again.",
	},
	{
		Cause:   NVLinkLost,
		Meaning: "a GPU has lost NVLinks",
		Remedy:  "Check `nvidia-smi nvlink -s` and the fabric manager's log. Drain the node and reset the GPU; if the link stays down, it needs service.",
	},
	{
		Cause:   NVLinkErring,
		Meaning: "a GPU's NVLinks count errors",
		Remedy:  "Check `nvidia-smi nvlink -e` for the link. Recoveries and lost packets come before a failure: drain the node when you can.",
	},
	{
		Cause:   PCIeNarrowed,
		Meaning: "a GPU's PCIe link runs on fewer lanes than it has",
		Remedy:  "Compare LnkSta with LnkCap in `lspci -vv`. Drain and reboot the node; if the link stays narrow, reseat the card or its riser.",
	},
	{
		Cause:   PCIeErring,
		Meaning: "a GPU's PCIe link keeps sending packets again",
		Remedy:  "Look for AER messages in `dmesg`. Drain the node when you can, and reseat the card or its riser.",
	},
	{
		Cause:   RDMAPortDown,
		Meaning: "an RDMA port is down",
		Remedy:  "Check `ibstat`, the cable and the switch's port, and on InfiniBand the subnet manager. Restart the engine once the port is back: UCX may not use it again.",
	},
	{
		Cause:   RDMAFlapped,
		Meaning: "an RDMA port went down and came back",
		Remedy:  "Check the cable and the transceivers (`mlxlink`), and the switch's log. Transfers under way have failed, and the engine may need a restart.",
	},
	{
		Cause:   RDMAErring,
		Meaning: "an RDMA port counts errors on its link",
		Remedy:  "Check the cable and the transceivers (`mlxlink`), and clean or replace them. The switch's port counts the other direction.",
	},
	{
		Cause:  Undetermined,
		Remedy: "Check `dmesg`, `nvidia-smi nvlink -s` and `ibstat` on the engine's node.",
	},
}
