package collectors

import (
	"context"

	"github.com/kvscope/kvscope/collectors/network"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
)

// errServesAlone is why the network of an engine that hands over no KV is not read.
var errServesAlone = model.Failf(model.ReasonNoConnector, "it hands over no KV")

// Sockets reads which ports each server listens on.
func Sockets() watch.Source {
	return watch.ServerSource[model.Sockets]{
		About: watch.About{
			Name:   model.SourceSockets,
			Help:   "Read each engine's socket table and TCP bytes.",
			Effect: "its listening ports are not watched",
		},
		Open: func(env *watch.Env) watch.Reader[watch.Server, model.Sockets] {
			reader := network.NewListenerReader(env.ProcPath)
			return watch.Reader[watch.Server, model.Sockets]{Read: func(_ context.Context, s watch.Server) (model.Sockets, *model.Failure) {
				if s.Settings.ServesAlone() {
					return model.Sockets{}, errServesAlone
				}
				sockets, failure := reader.Read(s.InnerPID(), s.Process.Processes, sideChannelPorts(s.Settings), hasStarted(s))
				sockets.PID, sockets.Start = s.Process.PID, s.Process.Start
				return sockets, failure
			}}
		},
		Keep: func(s *watch.Server, got model.Reading[model.Sockets]) { s.Sockets.Update(got) },
	}
}

// sideChannelPorts returns a port for each data-parallel rank.
func sideChannelPorts(settings *model.Settings) (ports []int) {
	if settings == nil {
		return nil
	}
	for rank := range max(1, settings.DataParallel) {
		ports = append(ports, settings.Setup.FirstSideChannelPort()+rank)
	}
	return ports
}

// hasStarted reports whether the side channels should be open by now.
// An engine opens them before it serves, but a headless node never does serve.
func hasStarted(s watch.Server) bool {
	down := s.Metrics.Down()
	return down == nil || down.Reason == model.ReasonNoHTTP
}
