//go:build !cgo

package dcgm

import "github.com/kvscope/kvscope/collectors/gpu/gpulib"

// NewReader returns a reader that only says why it cannot read DCGM.
func NewReader(Options) gpulib.NoCgo { return gpulib.NoCgo{} }
