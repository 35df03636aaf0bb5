package ebpf

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	maxMapsBytes = 64 << 20
	maxLibraries = 64
)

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
	kind libraryKind
	// backend is such as UCX.
	backend string
	id      fileID
	// path is as /proc/PID/maps has it, and addresses names the mapping in map_files.
	path, addresses string
}

type fileID struct {
	device string
	inode  uint64
}

func (l library) name() string { return path.Base(l.path) }

func (l library) tracedBackend() bool { return l.backend == "UCX" || l.backend == "LIBFABRIC" }

func readLibraries(folder string) ([]library, error) {
	file, err := os.Open(filepath.Join(folder, "maps"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return parseLibraries(io.LimitReader(file, maxMapsBytes))
}

func parseLibraries(maps io.Reader) ([]library, error) {
	var found []library
	lines := bufio.NewScanner(maps)
	for lines.Scan() {
		l, ok := parseLibrary(lines.Text())
		if !ok || slices.ContainsFunc(found, func(known library) bool { return known.id == l.id }) {
			continue
		}
		if found = append(found, l); len(found) > maxLibraries {
			return nil, errTooManyLibraries
		}
	}
	return found, lines.Err()
}

var errTooManyLibraries = fmt.Errorf("it has loaded more than %d libraries of NIXL and UCX", maxLibraries)

func parseLibrary(line string) (l library, ok bool) {
	fields := strings.SplitN(line, " ", 6)
	if len(fields) < 6 || !strings.HasSuffix(fields[1], "xp") {
		return l, false
	}
	l.path = strings.TrimSuffix(strings.TrimSpace(fields[5]), " (deleted)")
	switch name := libraryName.FindStringSubmatch(l.name()); {
	case name == nil:
		return l, false
	case name[1] != "":
		l.kind = coreLibrary
	case name[2] != "":
		l.kind, l.backend = backendLibrary, name[2]
	default:
		l.kind = transportLibrary
	}
	from, to, _ := strings.Cut(fields[0], "-")
	l.addresses = strings.TrimLeft(from, "0") + "-" + strings.TrimLeft(to, "0")
	inode, err := strconv.ParseUint(fields[4], 10, 64)
	l.id = fileID{fields[3], inode}
	return l, err == nil
}

// open returns the very file that is mapped. Its Name reaches that file too.
func (l library) open(folder string) (*os.File, error) {
	// O_PATH, since opening a FIFO could block, and opening a device disturb it.
	handle, err := unix.Open(filepath.Join(folder, "map_files", l.addresses), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		// map_files takes a capability that the path does not.
		denied := errors.Is(err, fs.ErrPermission)
		handle, err = l.locateInRoot(folder)
		if denied && errors.Is(err, fs.ErrNotExist) {
			return nil, model.Failf(model.ReasonDenied, "may not open %s: %s", l.name(), grantDeleted)
		}
	}
	if err != nil {
		return nil, failed(err, "open "+l.name(), grantInspect)
	}
	defer unix.Close(handle)
	var info unix.Stat_t
	if err := unix.Fstat(handle, &info); err != nil || info.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, fmt.Errorf("%s is not a regular file", l.name())
	}
	descriptor, err := unix.Open(pathOf(handle), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, failed(err, "open "+l.name(), grantInspect)
	}
	return os.NewFile(uintptr(descriptor), pathOf(descriptor)), nil
}

func (l library) locateInRoot(folder string) (int, error) {
	rootLink := filepath.Join(folder, "root")
	root, err := unix.Open(rootLink, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(root)
	// Under chroot, the memory map shows the path from outside.
	prefix, _ := os.Readlink(rootLink)
	handle, err := unix.Openat2(root, strings.TrimPrefix(l.path, prefix), &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	})
	if err != nil {
		return -1, err
	}
	// Not the device: on overlayfs and btrfs, stat and the memory map disagree about it.
	var info unix.Stat_t
	if err := unix.Fstat(handle, &info); err != nil || info.Ino != l.id.inode {
		unix.Close(handle)
		return -1, fs.ErrNotExist
	}
	return handle, nil
}

func pathOf(descriptor int) string { return "/proc/self/fd/" + strconv.Itoa(descriptor) }
