package ebpf

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// Tracer holds what the Readers of a node share. It is safe for concurrent use.
type Tracer struct {
	options Options
	// method asks the kernel, and so is called only once there is something to trace.
	method func() (method, error)
	// Flows are forgotten after this silence, or the shorter one when their table is full.
	forgetAfter, forgetWhenFull time.Duration
	// detaching runs in the background, as it can take the kernel seconds.
	detaching sync.WaitGroup

	mutex   sync.Mutex
	readers map[*Reader]bool
}

// New returns a Tracer. It asks nothing of the kernel until a process uses NIXL.
func New(options Options) *Tracer {
	options.ProcPath = cmp.Or(options.ProcPath, "/proc")
	options.SamplePause = cmp.Or(options.SamplePause, 30*time.Second)
	return &Tracer{
		options: options, method: bestMethod, readers: map[*Reader]bool{},
		forgetAfter: time.Hour, forgetWhenFull: 5 * time.Minute,
	}
}

// NewReader returns a Reader for one server.
func (t *Tracer) NewReader() *Reader {
	r := &Reader{tracer: t, processes: map[int]*process{}}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.readers[r] = true
	return r
}

// Close closes the Readers, and waits until every probe is removed.
func (t *Tracer) Close() {
	t.mutex.Lock()
	readers := slices.Collect(maps.Keys(t.readers))
	t.mutex.Unlock()
	for _, r := range readers {
		r.Close()
	}
	t.detaching.Wait()
}

func (t *Tracer) forget(r *Reader) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	delete(t.readers, r)
}
