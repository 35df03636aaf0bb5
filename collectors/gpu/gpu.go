// Package gpu reads the node's GPUs from NVML, DCGM and dcgm-exporter, whichever is there, and
// gives each GPU once, with counters that only rise.
package gpu

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/kvscope/kvscope/collectors/gpu/dcgm"
	"github.com/kvscope/kvscope/collectors/gpu/dcgmexporter"
	"github.com/kvscope/kvscope/collectors/gpu/nvml"
	"github.com/kvscope/kvscope/internal/model"
)

// Options say which sources are read, and how.
type Options struct {
	NVML, DCGM, Exporter bool
	// ExporterURL is nil to read the one that a Query names.
	ExporterURL                 *url.URL
	NVMLLibrary, DCGMAddress    string
	DCGMEmbedded, DCGMProfiling bool
	// Interval is the time between readings.
	Interval time.Duration
	// ProcPath shows whether the node has a driver and a host engine. No library is looked for there.
	ProcPath string
}

// library reads the GPUs through one of NVIDIA's libraries.
type library interface {
	Read(context.Context) ([]model.GPU, *model.Failure)
	Close()
}

// Reader reads the GPUs. A process has one at a time, and it is not safe for concurrent use.
type Reader struct {
	options    Options
	nvml, dcgm library
	exporter   *dcgmexporter.Reader
	// counters are by UUID. They outlast a GPU's absence, and a node has few.
	counters map[string]*counters
}

// New returns a Reader that has loaded nothing yet.
func New(o Options) *Reader {
	return &Reader{
		options:  o,
		nvml:     nvml.NewReader(o.NVMLLibrary, o.Interval),
		dcgm:     dcgm.NewReader(dcgm.Options{Address: o.DCGMAddress, ProcPath: o.ProcPath, Embedded: o.DCGMEmbedded, Profiling: o.DCGMProfiling, Interval: o.Interval}),
		exporter: dcgmexporter.NewReader(),
		counters: map[string]*counters{},
	}
}

var (
	errDisabled   = model.Failf(model.ReasonDisabled, "its collector is turned off")
	errIdle       = model.Failf(model.ReasonNoProcess, "no engine runs on this node, so its GPUs are not held open")
	errNoExporter = model.Failf(model.ReasonNoDriver, "no dcgm-exporter pod is in sight on this node")
)

// Query is what a reading needs to know of the node.
type Query struct {
	// Idle is set while no engine runs there.
	Idle bool
	// Exporter is the URL of its dcgm-exporter pod, if one is in sight.
	Exporter *url.URL
	// GPUsGiven is set if an engine's pod has NVIDIA GPUs.
	GPUsGiven bool
}

// Read returns the GPUs, sorted by UUID, and how each source is: nil if up.
// It returns when ctx ends, even if a library hangs.
func (r *Reader) Read(ctx context.Context, query Query) (gpus []model.GPU, sources map[string]*model.Failure) {
	var fromNVML, fromDCGM, fromExporter []model.GPU
	var nvmlFailure, dcgmFailure, exporterFailure *model.Failure
	var others sync.WaitGroup
	// Only an embedded host engine holds the devices open in this process.
	others.Go(func() {
		fromDCGM, dcgmFailure = read(ctx, r.dcgm, r.options.DCGM, query.Idle && r.options.DCGMEmbedded)
	})
	others.Go(func() { fromExporter, exporterFailure = r.readExporter(ctx, query) })
	fromNVML, nvmlFailure = read(ctx, r.nvml, r.options.NVML, query.Idle)
	others.Wait()

	// With nothing else to read them, GPUs that kvscope cannot reach are a mistake.
	if nvmlFailure != nil && dcgmFailure != nil && exporterFailure != nil {
		if nvmlFailure.Reason == model.ReasonNoDriver && r.nodeHasDriver() {
			nvmlFailure = model.Failf(model.ReasonHidden, "this node has NVIDIA's driver, but kvscope lacks its library or devices: %v", nvmlFailure)
		}
		if exporterFailure == errNoExporter && query.GPUsGiven {
			exporterFailure = model.Failf(model.ReasonHidden, "an engine has GPUs, but %v: run one, let kvscope see its namespace, or give --collector.dcgm.exporter-url", errNoExporter)
		}
	}
	return r.merge(fromNVML, fromDCGM, fromExporter),
		map[string]*model.Failure{model.SourceNVML: nvmlFailure, model.SourceDCGM: dcgmFailure, model.SourceDCGMExporter: exporterFailure}
}

// read lets go of an idle library: the driver cannot be unloaded while a process holds its devices open.
func read(ctx context.Context, from library, on, idle bool) ([]model.GPU, *model.Failure) {
	switch {
	case !on:
		return nil, errDisabled
	case idle:
		from.Close()
		return nil, errIdle
	default:
		return from.Read(ctx)
	}
}

func (r *Reader) readExporter(ctx context.Context, query Query) ([]model.GPU, *model.Failure) {
	switch {
	case !r.options.Exporter:
		return nil, errDisabled
	case r.options.ExporterURL != nil:
		return r.exporter.Read(ctx, dcgmexporter.Target{URL: r.options.ExporterURL})
	case query.Exporter != nil:
		return r.exporter.Read(ctx, dcgmexporter.Target{URL: query.Exporter, InPod: true})
	default:
		return nil, errNoExporter
	}
}

// Close lets go of the libraries. It does not wait for a call that hangs.
func (r *Reader) Close() {
	r.dcgm.Close()
	r.nvml.Close()
	r.exporter.Close()
}

func (r *Reader) nodeHasDriver() bool {
	_, err := os.Stat(filepath.Join(r.options.ProcPath, "driver", "nvidia", "version"))
	return err == nil
}
