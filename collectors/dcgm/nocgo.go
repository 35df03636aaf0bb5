//go:build !cgo

package dcgm

import (
	"context"

	"github.com/kvscope/kvscope/internal/model"
)

// Reader reads nothing in a build without cgo.
type Reader struct{}

// NewReader returns a Reader.
func NewReader(Options) *Reader { return &Reader{} }

// Read says why there is nothing.
func (*Reader) Read(context.Context) ([]model.GPU, *model.Failure) {
	return nil, model.Failf(model.ReasonUnsupported, "this kvscope was built without cgo, which DCGM needs")
}

// Close does nothing.
func (*Reader) Close() {}
