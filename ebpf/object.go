package ebpf

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/proc"
)

// maxUnknownOverloads bounds what is reported of one library, which chooses its own symbols.
const maxUnknownOverloads = 4

// object is an open library, with the places in it that can be probed.
type object struct {
	library
	file    *os.File
	offsets map[string]uint64
	// unknown describes what it has that is not traced.
	unknown []string
}

// openObjects opens those of the libraries that may be probed, and are not held yet.
func openObjects(p proc.Process, mapped []library, held []*object) ([]*object, error) {
	var opened []*object
	for _, l := range mapped {
		if l.kind == backendLibrary && !l.tracedBackend() || slices.ContainsFunc(held, func(o *object) bool { return o.File == l.File }) {
			continue
		}
		o, err := openObject(p, l)
		switch {
		case err == nil:
		case l.kind == transportLibrary:
			// Transfers can be counted without it.
			o = &object{library: l, unknown: []string{"transports are not sampled: " + err.Error()}}
		default:
			closeObjects(opened)
			return nil, err
		}
		opened = append(opened, o)
	}
	if len(held)+len(opened) > maxLibraries {
		closeObjects(opened)
		return nil, errTooManyLibraries
	}
	return opened, nil
}

func openObject(p proc.Process, l library) (*object, error) {
	file, err := l.open(p)
	if err != nil {
		return nil, err
	}
	o := &object{library: l, file: file, offsets: map[string]uint64{}}
	if err := eachFunction(file, o.note); err != nil {
		file.Close()
		return nil, fmt.Errorf("reading %s: %w", l.name(), err)
	}
	return o, nil
}

func (o *object) note(name []byte, offset uint64) {
	switch symbol := string(name); {
	case knownSymbols[symbol]:
		o.offsets[symbol] = cheapestSite(o.file, offset)
	case len(o.unknown) < maxUnknownOverloads && slices.ContainsFunc(overloads, func(start string) bool { return strings.HasPrefix(symbol, start) }):
		o.unknown = append(o.unknown, "unknown overload "+symbol)
	}
}

// sites returns the offsets for a probe. Two names may share one function.
func (o *object) sites(p probe) []uint64 {
	var offsets []uint64
	for _, symbol := range p.symbols {
		if offset, found := o.offsets[symbol]; found && !slices.Contains(offsets, offset) {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

func closeObjects(objects []*object) {
	for _, o := range objects {
		if o.file != nil {
			o.file.Close()
		}
	}
}

// offers reports whether any of the objects has a function that the program is put on.
func offers(objects []*object, program string) bool {
	i := slices.IndexFunc(transferProbes, func(p probe) bool { return p.program == program })
	return slices.ContainsFunc(objects, func(o *object) bool { return len(o.sites(transferProbes[i])) > 0 })
}

// checkTraceable fails unless a transfer can be followed from its post to its release.
func checkTraceable(mapped []library, objects []*object) error {
	switch {
	case !offers(objects, bpfProgOnPost), !offers(objects, bpfProgOnRelease):
		return errors.New("its libnixl has no postXferReq and releaseXferReq with known arguments")
	case offers(objects, bpfProgOnBackend):
		return nil
	}
	return fmt.Errorf("none of its NIXL backends (%s) is UCX or LIBFABRIC with a postXfer of known arguments",
		strings.Join(otherBackends(mapped, objects), ", "))
}

// otherBackends names those that are loaded and not traced.
func otherBackends(mapped []library, objects []*object) []string {
	var names []string
	for _, l := range mapped {
		i := slices.IndexFunc(objects, func(o *object) bool { return o.File == l.File })
		if l.kind == backendLibrary && (i < 0 || !offers(objects[i:i+1], bpfProgOnBackend)) {
			names = append(names, l.backend)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
