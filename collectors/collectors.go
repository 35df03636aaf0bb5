// Package collectors lists the sources that kvscope reads, with a file for each.
// A source that needs more than a file keeps its reader in a folder below.
package collectors

import (
	"regexp"

	"github.com/kvscope/kvscope/collectors/gpu"
	"github.com/kvscope/kvscope/ebpf"
	"github.com/kvscope/kvscope/internal/watch"
)

// Options are the settings of single sources. They are not read before the first round, so flags may still fill them in.
type Options struct {
	// DockerPath is where the node's /var/lib/docker is mounted.
	DockerPath string
	// RDMADevices picks devices by name; nil picks all.
	RDMADevices *regexp.Regexp
	Trace       ebpf.Options
	GPUs        gpu.Options
}

// All returns every source.
func All(o *Options) watch.Sources {
	return watch.Sources{
		RDMA(o),
		GPUs(o),
		Metrics(),
		Connector(),
		Trace(o),
		Sockets(),
		Host(),
		Network(o),
		// Logs are last, as a storm in one takes the most CPU.
		Logs(o),
	}
}
