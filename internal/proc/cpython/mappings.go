package cpython

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

const maxMapsBytes = 64 << 20

// region is a range of addresses, without its end.
type region struct{ start, end uint64 }

// mapping is a private, readable line of /proc/PID/maps.
type mapping struct {
	region
	writable, executable bool
	// atStart is set where the mapping begins with the first byte of its file.
	atStart bool
	// file is zero for anonymous memory. Unlike name, it outlasts a rename or a deletion.
	file fileID
	name string
}

type fileID struct{ device, inode string }

// image is a program or library that may hold the interpreter.
type image struct {
	file fileID
	name string
	// header is the address of its ELF header.
	header uint64
}

func readMappings(folder *os.Root) ([]mapping, error) {
	file, err := folder.Open("maps")
	if err != nil {
		return nil, orGone(err)
	}
	defer file.Close()
	mappings, err := parseMappings(io.LimitReader(file, maxMapsBytes))
	if err == nil && len(mappings) == 0 {
		err = ErrGone
	}
	return mappings, orGone(err)
}

// parseMappings leaves out devices and shared memory, which are never read.
func parseMappings(maps io.Reader) ([]mapping, error) {
	var mappings []mapping
	lines := bufio.NewScanner(maps)
	for lines.Scan() {
		fields := strings.SplitN(lines.Text(), " ", 6)
		if len(fields) < 6 || len(fields[1]) != 4 {
			continue
		}
		access, name := fields[1], strings.TrimSpace(fields[5])
		from, to, _ := strings.Cut(fields[0], "-")
		start, startErr := strconv.ParseUint(from, 16, 63)
		end, endErr := strconv.ParseUint(to, 16, 63)
		device := strings.HasPrefix(name, "/dev/") && !strings.HasPrefix(name, "/dev/shm/")
		if startErr != nil || endErr != nil || end <= start || access[0] != 'r' || access[3] != 'p' || device {
			continue
		}
		// The kernel lists a page at a time, so a mapping that grew meanwhile can come twice.
		for len(mappings) > 0 && mappings[len(mappings)-1].end > start {
			last := &mappings[len(mappings)-1]
			if last.end = start; last.start >= start {
				mappings = mappings[:len(mappings)-1]
			}
		}
		m := mapping{
			region:   region{start, end},
			writable: access[1] == 'w', executable: access[2] == 'x',
			atStart: strings.Trim(fields[2], "0") == "",
			name:    name,
		}
		if fields[4] != "0" {
			m.file = fileID{fields[3], fields[4]}
		}
		mappings = append(mappings, m)
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("reading the memory map: %w", err)
	}
	return mappings, nil
}

// pythonImages returns the program and then whatever is named like an
// interpreter: the order in which the dynamic linker looks for a symbol.
func pythonImages(mappings []mapping, program string) []image {
	const maxImages = 8
	var images []image
	for i, m := range mappings {
		name := path.Base(strings.TrimSuffix(m.name, " (deleted)"))
		if !m.executable || m.name != program && !namedLikePython(name) ||
			slices.ContainsFunc(images, func(known image) bool { return known.file == m.file }) {
			continue
		}
		// A file can be mapped as data elsewhere too, so go back from its code.
		found := image{file: m.file, name: name}
		for ; i >= 0 && mappings[i].file == m.file; i-- {
			if mappings[i].atStart {
				found.header = mappings[i].start
			}
		}
		if m.name == program {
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
func objectRegions(mappings []mapping, images []image) []region {
	libraries := map[fileID]bool{}
	for _, m := range mappings {
		if m.executable {
			libraries[m.file] = true
		}
	}
	var regions []region
	for _, m := range mappings {
		data := m.writable && (m.file == fileID{} || libraries[m.file])
		if !data && !slices.ContainsFunc(images, func(i image) bool { return i.file == m.file }) {
			continue
		}
		if last := len(regions) - 1; last >= 0 && regions[last].end == m.start {
			regions[last].end = m.end
		} else {
			regions = append(regions, m.region)
		}
	}
	return regions
}
