package cpython

import (
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/proc"
)

// region is a range of addresses, without its end.
type region struct{ start, end uint64 }

// image is a program or library that may hold the interpreter.
type image struct {
	file proc.FileID
	name string
	// header is the address of its ELF header.
	header uint64
}

func readMappings(folder *os.Root) ([]proc.Mapping, error) {
	file, err := folder.Open("maps")
	if err != nil {
		return nil, orGone(err)
	}
	defer file.Close()
	mappings, err := parseMappings(file)
	if err == nil && len(mappings) == 0 {
		err = ErrGone
	}
	return mappings, orGone(err)
}

// parseMappings returns the private, readable mappings, without overlaps. Devices and shared memory are never read.
func parseMappings(maps io.Reader) ([]proc.Mapping, error) {
	var mappings []proc.Mapping
	err := proc.EachMapping(maps, func(m proc.Mapping) {
		device := strings.HasPrefix(m.Path, "/dev/") && !strings.HasPrefix(m.Path, "/dev/shm/")
		if !m.Readable || !m.Private || device {
			return
		}
		// The kernel lists a page at a time, so a mapping that grew meanwhile can come twice.
		for len(mappings) > 0 && mappings[len(mappings)-1].Start >= m.Start {
			mappings = mappings[:len(mappings)-1]
		}
		if last := len(mappings) - 1; last >= 0 {
			mappings[last].End = min(mappings[last].End, m.Start)
		}
		mappings = append(mappings, m)
	})
	if err != nil {
		return nil, fmt.Errorf("reading the memory map: %w", err)
	}
	return mappings, nil
}

// pythonImages returns the program and then whatever is named like an
// interpreter: the order in which the dynamic linker looks for a symbol.
func pythonImages(mappings []proc.Mapping, program string) []image {
	const maxImages = 8 // a process has one or two, but may map any number of files with such names
	var images []image
	for i, m := range mappings {
		name := path.Base(m.Path)
		if !m.Executable || m.Path != program && !namedLikePython(name) ||
			slices.ContainsFunc(images, func(known image) bool { return known.file == m.File }) {
			continue
		}
		// A file can be mapped as data elsewhere too, so go back from its code.
		found := image{file: m.File, name: name}
		for j := i; j >= 0 && mappings[j].File == m.File; j-- {
			if mappings[j].Offset == 0 {
				found.header = mappings[j].Start
			}
		}
		if m.Path == program {
			images = slices.Insert(images, 0, found)
		} else if len(images) < maxImages {
			images = append(images, found)
		}
	}
	return images
}

func namedLikePython(name string) bool {
	name = strings.TrimPrefix(name, "lib")
	return strings.HasPrefix(name, "python") || strings.HasPrefix(name, "pypy")
}

// objectRegions returns where objects can be: the heap, the data of libraries,
// and the interpreter itself. A wild pointer thus pages in no model weights.
func objectRegions(mappings []proc.Mapping, images []image) []region {
	libraries := map[proc.FileID]bool{}
	for _, m := range mappings {
		if m.Executable {
			libraries[m.File] = true
		}
	}
	var regions []region
	for _, m := range mappings {
		data := m.Writable && (m.File == proc.FileID{} || libraries[m.File])
		if !data && !slices.ContainsFunc(images, func(i image) bool { return i.file == m.File }) {
			continue
		}
		if last := len(regions) - 1; last >= 0 && regions[last].end == m.Start {
			regions[last].end = m.End
		} else {
			regions = append(regions, region{m.Start, m.End})
		}
	}
	return regions
}
