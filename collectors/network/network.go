// Package network reads how the node and its engines are attached to the network:
//
//   - [PortReader]: the node's RDMA ports.
//   - [Reader]: a server's TCP bytes, the RDMA devices that it has open, and the ports that only its pod shows.
//   - [ListenerReader]: the TCP ports that a server listens on.
//   - [ReadHost]: the addresses, devices and limits that a server is given.
//
// It opens no device and sends nothing: one stray message kills vLLM's side channel.
// It serves only the kvscope binary.
package network

import (
	"context"
	"regexp"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// devicesEvery is the number of reads for which a process's open devices are kept. It opens them as it starts.
const devicesEvery = 12

// Reader reads one server. It is not safe for concurrent use.
type Reader struct {
	procPath, sysPath string

	bytes   *tcpReader
	pod     *podPortReader
	devices map[model.Worker]keptDevices
}

type keptDevices struct {
	names     []string
	readsLeft int
}

// NewReader returns a Reader. The filter picks the devices whose ports are read; nil picks all.
func NewReader(procPath, sysPath string, filter *regexp.Regexp) *Reader {
	return &Reader{procPath: procPath, sysPath: sysPath, bytes: newTCPReader(procPath), pod: newPodPortReader(procPath, sysPath, filter)}
}

// Read returns what can be seen of a server's processes, of which inner is inside
// its container. It fails only if that is nothing; else TCPFailure says what is missing.
func (r *Reader) Read(ctx context.Context, inner int, processes []model.Worker) (model.Network, *model.Failure) {
	if len(processes) == 0 {
		return model.Network{}, model.Failf(model.ReasonNoProcess, "none of its processes is known")
	}
	var pids []int
	for _, process := range processes {
		pids = append(pids, process.PID)
	}
	traffic, failure := r.bytes.Read(ctx, pids)
	network := model.Network{TCPFailure: failure}
	seen := len(traffic) > 0
	if failure != nil {
		var isPod bool
		network.PodTCP, isPod = podBytes(r.procPath, inner)
		seen = seen || isPod
	}

	devices := map[model.Worker]keptDevices{}
	for _, process := range processes {
		open := r.devices[process]
		if open.readsLeft == 0 {
			open = keptDevices{openDevices(r.procPath, r.sysPath, process.PID), devicesEvery}
		}
		open.readsLeft--
		devices[process] = open
		network.Processes = append(network.Processes, model.ProcessNetwork{PID: process.PID, Devices: slices.Clone(open.names), TCP: traffic[process.PID]})
		seen = seen || len(open.names) > 0
	}
	r.devices = devices

	// The ports are last, since a hung device can use up the time.
	network.Ports = r.pod.Read(ctx, inner)
	if failure != nil && (failure.Reason == model.ReasonNoProcess || !seen && len(network.Ports) == 0) {
		return model.Network{}, failure
	}
	return network, nil
}
