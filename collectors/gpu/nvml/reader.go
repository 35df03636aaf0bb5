//go:build cgo

package nvml

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
	"github.com/kvscope/kvscope/internal/model"
)

// Every driver that runs an Ampere GPU has these. Other functions are looked up before use.
var requiredSymbols = []string{
	"nvmlInit_v2", "nvmlShutdown", "nvmlErrorString", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetUUID",
}

// Reader reads all GPUs. A process has one at most, and it is not safe for concurrent use.
type Reader struct {
	path    string
	loader  gpulib.Loader
	library gpulib.Library
	api     nvml.Interface
	xids    listener
	slots   []*slot
	// counters holds each UUID's []*counter, so that starting NVML again moves no total.
	counters sync.Map

	counting gpulib.Call[bool]
	draining gpulib.Call[struct{}]
}

// slot keeps a device's calls apart from those of the others, since any may hang.
type slot struct {
	device *device
	call   gpulib.Call[answer]
	last   model.GPU
}

// NewReader returns a Reader that has loaded nothing yet. library is a name for the dynamic loader, or a path.
func NewReader(library string, interval time.Duration) *Reader {
	r := &Reader{path: library, api: nvml.New(nvml.WithLibraryPath(library))}
	r.loader = gpulib.Loader{Name: "NVML", Interval: interval, Load: r.load, Unload: r.unload}
	return r
}

// Read returns the GPUs by the end of ctx. One that has never given its UUID is left out.
func (r *Reader) Read(ctx context.Context) ([]model.GPU, *model.Failure) {
	if failure := r.loader.Ensure(ctx); failure != nil {
		return nil, failure
	}
	var changed bool
	var calls sync.WaitGroup
	answers := make([]answer, len(r.slots))
	for i, s := range r.slots {
		calls.Go(func() { answers[i] = s.read(ctx) })
	}
	calls.Go(func() { r.draining.Do(ctx, r.xids.drain) })
	calls.Go(func() { changed, _ = r.counting.Do(ctx, r.changed) })
	calls.Wait()

	var gpus []model.GPU
	var failure *model.Failure
	for _, a := range answers {
		changed = changed || a.stale
		if a.UUID == "" {
			failure = a.Failure
			continue
		}
		a.XIDs = r.xids.of(a.UUID)
		gpus = append(gpus, a.GPU)
	}
	if changed && !r.busy() {
		r.loader.Lost(model.Failf(model.ReasonStarting, "the driver or its GPUs have changed, and NVML is being started again"))
	}
	if len(gpus) == 0 {
		return nil, failure
	}
	return gpus, nil
}

// Close lets go of the driver, unless a call into it hangs.
func (r *Reader) Close() {
	if !r.loader.Loading() && !r.busy() {
		r.loader.Close()
	}
}

func (s *slot) read(ctx context.Context) answer {
	a, done := s.call.Do(ctx, s.device.read)
	if !done {
		a.Failure = model.Failf(model.ReasonTimeout, "a call into the driver has not returned")
	}
	if a.Failure != nil {
		if s.last.UUID != "" {
			a.GPU = gpulib.Failed(s.last, a.Failure)
		}
		return a
	}
	s.last = a.GPU
	return a
}

func (r *Reader) busy() bool {
	return r.counting.Busy() || r.draining.Busy() || slices.ContainsFunc(r.slots, func(s *slot) bool { return s.call.Busy() })
}

// changed reports whether the handles are out of date. A lost GPU is no reason
// to start again, which would forget it.
func (r *Reader) changed() bool {
	count, result := r.api.DeviceGetCount()
	return stale(result) || result == nvml.SUCCESS && min(count, gpulib.MaxGPUs) > len(r.slots)
}

func (r *Reader) load() *model.Failure {
	if failure := r.library.Open(r.path, requiredSymbols...); failure != nil {
		return failure
	}
	if result := r.api.Init(); result != nvml.SUCCESS {
		return failureOf(result)
	}
	count, result := r.api.DeviceGetCount()
	if result != nvml.SUCCESS {
		_ = r.api.Shutdown()
		return failureOf(result)
	}
	if count == 0 {
		_ = r.api.Shutdown()
		return model.Failf(model.ReasonNoDriver, "NVML sees no GPU")
	}
	r.xids.open(r.api, &r.library)
	r.slots = nil
	for index := range min(count, gpulib.MaxGPUs) {
		r.slots = append(r.slots, &slot{device: &device{api: r.api, library: &r.library, xids: &r.xids, kept: &r.counters, index: index}})
	}
	return nil
}

func (r *Reader) unload() {
	r.xids.close()
	_ = r.api.Shutdown()
}
