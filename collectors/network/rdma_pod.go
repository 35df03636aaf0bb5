package network

import (
	"context"
	"path"
	"regexp"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// maxPodDevices is twice the cards of the largest node.
const maxPodDevices = 64

// podPortReader reads the devices that were moved into one pod, which the node no
// longer shows. It is not safe for concurrent use.
type podPortReader struct {
	procPath string
	node     proc.Sysfs
	poller
}

// newPodPortReader returns a podPortReader of the devices whose names match the filter, or of all if it is nil.
func newPodPortReader(procPath, sysPath string, filter *regexp.Regexp) *podPortReader {
	return &podPortReader{procPath, proc.NodeSysfs(sysPath), newPoller(filter)}
}

// Read returns the ports that the process's sysfs shows and the node's does not, as PortReader would.
func (r *podPortReader) Read(ctx context.Context, pid int) []model.RDMAPort {
	process := proc.Process{Mount: r.procPath, PID: pid}
	pod, err := process.Sysfs()
	if err != nil {
		return nil
	}
	defer pod.Close()
	namespace := process.Namespace("net")
	if namespace == "" {
		return nil // without it, they would pass for the node's
	}

	names, _ := pod.List(rdmaClass)
	names = slices.DeleteFunc(r.wanted(names), func(name string) bool { return r.onNode(pod, name) })
	names = names[:min(len(names), maxPodDevices)]
	if len(r.devices) >= 2*maxPodDevices {
		// Hung devices under ever new names would take a thread each.
		names = slices.DeleteFunc(names, func(name string) bool { return r.devices[name] == nil })
	}
	ports := r.poll(ctx, pod, names)
	for i := range ports {
		ports[i].Namespace = namespace
	}
	return ports
}

// onNode reports whether the node shows a pod's device too. Two of one name are the same, unless their GUIDs differ.
func (r *podPortReader) onNode(pod proc.Sysfs, name string) bool {
	device := path.Join(rdmaClass, name)
	if !r.node.Has(device) {
		return false
	}
	ours, _ := r.node.Text(path.Join(device, "node_guid"))
	theirs, _ := pod.Text(path.Join(device, "node_guid"))
	return ours == "" || theirs == "" || ours == theirs
}
