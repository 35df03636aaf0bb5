// Package ebpf counts NIXL's transfers by peer, with uprobes on the libraries that an
// engine has loaded. docs/tracing.md describes it. It serves only the kvscope binary.
package ebpf

import "time"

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
