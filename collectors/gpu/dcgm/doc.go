// Package dcgm reads the GPUs' links, errors and processes from a DCGM host
// engine.
package dcgm

import "time"

// DefaultAddress is where nv-hostengine listens unless told otherwise.
const DefaultAddress = "localhost:5555"

// Options say how DCGM is read.
type Options struct {
	// Address is the host engine's: host:port, a socket's path, or a tcp://, unix:// or vsock:// URL.
	Address string
	// Embedded runs a host engine in this process instead.
	Embedded bool
	// Profiling adds fields that, before Hopper, lock other profilers out.
	Profiling bool
	// Interval is the time between readings, and between DCGM's samples.
	Interval time.Duration
}
