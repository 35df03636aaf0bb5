//go:build !cgo

package nvml

import "github.com/kvscope/kvscope/collectors/gpu/gpulib"

// NewReader returns a reader that only says why it cannot read NVML.
func NewReader(Options) gpulib.NoCgo { return gpulib.NoCgo{} }
