package collectors

import (
	"context"
	"time"

	"github.com/kvscope/kvscope/collectors/network"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
)

// hostEvery is slow, since devices and limits seldom change under a running engine.
const hostEvery = 30 * time.Second

// Host reads the addresses, devices and limits inside each server's container.
func Host() watch.Source {
	return watch.ServerSource[model.Host]{
		About: watch.About{
			Name:   model.SourceHost,
			Help:   "Read the addresses, RDMA devices and limits that each engine has.",
			Effect: "fewer of the engine's settings are checked",
			Every:  hostEvery,
		},
		Read: func(_ context.Context, env *watch.Env, s watch.Server) (model.Host, *model.Failure) {
			if s.Settings.ServesAlone() {
				return model.Host{}, errServesAlone
			}
			return network.ReadHost(env.ProcPath, env.SysPath, s.InnerPID())
		},
		Keep: func(s *watch.Server, got model.Reading[model.Host]) { s.Host.Update(got) },
	}
}
