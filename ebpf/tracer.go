package ebpf

import (
	"cmp"
	"sync"
	"time"
)

// Options configure a Tracer.
type Options struct {
	// ProcPath is the procfs in which processes are named: /proc if it is empty.
	ProcPath string
	// ReturnProbes adds NIXL's status codes and the handshakes. A C++ exception
	// that passes through a function with a return probe aborts the process.
	ReturnProbes bool
	// SamplePause is the time between two windows in which UCX's transports are sampled: 30 s if it is zero.
	SamplePause time.Duration
}

const (
	// defaultSamplePause keeps the cost of sampling small, and still shows a change of transport within a minute.
	defaultSamplePause = 30 * time.Second
	// A peer that is silent for this long has most likely gone. It is given less time when its place is needed.
	defaultForgetAfter, defaultForgetWhenFull = time.Hour, 5 * time.Minute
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
	// readers has the open Readers as its keys.
	readers sync.Map
}

// New returns a Tracer. It asks nothing of the kernel until a process uses NIXL.
func New(options Options) *Tracer {
	options.ProcPath = cmp.Or(options.ProcPath, "/proc")
	options.SamplePause = cmp.Or(options.SamplePause, defaultSamplePause)
	return &Tracer{options: options, method: bestMethod, forgetAfter: defaultForgetAfter, forgetWhenFull: defaultForgetWhenFull}
}

// NewReader returns a Reader for one server.
func (t *Tracer) NewReader() *Reader {
	r := &Reader{tracer: t, processes: map[int]*process{}}
	t.readers.Store(r, nil)
	return r
}

// Close closes the Readers, and waits until every probe is removed.
func (t *Tracer) Close() {
	for r := range t.readers.Range {
		r.(*Reader).Close()
	}
	t.detaching.Wait()
}
