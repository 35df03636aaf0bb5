// Package gpus reads the node's GPUs from NVML and DCGM, whichever is there, and
// gives each GPU once, with counters that only rise.
package gpus

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/kvscope/kvscope/collectors/dcgm"
	"github.com/kvscope/kvscope/collectors/nvml"
	"github.com/kvscope/kvscope/internal/model"
)

// Options say which sources are read, and how.
type Options struct {
	NVML, DCGM bool
	// NVMLLibrary and DCGMAddress have the usual values when empty.
	NVMLLibrary, DCGMAddress    string
	DCGMEmbedded, DCGMProfiling bool
	// Interval is the time between readings: 5 s when zero.
	Interval time.Duration
	// ProcPath shows whether the node has a driver. No library is looked for there.
	ProcPath string
}

type source interface {
	Read(context.Context) ([]model.GPU, *model.Failure)
	Close()
}

// Reader reads the GPUs. A process has one at a time, and it is not safe for concurrent use.
type Reader struct {
	nvml, dcgm source
	procPath   string
	// ledgers are by UUID. They outlast a GPU's absence, and a node has few.
	ledgers map[string]*ledger
}

// New returns a Reader that has loaded nothing yet.
func New(options Options) *Reader {
	r := &Reader{nvml: disabled{}, dcgm: disabled{}, procPath: cmp.Or(options.ProcPath, "/proc"), ledgers: map[string]*ledger{}}
	interval := cmp.Or(options.Interval, 5*time.Second)
	if options.NVML {
		r.nvml = nvml.NewReader(nvml.Options{Library: options.NVMLLibrary, Interval: interval})
	}
	if options.DCGM {
		r.dcgm = dcgm.NewReader(dcgm.Options{
			Address: options.DCGMAddress, Embedded: options.DCGMEmbedded, Profiling: options.DCGMProfiling, Interval: interval,
		})
	}
	return r
}

// Read returns the GPUs, sorted by UUID, and how both sources are: nil if up.
// It returns when ctx ends, even if a library hangs.
func (r *Reader) Read(ctx context.Context) (gpus []model.GPU, sources map[string]*model.Failure) {
	var fromDCGM []model.GPU
	var dcgmFailure *model.Failure
	var other sync.WaitGroup
	other.Go(func() { fromDCGM, dcgmFailure = r.dcgm.Read(ctx) })
	fromNVML, nvmlFailure := r.nvml.Read(ctx)
	other.Wait()

	// With nothing else to read them, GPUs that kvscope's container lacks are a mistake.
	if nvmlFailure != nil && nvmlFailure.Reason == model.ReasonNoDriver && dcgmFailure != nil && r.nodeHasDriver() {
		nvmlFailure = model.Failf(model.ReasonHidden, "this node has NVIDIA's driver, but kvscope lacks its library or devices: %v", nvmlFailure)
	}
	return r.merge(fromNVML, fromDCGM), map[string]*model.Failure{model.SourceNVML: nvmlFailure, model.SourceDCGM: dcgmFailure}
}

// Close lets go of the libraries. It does not wait for a call that hangs.
func (r *Reader) Close() {
	r.dcgm.Close()
	r.nvml.Close()
}

func (r *Reader) nodeHasDriver() bool {
	_, err := os.Stat(filepath.Join(r.procPath, "driver", "nvidia", "version"))
	return err == nil
}

type disabled struct{}

func (disabled) Read(context.Context) ([]model.GPU, *model.Failure) {
	return nil, model.Failf(model.ReasonDisabled, "its collector is switched off")
}

func (disabled) Close() {}
