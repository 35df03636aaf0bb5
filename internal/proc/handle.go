package proc

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrWrongType means that a file was left unopened, since it is not of the type that was asked for.
var ErrWrongType = errors.New("not the right type of file")

// Handle pins a file without opening it (O_PATH). An engine chooses what lies at its paths, and merely
// opening a FIFO or a device can block, or disturb its user. So each file is pinned, examined, and then opened.
type Handle struct {
	file *os.File
	Info fs.FileInfo
}

// Pin pins a file by a path of kvscope's own. flags may hold O_NOFOLLOW.
func Pin(path string, flags int) (*Handle, error) {
	file, err := os.OpenFile(path, unix.O_PATH|flags, 0)
	if err != nil {
		return nil, err
	}
	return newHandle(file)
}

// Pin pins the file that the process would find under a name. No link leads out of its root.
func (p Process) Pin(name string) (*Handle, error) {
	if !path.IsAbs(name) {
		directory, err := os.Readlink(p.Path("cwd"))
		if err != nil {
			return nil, errors.Unwrap(err)
		}
		name = directory + "/" + name
	}
	root, err := Pin(p.Path("root"), unix.O_DIRECTORY)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer root.Close()
	return root.resolve(name, unix.RESOLVE_IN_ROOT)
}

// PinMapped pins a file by the path in the process's memory map, if the mapped file is still there.
func (p Process) PinMapped(m Mapping) (*Handle, error) {
	// Under chroot, the map shows the path from outside.
	root, _ := os.Readlink(p.Path("root"))
	handle, err := p.Pin("/" + strings.TrimPrefix(m.Path, root))
	if err != nil {
		return nil, err
	}
	// The devices are not compared: on overlayfs and btrfs, stat and the map disagree about them.
	var stat unix.Stat_t
	if err := unix.Fstat(int(handle.file.Fd()), &stat); err != nil || stat.Ino != m.File.Inode {
		handle.Close()
		return nil, fs.ErrNotExist
	}
	return handle, nil
}

// MaxInsideBytes is far above any config of an engine's.
const MaxInsideBytes = 1 << 20

// ReadInside returns a small regular file that the process would find under a name, such as its config.
func (p Process) ReadInside(name string) ([]byte, error) {
	handle, err := p.Pin(name)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	if size := handle.Info.Size(); handle.Info.Mode().IsRegular() && (size == 0 || size > MaxInsideBytes) {
		return nil, fmt.Errorf("it is empty, or larger than %d MiB", MaxInsideBytes>>20)
	}
	file, err := handle.OpenRegular()
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxInsideBytes))
}

// resolve pins a file below a pinned folder, under rules of https://man7.org/linux/man-pages/man2/openat2.2.html.
// No library gives these: os.Root refuses the absolute links that containers are full of,
// and neither it nor filepath-securejoin can keep to one mount (RESOLVE_NO_XDEV).
func (h *Handle) resolve(name string, rules uint64) (*Handle, error) {
	// A rename or mount anywhere on the node makes the kernel give up on a ".." with EAGAIN.
	const attempts = 8
	// Control keeps the folder's descriptor from being reused under a call that outlasts Close.
	folder, err := h.file.SyscallConn()
	if err != nil {
		return nil, err
	}
	var descriptor int
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: rules | unix.RESOLVE_NO_MAGICLINKS}
	closed := folder.Control(func(at uintptr) {
		for range attempts {
			descriptor, err = unix.Openat2(int(at), name, &how)
			if !errors.Is(err, unix.EAGAIN) {
				return
			}
		}
	})
	if err := errors.Join(closed, err); err != nil {
		return nil, err
	}
	return newHandle(os.NewFile(uintptr(descriptor), name))
}

func newHandle(file *os.File) (*Handle, error) {
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, err
	}
	return &Handle{file, info}, nil
}

// Close releases the file. What was opened through the handle stays open.
func (h *Handle) Close() { h.file.Close() }

// Path reaches the very file that is pinned, until Close.
func (h *Handle) Path() string { return PathOf(h.file) }

// PathOf returns a path that reaches an open file, wherever that has been moved.
func PathOf(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }

// kernelFilesystems have files that pass for regular, but that block or lose what is read, as /proc/kmsg does.
var kernelFilesystems = []int64{
	unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC,
	unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.SECURITYFS_MAGIC,
}

// OpenRegular opens the file for reading if it is a regular one, and not one of the kernel's.
func (h *Handle) OpenRegular() (*os.File, error) {
	var filesystem unix.Statfs_t
	if err := unix.Fstatfs(int(h.file.Fd()), &filesystem); err != nil {
		return nil, h.cannotOpen(err)
	}
	if slices.Contains(kernelFilesystems, filesystem.Type) {
		return nil, h.cannotOpen(ErrWrongType)
	}
	return h.open(regularFile)
}

// regularFile is the type that fs.FileMode has no name for.
const regularFile fs.FileMode = 0

func (h *Handle) open(wanted fs.FileMode) (*os.File, error) {
	if h.Info.Mode().Type() != wanted {
		return nil, h.cannotOpen(ErrWrongType)
	}
	descriptor, err := unix.Open(h.Path(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, h.cannotOpen(err)
	}
	return os.NewFile(uintptr(descriptor), h.file.Name()), nil
}

func (h *Handle) cannotOpen(err error) error {
	return &fs.PathError{Op: "open", Path: h.file.Name(), Err: err}
}

// OpenRegular pins a path of kvscope's own, and opens it if it is a regular file. flags may hold O_NOFOLLOW.
func OpenRegular(path string, flags int) (*os.File, error) {
	handle, err := Pin(path, flags)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	return handle.OpenRegular()
}
