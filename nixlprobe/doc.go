// Package nixlprobe moves bytes through NIXL's C API, over its UCX backend.
//
// The library, libnixl_capi.so of NIXL 0.10.1 or later, is loaded at run time, so
// building needs cgo but nothing of NIXL or CUDA. An [Agent] owns one buffer outside
// Go's heap, and registers no other memory. Two agents meet by passing an [Endpoint].
//
// NIXL has no timeouts, and its failed checks abort the process. A context ends the
// wait for a transfer, but no call that is stuck inside NIXL: where that matters, use
// this package in a child process. NIXL writes the cause of an error to standard
// error, and UCX to standard output.
package nixlprobe
