// Package nvml reads the GPUs' links, errors and processes through the driver's
// NVML library.
package nvml
