// Package gpulib holds what the collectors of NVML and DCGM have in common: calls
// that may hang, libraries that may come late, and counters that may fall.
package gpulib
