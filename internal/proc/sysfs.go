package proc

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Limits on a tree that the engine's container may have filled.
const maxEntries, maxTextBytes = 4096, 256

var errNotAnAttribute = errors.New("not a short regular file")

// Sysfs is a sysfs. It is safe for concurrent use, and may be closed while a read hangs.
type Sysfs struct {
	path string
	// jail is set for an engine's tree, which no name may lead out of.
	jail *os.File
}

// NodeSysfs returns the node's own tree, which is trusted and needs no closing.
func NodeSysfs(path string) Sysfs { return Sysfs{path: path} }

// SysfsInside returns the /sys of a process, given its folder in /proc.
func SysfsInside(folder string) (Sysfs, error) {
	root, err := os.OpenFile(filepath.Join(folder, "root"), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return Sysfs{}, err
	}
	defer root.Close()
	jail, err := locate(root, "sys", unix.RESOLVE_IN_ROOT)
	return Sysfs{jail: jail}, err
}

// Close releases a tree that Inside returned.
func (t Sysfs) Close() { t.jail.Close() }

// List returns the names in a folder, sorted.
func (t Sysfs) List(name string) ([]string, error) {
	folder, err := t.open(name, fs.ModeDir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(maxEntries)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.Sort(names)
	return names, err
}

// Text returns a file's content, trimmed. It takes as long as the driver does.
func (t Sysfs) Text(name string) (string, error) {
	file, err := t.open(name, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxTextBytes+1))
	if len(text) > maxTextBytes {
		return "", errNotAnAttribute
	}
	return strings.TrimSpace(string(text)), err
}

// Has reports whether a name is there, without asking the driver.
func (t Sysfs) Has(name string) bool {
	if t.jail == nil {
		_, err := os.Lstat(filepath.Join(t.path, name))
		return err == nil
	}
	handle, err := locate(t.jail, name, confined)
	handle.Close()
	return err == nil
}

// confined also keeps out of other mounts, which hold files that block or lose what is read.
const confined = unix.RESOLVE_BENEATH | unix.RESOLVE_NO_XDEV

func (t Sysfs) open(name string, wanted fs.FileMode) (*os.File, error) {
	if t.jail == nil {
		return os.Open(filepath.Join(t.path, name))
	}
	// Look first: merely opening a FIFO or a device can block, or disturb its user.
	handle, err := locate(t.jail, name, confined)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || info.Mode().Type() != wanted {
		return nil, errNotAnAttribute
	}
	return os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(handle.Fd())), os.O_RDONLY|unix.O_NONBLOCK, 0)
}

// locate returns a handle on a file without opening it.
func locate(folder *os.File, name string, resolve uint64) (*os.File, error) {
	// Control keeps the folder's number from being reused under a read that outlasts Close.
	raw, err := folder.SyscallConn()
	if err != nil {
		return nil, err
	}
	var descriptor int
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: resolve | unix.RESOLVE_NO_MAGICLINKS}
	closed := raw.Control(func(at uintptr) {
		// A rename or mount anywhere on the node makes the kernel give up on "..", which every class link has.
		for range 8 {
			if descriptor, err = unix.Openat2(int(at), name, &how); !errors.Is(err, unix.EAGAIN) {
				return
			}
		}
	})
	if err := errors.Join(closed, err); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), name), nil
}
