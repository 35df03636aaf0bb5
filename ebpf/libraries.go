package ebpf

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// maxLibraries is several times what NIXL and UCX have with all their plugins.
const maxLibraries = 64

var errTooManyLibraries = fmt.Errorf("it has loaded more than %d libraries of NIXL and UCX", maxLibraries)

type libraryKind int

const (
	coreLibrary libraryKind = iota + 1
	backendLibrary
	transportLibrary
)

// Wheels add a hash to the names of the libraries that they bundle.
var libraryName = regexp.MustCompile(`^lib(?:(nixl)|plugin_(\w{1,32})|(uct\w*))(?:-[\w-]+)?\.so[.\d]*$`)

// library is a file of NIXL or UCX whose code a process has mapped.
type library struct {
	proc.Mapping
	kind libraryKind
	// backend is such as UCX.
	backend string
}

func (l library) name() string { return path.Base(l.Path) }

func (l library) tracedBackend() bool { return l.backend == "UCX" || l.backend == "LIBFABRIC" }

func readLibraries(p proc.Process) ([]library, error) {
	file, err := os.Open(p.Path("maps"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return parseLibraries(file)
}

func parseLibraries(maps io.Reader) ([]library, error) {
	var found []library
	err := proc.EachMapping(maps, func(m proc.Mapping) {
		if !m.Executable || !m.Private || len(found) > maxLibraries || slices.ContainsFunc(found, func(l library) bool { return l.File == m.File }) {
			return
		}
		switch name := libraryName.FindStringSubmatch(path.Base(m.Path)); {
		case name == nil:
		case name[1] != "":
			found = append(found, library{Mapping: m, kind: coreLibrary})
		case name[2] != "":
			found = append(found, library{Mapping: m, kind: backendLibrary, backend: name[2]})
		default:
			found = append(found, library{Mapping: m, kind: transportLibrary})
		}
	})
	if len(found) > maxLibraries {
		return nil, errTooManyLibraries
	}
	return found, err
}

// open returns the very file that is mapped. map_files reaches even a deleted one, but takes a capability
// that the path does not: https://man7.org/linux/man-pages/man5/proc_pid_map_files.5.html.
func (l library) open(p proc.Process) (*os.File, error) {
	handle, err := proc.Pin(p.Path(fmt.Sprintf("map_files/%x-%x", l.Start, l.End)), 0)
	if err != nil {
		denied := errors.Is(err, fs.ErrPermission)
		handle, err = p.PinMapped(l.Mapping)
		if denied && errors.Is(err, fs.ErrNotExist) {
			return nil, model.Failf(model.ReasonDenied, "may not open %s: %s", l.name(), grantDeleted)
		}
	}
	if err != nil {
		return nil, failed(err, "open "+l.name(), grantInspect)
	}
	defer handle.Close()
	file, err := handle.OpenRegular()
	if err != nil {
		return nil, failed(errors.Unwrap(err), "open "+l.name(), grantInspect)
	}
	return file, nil
}
