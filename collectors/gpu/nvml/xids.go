//go:build cgo

package nvml

import (
	"maps"
	"slices"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
)

// maxEvents ends a reading during a storm; the rest wait for the next.
const maxEvents = 1024

var eventSymbols = []string{"nvmlEventSetCreate", "nvmlEventSetFree", "nvmlEventSetWait_v2", "nvmlDeviceRegisterEvents"}

// listener counts XIDs. Its lock is never held during a call into the driver.
type listener struct {
	set nvml.EventSet

	mu     sync.Mutex
	uuids  map[nvml.Device]string
	counts map[string]map[int]uint64
}

func (l *listener) open(api nvml.Interface, library *gpulib.Library) {
	l.uuids = map[nvml.Device]string{}
	if l.counts == nil {
		l.counts = map[string]map[int]uint64{}
	}
	if slices.ContainsFunc(eventSymbols, func(symbol string) bool { return !library.Has(symbol) }) {
		return
	}
	if set, result := api.EventSetCreate(); result == nvml.SUCCESS {
		l.set = set
	}
}

func (l *listener) close() {
	if l.set != nil {
		_ = l.set.Free()
		l.set = nil
	}
}

// listen registers a GPU, unless that has been done.
func (l *listener) listen(handle nvml.Device, uuid string) {
	l.mu.Lock()
	_, registered := l.uuids[handle]
	l.mu.Unlock()
	if registered || l.set == nil {
		return
	}
	if result := handle.RegisterEvents(nvml.EventTypeXidCriticalError, l.set); result != nvml.SUCCESS {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uuids[handle] = uuid
	if l.counts[uuid] == nil {
		l.counts[uuid] = map[int]uint64{}
	}
}

// drain counts the events that the driver has queued.
func (l *listener) drain() (none struct{}) {
	for i := 0; l.set != nil && i < maxEvents; i++ {
		event, result := l.set.Wait(1)
		if result != nvml.SUCCESS {
			break
		}
		l.mu.Lock()
		if uuid, known := l.uuids[event.Device]; known && event.EventType == nvml.EventTypeXidCriticalError && event.EventData <= gpulib.MaxXID {
			l.counts[uuid][int(event.EventData)]++
		}
		l.mu.Unlock()
	}
	return none
}

// of returns a GPU's counts, or nil if it has never been heard.
func (l *listener) of(uuid string) map[int]uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.counts[uuid])
}
