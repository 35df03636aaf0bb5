// Package dcgm reads the GPUs' links, errors and processes from a DCGM host
// engine.
package dcgm

import "time"

// Options say how DCGM is read.
type Options struct {
	// Address is the host engine's: host:port, a socket's path, or a tcp://, unix:// or vsock:// URL.
	// If it is empty, the host engine is looked for among the processes in ProcPath.
	Address, ProcPath string
	// Embedded runs a host engine in this process instead.
	Embedded bool
	// Profiling adds fields that, before Hopper, lock other profilers out.
	Profiling bool
	// Interval is the time between readings, and between DCGM's samples.
	Interval time.Duration
}
