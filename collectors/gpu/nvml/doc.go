// Package nvml reads the GPUs' links, errors and processes through the driver's
// NVML library. It serves only the kvscope binary.
package nvml

import "time"

// Options say how NVML is read.
type Options struct {
	// Library is a name for the dynamic loader, or a path. Empty means libnvidia-ml.so.1.
	Library string
	// Interval is the time between readings.
	Interval time.Duration
}
