//go:build cgo

package gpulib

import (
	"github.com/NVIDIA/go-nvml/pkg/dl"

	"github.com/kvscope/kvscope/internal/model"
)

// Library is a shared library that stays in memory for good: the bindings' symbols
// are bound once, on first use, and must not outlive what they point to.
type Library struct{ dl *dl.DynamicLibrary }

// Open loads a library that has all the symbols. The bindings look for none
// themselves, and a call of one that is missing ends the process.
func Open(name string, symbols ...string) (*Library, *model.Failure) {
	library := &Library{dl.New(name, dl.RTLD_LAZY)}
	if err := library.dl.Open(); err != nil {
		return nil, model.Failf(model.ReasonNoDriver, "%v", err)
	}
	for _, symbol := range symbols {
		if !library.Has(symbol) {
			_ = library.dl.Close() // so that a newer file can take its place
			return nil, model.Failf(model.ReasonUnsupported, "%s lacks %s", name, symbol)
		}
	}
	return library, nil
}

// Has reports whether a function may be called.
func (l *Library) Has(symbol string) bool { return l.dl.Lookup(symbol) == nil }
