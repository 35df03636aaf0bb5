package collectors

import (
	"context"
	"slices"

	"github.com/kvscope/kvscope/ebpf"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
)

// errHidesSuccess spares an engine the probes to which each of its transfers would look failed, and the last one hung.
var errHidesSuccess = model.Failf(model.ReasonNoConnector,
	"entry probes cannot tell how this engine's transfers end: if it uses NIXL, --collector.ebpf.return-probes traces them")

// Trace reads what the probes on NIXL have counted in each of a server's processes.
func Trace(o *Options) watch.Source {
	var tracer *ebpf.Tracer
	return watch.ServerSource[[]model.Trace]{
		About: watch.About{
			Name:   model.SourceTrace,
			Help:   "Trace NIXL's transfers by peer, with uprobes on the workers.",
			Effect: "transfers are not told apart by peer",
			Start: func(env *watch.Env) (stop func()) {
				options := o.Trace
				options.ProcPath = env.ProcPath
				tracer = ebpf.New(options)
				return tracer.Close
			},
		},
		Open: func(*watch.Env) watch.Reader[watch.Server, []model.Trace] {
			reader := tracer.NewReader()
			read := func(ctx context.Context, s watch.Server) ([]model.Trace, *model.Failure) {
				if engines.Of(s.Settings).HidesSuccess && !o.Trace.ReturnProbes {
					return nil, errHidesSuccess
				}
				reader.Calm = s.Calm
				traces, failure := reader.Read(ctx, s.Process.Processes)
				addRanks(traces, s.Process.Processes)
				return traces, failure
			}
			return watch.Reader[watch.Server, []model.Trace]{Read: read, Close: reader.Close}
		},
		Keep: func(s *watch.Server, got model.Reading[[]model.Trace]) { s.Trace.Update(got) },
	}
}

// addRanks gives each trace the data-parallel rank in its process's title.
func addRanks(traces []model.Trace, processes []model.Worker) {
	for i := range traces {
		if at := slices.IndexFunc(processes, func(p model.Worker) bool { return p.PID == traces[i].PID }); at >= 0 {
			traces[i].DataParallelRank = engines.Titled(processes[at].Title).DataParallelRank
		}
	}
}
