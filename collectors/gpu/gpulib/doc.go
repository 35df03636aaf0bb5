// Package gpulib holds what the readers of GPUs have in common: calls
// that may hang, libraries that may come late, and counters that may fall.
package gpulib
