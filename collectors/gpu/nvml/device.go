//go:build cgo

package nvml

import (
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
	"github.com/kvscope/kvscope/internal/model"
)

// device reads one GPU. Any of its methods may hang.
type device struct {
	api     nvml.Interface
	library *gpulib.Library
	xids    *listener
	// kept is the Reader's counters.
	kept  *sync.Map
	index int

	handle   nvml.Device
	identity model.GPU
	// trouble is a fatal result of the reading in progress.
	trouble nvml.Return

	links    []model.NVLink
	counters []*counter
	// widePCIe is set once a PCIe byte counter has shown that it has more than 32 bits.
	widePCIe bool
}

type answer struct {
	model.GPU
	// stale is set if NVML must be started again.
	stale bool
}

func (d *device) read() answer {
	d.trouble = nvml.SUCCESS
	if d.handle == nil {
		d.trouble = d.identify()
	}
	gpu := d.identity
	for _, read := range []func(*model.GPU){d.readMIG, d.readLinks, d.readCounters, d.readPCIe, d.readProcesses} {
		if d.trouble == nvml.SUCCESS {
			read(&gpu)
		}
	}
	if d.trouble != nvml.SUCCESS {
		return answer{gpulib.Failed(d.identity, failureOf(d.trouble)), stale(d.trouble)}
	}
	d.xids.listen(d.handle, gpu.UUID)
	return answer{GPU: gpu}
}

func (d *device) identify() nvml.Return {
	handle, result := d.api.DeviceGetHandleByIndex(d.index)
	if result != nvml.SUCCESS {
		return result
	}
	uuid, result := handle.GetUUID()
	if result != nvml.SUCCESS {
		return result
	}
	if uuid == "" {
		return nvml.ERROR_UNKNOWN
	}
	d.handle, d.identity = handle, model.GPU{UUID: model.CleanLabel(uuid), Source: model.SourceNVML}
	counters, _ := d.kept.LoadOrStore(uuid, newCounters())
	d.counters = counters.([]*counter)
	if name, ok := ask(d, "nvmlDeviceGetName", handle.GetName); ok {
		d.identity.Name = model.CleanLabel(name)
	}
	if pci, ok := ask(d, "nvmlDeviceGetPciInfo_v3", handle.GetPciInfo); ok {
		d.identity.PCIAddress = fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
	}
	return nvml.SUCCESS
}

func (d *device) readMIG(gpu *model.GPU) {
	mode, _ := ask(d, "nvmlDeviceGetMigMode", func() (int, nvml.Return) {
		current, _, result := d.handle.GetMigMode()
		return current, result
	})
	gpu.MIG = mode == nvml.DEVICE_MIG_ENABLE
}

// ask calls a function if the driver has it, and returns the zero value unless that succeeds.
func ask[T any](d *device, symbol string, call func() (T, nvml.Return)) (none T, ok bool) {
	if !d.library.Has(symbol) {
		return none, false
	}
	value, result := call()
	if !d.succeeded(result) {
		return none, false
	}
	return value, true
}

func (d *device) succeeded(result nvml.Return) bool {
	if fatal(result) {
		d.trouble = result
	}
	return result == nvml.SUCCESS
}
