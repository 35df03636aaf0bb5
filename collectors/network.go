package collectors

import (
	"context"
	"regexp"
	"slices"

	"github.com/kvscope/kvscope/collectors/network"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/join"
)

var noDevice = regexp.MustCompile(`^$`)

// Network reads each server's TCP bytes, its open RDMA devices, and the ports that only its pod shows.
func Network(o *Options) watch.Source {
	return watch.ServerSource[model.Network]{
		About: watch.About{Name: model.SourceNetwork, Switch: model.SourceSockets, Effect: "the path of the engine's KV may stay unknown"},
		Open: func(env *watch.Env) watch.Reader[watch.Server, model.Network] {
			devices := o.RDMADevices
			if env.Off[model.SourceRDMA] {
				devices = noDevice
			}
			reader := network.NewReader(env.ProcPath, env.SysPath, devices)
			return watch.Reader[watch.Server, model.Network]{Read: func(ctx context.Context, s watch.Server) (model.Network, *model.Failure) {
				if s.Settings.ServesAlone() {
					return model.Network{}, errServesAlone
				}
				return reader.Read(ctx, s.InnerPID(), carriers(s))
			}}
		},
		// TCP bytes only name the path. A pod's own ports are read with them, and nothing else shows that one has gone down.
		Rests: func(s watch.Server) bool { return s.Network.Up() && len(s.Network.Value.Ports) == 0 },
		Keep:  func(s *watch.Server, got model.Reading[model.Network]) { s.Network.Update(got) },
	}
}

// carriers returns the processes that may carry KV: those with a connector, once
// they are known. The API server can have thousands of sockets, and none of them counts.
func carriers(s watch.Server) []model.Worker {
	pids := join.WorkerPIDs(s.State, s.Trace)
	known := slices.DeleteFunc(slices.Clone(s.Process.Processes), func(p model.Worker) bool { return !slices.Contains(pids, p.PID) })
	if len(known) == 0 {
		return s.Process.Processes
	}
	return known
}
