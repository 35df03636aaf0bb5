package dashboards

import (
	"slices"

	"github.com/grafana/grafana-foundation-sdk/go/units"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
)

func fabricRows() []row {
	return []row{
		{"KV beside the links of: $engine", trafficPanels()},
		{"Path", pathPanels()},
		{"Link errors", errorPanels()},
		{"Canary", probePanels()},
		{"What kvscope cannot see", sightPanels()},
	}
}

const (
	gpuKey  = "$node, gpu"
	portKey = "$node, device, port, netns"
)

// onGPUs keeps the series of the chosen engines' GPUs. A GPU that several share counts once.
func onGPUs(expr string) string {
	return "((" + expr + ") and on (" + gpuKey + ") kvscope_engine_gpu_info)"
}

// onPorts is onGPUs for RDMA ports. An engine whose ports are not known may use any of its node's.
func onPorts(expr string) string {
	return "((" + expr + `) and on ($node, device, port) (
  kvscope_engine_rdma_port_info
  or kvscope_rdma_port_answering and on ($node) (kvscope_engine_info unless on ($engine) kvscope_engine_rdma_port_info)
))`
}

// pathSpeed leaves out an engine whose transfers have stopped, since the gauge keeps its last value.
var pathSpeed = "kvscope_kv_path_speed_bytes_per_second and on ($engine) " + kvBytes + " > 0"

func fabricHeadline() []panel {
	findings := findingList("Findings on paths and links", "Slow transports and unhealthy links. Fleet has the other kinds.",
		`kvscope_finding{kind=~"transport_degraded|link_unhealthy"}`, adviceColumn(model.TransportDegraded, model.LinkUnhealthy))
	findings.height, findings.empty = 6, "No finding on the paths and links that kvscope can see"
	return []panel{
		tile{title: "KV moved", width: 4, unit: units.BytesPerSecondSI, expr: sum(kvBytes), about: "KV of all ranks. " + countedOnce},
		tile{
			title: "Slowest engine", width: 4, unit: units.BytesPerSecondSI, expr: "min(" + pathSpeed + ")",
			about: "Speed of one rank's recent transfers, on the engine where it is lowest. Small transfers look slow.",
		},
		tile{
			title: "Engines on TCP", width: 4, unit: units.Short, steps: anyIs(orange), empty: "Not known",
			expr:  `count(kvscope_kv_path_info{path="tcp"}) or 0 * count(kvscope_kv_path_info{path!="unknown"})`,
			about: "Engines whose KV goes over TCP. On a node with RDMA or NVLink that is a silent fallback.",
		},
		tile{
			title: "RDMA ports down", width: 4, unit: units.Short, steps: anyIs(red), empty: "No ports seen", expr: sum(onPorts("1 - kvscope_rdma_port_active")),
			about: "Ports of the chosen engines that cannot carry traffic. Where an engine's ports are not known, its node's unused ones count too.",
		},
		tile{
			title: "NVLinks down", width: 4, unit: units.Short, steps: anyIs(red), empty: "No NVLink seen", expr: sum(onGPUs(`kvscope_nvlink_links{state="down"}`)),
			about: "Links of the chosen engines' GPUs that are down. One that is asleep or disabled does not count.",
		},
		tile{
			title: "Sources down", width: 4, unit: units.Short, steps: anyIs(orange),
			expr:  "count(" + downSources + " or " + silentNodes + ") or 0 * count(kvscope_source_up)",
			about: "Sources that should answer and do not, and nodes whose kvscope is silent. The last row lists them, and also what is turned off.",
		},
		findings,
	}
}

const countedOnce = "It is counted on the side that makes the transfers: decode, or prefill in push mode."

