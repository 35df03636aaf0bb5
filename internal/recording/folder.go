package recording

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A recording has request ids, addresses and pods' names, so only its owner may read it.
const folderMode, fileMode = 0o700, 0o600

// Create starts a recording in a new or empty folder, or in a new .tar.gz.
func Create(location string) (*Writer, error) {
	folder, finish := location, func() error { return nil }
	if strings.HasSuffix(location, ".tar.gz") || strings.HasSuffix(location, ".tgz") {
		if _, err := os.Lstat(location); err == nil {
			return nil, fmt.Errorf("%s exists already: give another name", location)
		}
		folder = location + ".partial"
		finish = func() error {
			if err := pack(folder, location); err != nil {
				return fmt.Errorf("packing %s failed, so the recording stays in %s: %w", location, folder, err)
			}
			return os.RemoveAll(folder)
		}
	}
	switch entries, err := os.ReadDir(folder); {
	case len(entries) > 0:
		return nil, fmt.Errorf("%s is not empty: give another name", folder)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	w := newWriter(diskFolder(folder))
	w.finish = finish
	return w, w.writeJSON(manifestFile, w.manifest())
}

// diskFolder is a store in which each file appears whole, or grows by lines, so what has
// been written stays readable if kvscope is killed.
type diskFolder string

func (d diskFolder) write(name string, content []byte) error {
	target := filepath.Join(string(d), name)
	if err := os.MkdirAll(filepath.Dir(target), folderMode); err != nil {
		return err
	}
	partial := filepath.Join(filepath.Dir(target), ".partial")
	if err := os.WriteFile(partial, content, fileMode); err != nil {
		return err
	}
	return os.Rename(partial, target)
}

func (d diskFolder) addTo(folder, file string, content []byte) error {
	return d.write(filepath.Join(folder, file), content)
}

func (d diskFolder) appendTo(name string, lines []byte) error {
	target := filepath.Join(string(d), name)
	if err := os.MkdirAll(filepath.Dir(target), folderMode); err != nil {
		return err
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_APPEND, fileMode)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Close())
}
