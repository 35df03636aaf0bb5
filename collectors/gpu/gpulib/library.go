//go:build cgo

package gpulib

import (
	"github.com/NVIDIA/go-nvml/pkg/dl"

	"github.com/kvscope/kvscope/internal/model"
)

// Library is a shared library that stays in memory for good: the bindings' symbols
// are bound once, on first use, and must not outlive what they point to.
type Library struct{ dl *dl.DynamicLibrary }

// Open loads a library that has all the symbols, unless it is loaded already. The bindings
// look for none themselves, and a call of one that is missing ends the process.
func (l *Library) Open(name string, symbols ...string) *model.Failure {
	if l.dl != nil {
		return nil
	}
	opened := dl.New(name, dl.RTLD_LAZY)
	if err := opened.Open(); err != nil {
		return model.Failf(model.ReasonNoDriver, "%v", err)
	}
	for _, symbol := range symbols {
		if opened.Lookup(symbol) != nil {
			_ = opened.Close() // so that a newer file can take its place
			return model.Failf(model.ReasonUnsupported, "%s lacks %s", name, symbol)
		}
	}
	l.dl = opened
	return nil
}

// Has reports whether a function may be called.
func (l *Library) Has(symbol string) bool { return l.dl.Lookup(symbol) == nil }
