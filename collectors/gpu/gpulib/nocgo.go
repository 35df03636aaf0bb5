//go:build !cgo

package gpulib

import (
	"context"

	"github.com/kvscope/kvscope/internal/model"
)

// NoCgo takes the place of a collector's Reader in a build without cgo.
type NoCgo struct{}

// Read says why there is nothing.
func (NoCgo) Read(context.Context) ([]model.GPU, *model.Failure) {
	return nil, model.Failf(model.ReasonUnsupported, "this kvscope was built without cgo, which the GPU libraries need")
}

// Close does nothing.
func (NoCgo) Close() {}
