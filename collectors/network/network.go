// Package network reads how one server is attached to the network: its TCP
// bytes, the RDMA devices that it has open, and the ports that only its pod shows.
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

	bytes   *ByteReader
	pod     *PodReader
	devices map[model.Worker]openDevices
}

type openDevices struct {
	names     []string
	readsLeft int
}

// NewReader returns a Reader. The filter picks the devices whose ports are read; nil picks all.
func NewReader(procPath, sysPath string, filter *regexp.Regexp) *Reader {
	return &Reader{procPath: procPath, sysPath: sysPath, bytes: NewByteReader(procPath), pod: NewPodReader(procPath, sysPath, filter)}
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
		network.PodTCP, isPod = PodBytes(r.procPath, inner)
		seen = seen || isPod
	}

	devices := map[model.Worker]openDevices{}
	for _, process := range processes {
		open := r.devices[process]
		if open.readsLeft == 0 {
			open = openDevices{OpenDevices(r.procPath, r.sysPath, process.PID), devicesEvery}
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
