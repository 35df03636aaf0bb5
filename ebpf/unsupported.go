//go:build !amd64 && !arm64

package ebpf

import (
	"context"
	"runtime"

	"github.com/kvscope/kvscope/internal/model"
)

// Tracer traces nothing on this architecture.
type Tracer struct{}

// New returns a Tracer.
func New(Options) *Tracer { return &Tracer{} }

// NewReader returns a Reader.
func (*Tracer) NewReader() *Reader { return &Reader{} }

// Close does nothing.
func (*Tracer) Close() {}

// Reader only says that it cannot read.
type Reader struct{}

// Read fails.
func (*Reader) Read(context.Context, []model.Worker) ([]model.Trace, *model.Failure) {
	return nil, model.Failf(model.ReasonUnsupported, "the probes are built for amd64 and arm64, not %s", runtime.GOARCH)
}

// Close does nothing.
func (*Reader) Close() {}
