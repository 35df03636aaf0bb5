package metrics

import "github.com/kvscope/kvscope/internal/model"

var paths = &Section{Title: "The path of the KV"}

// How each engine is tied to the node's links, and which of them carries its KV.
var (
	PathInfo = paths.perEngine(Gauge, "kv_path_info",
		"1, labelled with what carries the engine's KV: nvlink, pcie, rdma, tcp, shared_memory or unknown. Only on the side that makes the transfers, once it has made some.", "path")
	PathCarried = paths.perEngine(Gauge, "kv_path_carried_ratio",
		"The evidence for the path: bytes that the engine's links of each kind lately carried for a byte of KV. Under 0.5 rules a link out; more proves nothing.", "link")
	PathSpeed = paths.perEngine(Gauge, "kv_path_speed_bytes_per_second",
		"Speed of one rank's recent transfers. Their time includes up to one engine step, so small ones look slow.")
	PathLinkRate = paths.perEngine(Gauge, "kv_path_link_rate_bytes_per_second",
		"Rate of the link that one rank has on that path, in one direction.")
	EngineGPU  = paths.perEngine(Gauge, "engine_gpu_info", "1 for each GPU on which the engine computes, or where that is not known, each that its container was given.", "gpu")
	EnginePort = paths.perEngine(Gauge, "engine_rdma_port_info", "1 for each RDMA port that the engine names in UCX_NET_DEVICES, or else has open.", "device", "port")
	TCPSent    = paths.perEngine(Counter, "engine_tcp_transmit_bytes_total",
		"Bytes sent over TCP by the engine's workers, or by its whole pod where their sockets cannot be read.", "scope")
	TCPReceived = paths.perEngine(Counter, "engine_tcp_receive_bytes_total", "Bytes received over TCP, likewise.", "scope")
)

func (out sink) route(a model.Assessment) {
	name, pool, links := a.Engine.Name, a.Engine.Pool, a.Engine.Links
	for _, gpu := range links.GPUs {
		out.value(EngineGPU, 1, name, pool, gpu.UUID)
	}
	for _, port := range links.TiedPorts() {
		out.value(EnginePort, 1, name, pool, port.Device, ifKnown(port.Port))
	}
	if tcp := a.TCP; tcp.Scope != "" {
		out.value(TCPSent, tcp.Sent, name, pool, tcp.Scope)
		out.value(TCPReceived, tcp.Received, name, pool, tcp.Scope)
	}

	route := a.Route
	if route == nil {
		return
	}
	out.value(PathInfo, 1, name, pool, string(route.Path))
	for link, ratio := range route.Carried {
		out.value(PathCarried, ratio, name, pool, string(link))
	}
	out.ifPositive(PathSpeed, route.Speed, name, pool)
	out.ifPositive(PathLinkRate, route.LinkRate, name, pool)
}