func trafficPanels() []panel {
	beside := func(link, about, received, sent string) chart {
		return chart{
			title: "KV beside " + link, unit: units.BytesPerSecondSI, least: 1e6, width: 12,
			about: "A link that carries the KV lies on or above the dashed line. " + about + " A missing line cannot be read. KV: " + countedOnce,
			lines: []line{
				{legend: link + " received", expr: sum(received), colour: blue},
				{legend: link + " sent", expr: sum(sent), colour: purple},
				{legend: "KV", expr: sum(kvBytes), colour: plain, reference: true},
			},
		}
	}
	// A GPU has a counter, or else a gauge that is a rate already.
	ofGPUs := func(link, about string, t metrics.GPUTraffic) chart {
		return beside(link, about, onGPUs(rate(t.Receive.Name)+" or "+t.ReceiveRate.Name), onGPUs(rate(t.Transmit.Name)+" or "+t.TransmitRate.Name))
	}
	nvlink := ofGPUs("NVLink", "Tensor parallelism uses NVLink too, so being above proves nothing. dcgm-exporter gives only both ways together, and late.", metrics.NVLinkTraffic)
	nvlink.lines = append(nvlink.lines, line{legend: "NVLink both ways", expr: sum(onGPUs(metrics.NVLinkCombined.Name)), colour: grey})
	return []panel{
		beside("RDMA", "The ports count all their users, NCCL included.",
			onPorts(rate("kvscope_rdma_receive_bytes_total")), onPorts(rate("kvscope_rdma_transmit_bytes_total"))),
		beside("TCP", "TCP should stay near zero, unless it is all that the nodes have.",
			rate("kvscope_engine_tcp_receive_bytes_total"), rate("kvscope_engine_tcp_transmit_bytes_total")),
		nvlink,
		ofGPUs("PCIe", "KV that goes by RDMA or TCP crosses the GPU's PCIe link as well.", metrics.PCIeTraffic),
	}
}

func pathPanels() []panel {
	carried := func(title string, link model.Path) column {
		return column{title: title + " / KV", expr: `kvscope_kv_path_carried_ratio{link="` + string(link) + `"}`, unit: units.PercentUnit}
	}
	onPath := func(path model.Path, colour string) line {
		return line{legend: string(path), colour: colour, expr: `count(kvscope_kv_path_info{path="` + string(path) + `"}) or 0 * count(kvscope_kv_path_info)`}
	}
	return []panel{
		list{
			title: "Last known path of each engine's KV", width: 16, height: 8, key: "$engine", empty: noTransfers,
			about: "The last columns are the evidence: what each kind of link carried, against the KV. Under 50% rules a link out; more proves nothing.",
			rows:  "group by ($engine, path) (kvscope_kv_path_info)",
			columns: []column{
				poolColumn, engineColumn,
				{title: "Path", label: "path", words: words{string(model.PathTCP): word("tcp", orange), string(model.PathUnknown): word("unknown", grey)}},
				{title: "Speed", expr: pathSpeed, unit: units.BytesPerSecondSI},
				{title: "Link's rate", expr: "kvscope_kv_path_link_rate_bytes_per_second", unit: units.BytesPerSecondSI},
				carried("RDMA", model.PathRDMA), carried("NVLink", model.PathNVLink), carried("TCP", model.PathTCP),
			},
		},
		chart{
			title: "Engines by path", unit: units.Short, stacked: true, empty: noTransfers,
			about: "Shows when an engine changed its path. Orange is TCP.",
			lines: []line{
				onPath(model.PathRDMA, blue), onPath(model.PathNVLink, purple), onPath(model.PathPCIe, "super-light-purple"),
				onPath(model.PathSharedMemory, "super-light-blue"), onPath(model.PathUnknown, grey), onPath(model.PathTCP, orange),
			},
		},
	}
}

