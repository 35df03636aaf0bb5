package proc

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Limits on a tree that the engine's container may have filled.
const maxEntries, maxTextBytes = 4096, 256

// confined keeps a name inside a tree, and out of other mounts, whose files may block or lose what is read.
const confined = unix.RESOLVE_BENEATH | unix.RESOLVE_NO_XDEV

// Sysfs is a sysfs. It is safe for concurrent use, and may be closed while a read hangs.
type Sysfs struct {
	// The node's tree has a path, and an engine's a root that no name may lead out of.
	path string
	root *Handle
}

// NodeSysfs returns the node's own tree, which is trusted and needs no closing.
func NodeSysfs(path string) Sysfs { return Sysfs{path: path} }

// Sysfs returns the process's /sys, which must be closed.
func (p Process) Sysfs() (Sysfs, error) {
	root, err := p.Pin("/sys")
	return Sysfs{root: root}, err
}

// Close releases a process's tree.
func (t Sysfs) Close() { t.root.Close() }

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
	file, err := t.open(name, regularFile)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxTextBytes+1))
	if len(text) > maxTextBytes {
		return "", errors.New("too long for an attribute")
	}
	return strings.TrimSpace(string(text)), err
}

// Has reports whether a name is there, without asking the driver.
func (t Sysfs) Has(name string) bool {
	if t.root == nil {
		_, err := os.Lstat(filepath.Join(t.path, name))
		return err == nil
	}
	handle, err := t.root.resolve(name, confined)
	if err == nil {
		handle.Close()
	}
	return err == nil
}

func (t Sysfs) open(name string, wanted fs.FileMode) (*os.File, error) {
	if t.root == nil {
		return os.Open(filepath.Join(t.path, name))
	}
	handle, err := t.root.resolve(name, confined)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	return handle.open(wanted)
}
