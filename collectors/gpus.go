package collectors

import (
	"context"
	"slices"

	"github.com/kvscope/kvscope/collectors/gpu"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
)

var errNoGPU = model.Failf(model.ReasonNoDevice, "no GPU can be read")

// GPUs reads the node's GPUs. NVML, DCGM and dcgm-exporter each have a flag and a status, but
// they are one source: each GPU is put together from what all three say of it at one time.
func GPUs(o *Options) watch.Source {
	return watch.NodeSource[gpuReading]{
		About: watch.About{Name: "gpu"},
		Open: func(env *watch.Env) watch.Reader[watch.Node, gpuReading] {
			options := o.GPUs
			options.Interval, options.ProcPath = env.Interval, env.ProcPath
			reader := gpu.New(options)
			read := func(ctx context.Context, n watch.Node) (gpuReading, *model.Failure) { return readGPUs(ctx, reader, n) }
			return watch.Reader[watch.Node, gpuReading]{Read: read, Close: reader.Close}
		},
		Keep: func(n *watch.Node, got model.Reading[gpuReading]) {
			n.GPUs = model.Reading[[]model.GPU]{Value: got.Value.gpus, Time: got.Time, Failure: got.Failure}
		},
		Parts: func(got model.Reading[gpuReading]) map[string]*model.Failure {
			if got.Time.IsZero() {
				return map[string]*model.Failure{model.SourceNVML: got.Failure, model.SourceDCGM: got.Failure, model.SourceDCGMExporter: got.Failure}
			}
			return got.Value.statuses
		},
	}
}

type gpuReading struct {
	gpus     []model.GPU
	statuses map[string]*model.Failure
}

func readGPUs(ctx context.Context, reader *gpu.Reader, n watch.Node) (gpuReading, *model.Failure) {
	gpus, statuses := reader.Read(ctx, gpu.Query{
		Idle:      !slices.ContainsFunc(n.Servers, watch.Server.RunsHere),
		Exporter:  n.Pods.DCGMExporter(),
		GPUsGiven: n.Pods.EnginesHaveGPUs(),
	})
	if len(gpus) == 0 {
		return gpuReading{statuses: statuses}, errNoGPU
	}
	// Other tenants' pods are none of kvscope's business.
	ofAnother := func(c model.ContainerName) bool {
		return !slices.ContainsFunc(n.Servers, func(s watch.Server) bool { return c.Is(s.Pod) })
	}
	for i := range gpus {
		gpus[i].Containers = slices.DeleteFunc(gpus[i].Containers, ofAnother)
	}
	return gpuReading{gpus, statuses}, nil
}
