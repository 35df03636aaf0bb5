package join

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
)

// linksOf ties an engine to its processes' sockets, GPUs and RDMA ports.
func linksOf(e *model.Engine, network model.Reading[model.Network], node model.Node, hasSiblings bool) (model.Reading[model.Network], model.Links) {
	// Where the workers are known, the API server's HTTP is kept out of the TCP bytes.
	pids := WorkerPIDs(e.State, e.Trace)
	if len(pids) == 0 {
		pids = serverPIDs(e, network.Value)
		if hasSiblings {
			pids = withoutSiblings(e, pids)
		}
	}
	network.Value.Processes = slices.DeleteFunc(slices.Clone(network.Value.Processes), func(p model.ProcessNetwork) bool { return !slices.Contains(pids, p.PID) })
	// What cannot be split among a server's engines would be several times one engine's KV.
	if hasSiblings {
		network.Value.PodTCP = model.Traffic{}
	}

	var links model.Links
	if node.GPUs.Up() {
		links.GPUsAt, links.MostNVLinks, links.MostLanes = node.GPUs.Time, map[string]int{}, map[string]int{}
		for _, gpu := range node.GPUs.Value {
			working, _ := gpu.WorkingNVLinks()
			links.MostNVLinks[gpu.Name] = max(links.MostNVLinks[gpu.Name], working)
			links.MostLanes[gpu.Name] = max(links.MostLanes[gpu.Name], gpu.PCIeLink.Width)
			computes := slices.ContainsFunc(gpu.PIDs, func(pid int) bool { return slices.Contains(pids, pid) })
			given := slices.ContainsFunc(gpu.Containers, func(c model.ContainerName) bool { return c.Is(e.Pod) })
			// Processes tell a container's ranks apart, so they decide where they are known.
			if computes || given && (len(gpu.PIDs) == 0 || len(pids) == 0) {
				links.GPUs = append(links.GPUs, gpu)
			}
		}
	}
	// An engine that is only named by its URL may be on another node.
	if len(pids) > 0 {
		tiePorts(&links, e, network, node.Ports)
	}
	return network, links
}

// WorkerPIDs returns the processes that are seen to hold a connector, or to use NIXL.
func WorkerPIDs(state model.Reading[[]model.RankState], traces model.Reading[[]model.Trace]) (pids []int) {
	for _, rank := range state.Value {
		if rank.Details != nil && rank.Details.PID != 0 && state.Up() {
			pids = append(pids, rank.Details.PID)
		}
	}
	for _, trace := range traces.Value {
		if traces.Up() {
			pids = append(pids, trace.PID)
		}
	}
	return pids
}

func serverPIDs(e *model.Engine, network model.Network) (pids []int) {
	for _, worker := range e.Workers {
		pids = append(pids, worker.PID)
	}
	for _, process := range network.Processes {
		pids = append(pids, process.PID)
	}
	if e.PID != 0 {
		pids = append(pids, e.PID)
	}
	return pids
}

// withoutSiblings leaves out the processes of other data-parallel ranks, and all if this rank runs on another node.
func withoutSiblings(e *model.Engine, pids []int) []int {
	own := e.Metrics.Value.Rank
	if cores := e.Sockets.Value.Cores; len(cores) > 0 && !slices.ContainsFunc(cores, func(rank int) bool { return strconv.Itoa(rank) == own }) {
		return nil
	}
	for _, worker := range e.Workers {
		if rank := engines.Titled(worker.Title).DataParallelRank; rank != "" && rank != own {
			pids = slices.DeleteFunc(pids, func(pid int) bool { return pid == worker.PID })
		}
	}
	return pids
}

func tiePorts(links *model.Links, e *model.Engine, network model.Reading[model.Network], ports model.Reading[[]model.RDMAPort]) {
	if network.Up() && len(network.Value.Ports) > 0 {
		links.Ports, links.PortsAt = slices.Clone(network.Value.Ports), network.Time
	}
	if ports.Up() {
		// A card that is on its way into the pod may show on both sides.
		links.Ports = slices.DeleteFunc(links.Ports, func(inside model.RDMAPort) bool {
			return slices.ContainsFunc(ports.Value, func(p model.RDMAPort) bool { return p.Name() == inside.Name() })
		})
		links.Ports, links.PortsAt = append(links.Ports, ports.Value...), ports.Time
	}
	links.NodeHasRDMA = slices.ContainsFunc(links.Ports, model.RDMAPort.IsFast)

	var open, named []string
	for _, process := range network.Value.Processes {
		open = append(open, process.Devices...)
	}
	if e.Settings != nil && e.Settings.Setup.UCX && !strings.HasPrefix(e.Settings.Setup.UCXDevices, "^") {
		named = strings.Split(strings.ReplaceAll(e.Settings.Setup.UCXDevices, " ", ""), ",")
	}
	cards := strings.Split(e.Settings.SetupOrZero().RDMADevices, ",")
	// NCCL opens every device too, so the transport's own list is the narrower.
	isOwn := func(p model.RDMAPort) bool {
		return slices.Contains(named, p.Name()) || slices.Contains(cards, p.Device)
	}
	links.Named = slices.ContainsFunc(links.Ports, isOwn)
	if !links.Named {
		isOwn = func(p model.RDMAPort) bool { return slices.Contains(open, p.Device) }
	}
	links.Tied = slices.ContainsFunc(links.Ports, isOwn)
	if links.Tied {
		links.Ports = slices.DeleteFunc(links.Ports, func(p model.RDMAPort) bool { return !isOwn(p) })
	}
}
