package collectors

import (
	"context"

	"github.com/kvscope/kvscope/collectors/connector"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
)

// Connector reads the state of each rank's KV connector from its worker's memory.
func Connector() watch.Source {
	return watch.ServerSource[[]model.RankState]{
		About: watch.About{
			Name:   model.SourceConnector,
			Help:   "Read the NIXL connector's state from each worker's memory.",
			Effect: "the engine is judged by its metrics alone",
		},
		Open: func(env *watch.Env) watch.Reader[watch.Server, []model.RankState] {
			reader := connector.NewReader(env.ProcPath)
			read := func(ctx context.Context, s watch.Server) ([]model.RankState, *model.Failure) {
				reader.Calm = s.Calm
				return reader.Read(ctx, engines.Of(s.Settings), s.Process.Processes)
			}
			return watch.Reader[watch.Server, []model.RankState]{Read: read, Close: reader.Close}
		},
		Keep: func(s *watch.Server, got model.Reading[[]model.RankState]) { s.State.Update(got) },
	}
}
