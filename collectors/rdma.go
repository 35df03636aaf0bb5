package collectors

import (
	"context"

	"github.com/kvscope/kvscope/collectors/network"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
)

// RDMA reads the node's RDMA ports.
func RDMA(o *Options) watch.Source {
	return watch.NodeSource[[]model.RDMAPort]{
		About: watch.About{Name: model.SourceRDMA, Help: "Read the RDMA ports' state and counters from sysfs."},
		Open: func(env *watch.Env) watch.Reader[watch.Node, []model.RDMAPort] {
			reader := network.NewPortReader(env.SysPath, o.RDMADevices)
			return watch.Reader[watch.Node, []model.RDMAPort]{Read: func(ctx context.Context, _ watch.Node) ([]model.RDMAPort, *model.Failure) {
				return reader.Read(ctx)
			}}
		},
		Keep: func(n *watch.Node, got model.Reading[[]model.RDMAPort]) { n.Ports = got },
	}
}
