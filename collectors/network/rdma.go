package network

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// PortReader reads the ports of the node's InfiniBand, RoCE and EFA devices from sysfs.
// It is not safe for concurrent use.
type PortReader struct {
	sysPath string
	poller
}

// NewPortReader returns a PortReader of the devices whose names match the filter, or of all if it is nil.
func NewPortReader(sysPath string, filter *regexp.Regexp) *PortReader {
	return &PortReader{sysPath, newPoller(filter)}
}

// Read returns the ports, sorted by device and number. Those of a device that
// does not answer within deviceTimeout, or before ctx ends, have only a Failure.
func (r *PortReader) Read(ctx context.Context) ([]model.RDMAPort, *model.Failure) {
	node := proc.NodeSysfs(r.sysPath)
	names, err := node.List(rdmaClass)
	ports := r.poll(ctx, node, r.wanted(names))
	switch {
	case len(ports) > 0:
		return ports, nil
	case errors.Is(err, fs.ErrPermission):
		return nil, model.Failf(model.ReasonDenied, "RDMA devices cannot be listed: %v", err)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, model.Failf(model.ReasonMalformed, "RDMA devices cannot be listed: %v", err)
	case len(names) > 0 && len(r.devices) == 0:
		return nil, model.Failf(model.ReasonNoDevice, "--collector.rdma.devices matches no RDMA device in %s", r.sysPath)
	}
	return nil, model.Failf(model.ReasonNoDevice, "%s shows no RDMA port", r.sysPath)
}

// deviceTimeout is far above what firmware takes to answer, and below a round.
const deviceTimeout = 2 * time.Second

// poller reads devices side by side, since each file is a command to firmware that may never answer.
type poller struct {
	filter   *regexp.Regexp
	patience time.Duration
	now      func() time.Time
	devices  map[string]*device
}

func newPoller(filter *regexp.Regexp) poller {
	return poller{filter: filter, patience: deviceTimeout, now: time.Now, devices: map[string]*device{}}
}

func (p *poller) wanted(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return model.CleanLabel(name) != name || p.filter != nil && !p.filter.MatchString(name)
	})
}

func (p *poller) poll(ctx context.Context, tree proc.Sysfs, names []string) []model.RDMAPort {
	// A hung device is remembered even when gone, so that it cannot come back to hang another thread.
	maps.DeleteFunc(p.devices, func(name string, d *device) bool { return !slices.Contains(names, name) && !d.busy() })
	ctx, cancel := context.WithTimeout(ctx, p.patience)
	defer cancel()

	var waits []func(context.Context) []model.RDMAPort
	for _, name := range names {
		if p.devices[name] == nil {
			p.devices[name] = &device{name: name, ports: map[int]*portHistory{}}
		}
		waits = append(waits, p.devices[name].begin(tree, p.now()))
	}
	var ports []model.RDMAPort
	for _, wait := range waits {
		ports = append(ports, wait(ctx)...)
	}
	return ports
}
