//go:build !cgo

package nvml

import (
	"time"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
)

// NewReader returns a reader that only says why it cannot read NVML.
func NewReader(string, time.Duration) gpulib.NoCgo { return gpulib.NoCgo{} }
