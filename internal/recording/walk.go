package recording

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// visit receives each file of a recording. Its name has at least one folder in it.
type visit func(name string, open func() (io.ReadCloser, error))

// errCutShort means that the files visited so far are good, and the rest lost.
var errCutShort = errors.New("the archive is cut short or damaged")

// walk visits the regular files of a folder or an archive. Nothing is unpacked to disk.
func walk(location string, each visit) error {
	info, err := os.Stat(location)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return walkFolder(location, each)
	}
	file, err := os.Open(location)
	if err != nil {
		return err
	}
	defer file.Close()
	return walkArchive(bufio.NewReader(file), each)
}

// maxFolderDepth reaches the pages of a recording that sits in a wrapping folder.
const maxFolderDepth = 3

func walkFolder(location string, each visit) error {
	absolute, err := filepath.Abs(location)
	if err != nil {
		return err
	}
	var descend func(folder, name string, depth int) error
	descend = func(folder, name string, depth int) error {
		entries, err := os.ReadDir(folder)
		for _, entry := range entries {
			file, name := filepath.Join(folder, entry.Name()), path.Join(name, entry.Name())
			mode := entry.Type()
			if mode&fs.ModeSymlink != 0 {
				if target, err := os.Stat(file); err == nil {
					mode = target.Mode()
				}
			}
			if mode.IsRegular() {
				each(name, func() (io.ReadCloser, error) { return os.Open(file) })
			} else if mode.IsDir() && depth < maxFolderDepth {
				err = errors.Join(err, descend(file, name, depth+1))
			}
		}
		return err
	}
	// With its parent, so that an engine keeps its name when only its metrics folder is given.
	return descend(absolute, path.Join(filepath.Base(filepath.Dir(absolute)), filepath.Base(absolute)), 0)
}

func walkArchive(file *bufio.Reader, each visit) error {
	const tarMagicAt = 257
	head, _ := file.Peek(tarMagicAt + len("ustar")) // a shorter file matches nothing below
	var stream io.Reader = file
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		unzipped, err := gzip.NewReader(file)
		if err != nil {
			return fmt.Errorf("%w: %w", errCutShort, err)
		}
		stream = unzipped
	case !bytes.HasSuffix(head, []byte("ustar")):
		return errors.New("not a folder, .tar.gz or .tar: unpack any other archive, and give the folder")
	}

	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// gzip checks its sum only at the very end, after tar's padding.
			const maxPadding = 1 << 20
			if _, err = io.CopyN(io.Discard, stream, maxPadding); err == nil || errors.Is(err, io.EOF) {
				return nil
			}
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errCutShort, err)
		}
		if header.Typeflag == tar.TypeReg {
			each(path.Join("engine", path.Clean("/"+header.Name)), func() (io.ReadCloser, error) { return io.NopCloser(archive), nil })
		}
	}
}
