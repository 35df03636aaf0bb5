package network

import (
	"os"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// podBytes returns the IP traffic of a process's whole network namespace, with
// headers and loopback, unless that is or may be the node's. It needs no rights.
// The interfaces' counters would not do: stacked ones count twice, and a card's may include RDMA.
func podBytes(procPath string, pid int) (model.Traffic, bool) {
	// Each namespace has a file of its own, which anyone may look at, unlike the link ns/net.
	inner := proc.Process{Mount: procPath, PID: pid}
	pod, err := os.Stat(inner.Path("net/netstat"))
	node, nodeErr := os.Stat(inner.Path("") + "/../1/net/netstat")
	if err != nil || nodeErr != nil || os.SameFile(pod, node) {
		return model.Traffic{}, false
	}

	process, err := inner.Procfs()
	if err != nil {
		return model.Traffic{}, false
	}
	// Version 6 is first: a process that has just ended would pass for a kernel without it.
	v6, v6Err := process.Snmp6()
	v4, err := process.Netstat()
	if err != nil || v6Err != nil || v4.OutOctets == nil || v4.InOctets == nil {
		return model.Traffic{}, false
	}
	return model.Traffic{TransmitBytes: sum(v4.OutOctets, v6.OutOctets), ReceiveBytes: sum(v4.InOctets, v6.InOctets)}, true
}

func sum(v4, v6 *float64) *uint64 {
	if v6 == nil {
		return new(uint64(*v4))
	}
	return new(uint64(*v4) + uint64(*v6))
}