func errorPanels() []panel {
	const noPorts, noGPUs = "No RDMA port is seen", "No GPU is tied to these engines"
	busy := func(counter string) string {
		return ratio(rate(counter), "kvscope_rdma_rate_bytes_per_second")
	}
	events := func(title string, class model.RDMAClass, steps []step) column {
		return column{title: title, unit: units.Short, steps: steps, expr: sumBy(portKey, `increase(kvscope_rdma_events_total{class="`+string(class)+`"}[5m])`)}
	}
	// Each has its own colour, because Grafana's first one is green.
	class := func(class model.RDMAClass, colour string) line {
		return line{legend: string(class), colour: colour, expr: sum(onPorts(rate(`kvscope_rdma_events_total{class="` + string(class) + `"}`)))}
	}
	nvlink := func(legend, kinds, colour string) line {
		return line{legend: legend, colour: colour, expr: sum(onGPUs(rate(`kvscope_nvlink_errors_total{kind` + kinds + `"crc|replay|symbol"}`)))}
	}
	// A port counts the ticks that it waits by the million, which would flatten the errors.
	congestion := class(model.RDMACongestion, grey)
	congestion.legend, congestion.rightAxis = "congestion (right)", true
	trouble := []step{{aboveZero, orange}}
	return []panel{
		chart{
			title: "RDMA trouble by class", unit: perSecond, empty: "No RDMA port with such counters is seen",
			about: "link_error points at a cable or a transceiver, congestion and loss at the fabric, and failed_work at a peer or its memory. Some congestion is normal.",
			lines: []line{
				class(model.RDMALinkError, red), class(model.RDMALoss, orange), class(model.RDMAFailedWork, purple), class(model.RDMADiscard, blue), congestion,
			},
		},
		list{
			title: "RDMA ports", width: 16, height: 8, key: portKey, worstFirst: "Link errors", empty: noPorts,
			about: "The chosen engines' ports. Sent and received are shares of the rate. The counts are of the last five minutes.",
			rows:  "group by (" + portKey + ") " + onPorts("kvscope_rdma_port_answering"),
			columns: slices.Concat([]column{nodeColumn}, labelColumns("device", "port"), []column{
				{title: "State", expr: "kvscope_rdma_port_active", unit: units.Short, words: words{"1": word("active", green), "0": word("down", red)}},
				{title: "Rate", expr: "kvscope_rdma_rate_bytes_per_second", unit: units.BytesPerSecondSI},
				{title: "Sent", expr: busy("kvscope_rdma_transmit_bytes_total"), unit: units.PercentUnit},
				{title: "Received", expr: busy("kvscope_rdma_receive_bytes_total"), unit: units.PercentUnit},
				events("Link errors", model.RDMALinkError, trouble), events("Loss", model.RDMALoss, trouble), events("Congestion", model.RDMACongestion, nil),
			}),
		},
		chart{
			title: "NVLink and PCIe errors", unit: perSecond, empty: noGPUs,
			about: "A link mends crc, replay and symbol errors by itself, at the cost of speed. The other kinds interrupt it.",
			lines: []line{
				nvlink("NVLink, mended", "=~", orange), nvlink("NVLink, interrupting", "!~", red),
				{legend: "PCIe replay", colour: purple, expr: sum(onGPUs(rate("kvscope_gpu_pcie_replays_total")))},
			},
		},
		list{
			title: "GPUs", width: 16, height: 8, key: gpuKey, worstFirst: "NVLink errors", empty: noGPUs,
			about: "The chosen engines' GPUs. Lanes are a share of the most that the GPU can have. Errors, replays and XIDs are of the last five minutes.",
			rows:  "group by (" + gpuKey + ", pci_address) " + onGPUs("kvscope_gpu_info"),
			columns: []column{
				nodeColumn, {title: "GPU", label: "gpu"}, {title: "PCI address", label: "pci_address"},
				{title: "NVLinks down", expr: `kvscope_nvlink_links{state="down"}`, unit: units.Short, steps: []step{{1, red}}},
				{title: "NVLink errors", expr: sumBy(gpuKey, "increase(kvscope_nvlink_errors_total[5m])"), unit: units.Short, steps: trouble},
				{title: "PCIe lanes", expr: "kvscope_gpu_pcie_lanes / kvscope_gpu_pcie_max_lanes", unit: units.PercentUnit, steps: []step{{0, orange}, {1, plain}}},
				{title: "PCIe replays", expr: "increase(kvscope_gpu_pcie_replays_total[5m])", unit: units.Short, steps: trouble},
				{title: "XIDs", expr: sumBy(gpuKey, lately("kvscope_gpu_xid_errors_total")), unit: units.Short, steps: trouble},
			},
		},
	}
}
