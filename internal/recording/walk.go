package recording

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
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
// An error ends the walk.
type visit func(name string, content io.Reader) error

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
	return walkArchive(file, each)
}

// maxEntries bounds the files and folders, known or not. Links can make a small folder endless.
const maxEntries = 2 * maxScrapes

var errTooManyEntries = refuse("it has more than %d files and folders: replay a part of it", maxEntries)

// refusal is an error after which nothing of the recording is judged.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// maxFolderDepth reaches the scrapes of a recording that sits in a wrapping folder.
const maxFolderDepth = 3

func walkFolder(location string, each visit) error {
	absolute, err := filepath.Abs(location)
	if err != nil {
		return err
	}
	var seen int
	var unread error
	var descend func(folder, name string, depth int) error
	descend = func(folder, name string, depth int) (refused error) {
		entries, err := os.ReadDir(folder)
		seen, unread = seen+len(entries), cmp.Or(unread, err)
		if seen > maxEntries {
			return errTooManyEntries
		}
		for _, entry := range entries {
			file, name := filepath.Join(folder, entry.Name()), path.Join(name, entry.Name())
			mode := entry.Type()
			if mode&fs.ModeSymlink != 0 {
				if target, err := os.Stat(file); err == nil {
					mode = target.Mode()
				}
			}
			if mode.IsRegular() {
				refused = visitFile(file, name, each)
			} else if mode.IsDir() && depth < maxFolderDepth {
				refused = descend(file, name, depth+1)
			}
			if refused != nil {
				break
			}
		}
		return refused
	}
	// With its parent, so that an engine keeps its name when only its metrics folder is given.
	refused := descend(absolute, path.Join(filepath.Base(filepath.Dir(absolute)), filepath.Base(absolute)), 0)
	return cmp.Or(refused, unread)
}

// visitFile leaves it to the visitor to report a file that cannot be opened: it may be one that is ignored.
func visitFile(location, name string, each visit) error {
	file, err := os.Open(location)
	if err != nil {
		return each(name, unreadable{err})
	}
	defer file.Close()
	return each(name, file)
}

type unreadable struct{ err error }

func (u unreadable) Read([]byte) (int, error) { return 0, u.err }

func walkArchive(source io.Reader, each visit) error {
	packed := &counter{Reader: source}
	file := bufio.NewReader(packed)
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

	// The first also counts the files that are passed over, and the second the holes in sparse ones.
	whole := &unpacked{counter: counter{Reader: stream}, file: packed}
	archive := tar.NewReader(whole)
	content := &unpacked{counter: counter{Reader: archive}, file: packed}
	for range maxEntries {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) && !content.swollen {
			// gzip checks its sum only at the very end, after tar's padding.
			const maxPadding = 1 << 20
			_, err = io.CopyN(io.Discard, stream, maxPadding)
			if err == nil || errors.Is(err, io.EOF) {
				return nil
			}
		}
		const maxNameBytes = 4096
		switch {
		case whole.swollen || content.swollen:
			return errSwollen
		case err != nil:
			return fmt.Errorf("%w: %w", errCutShort, err)
		case len(header.Name) > maxNameBytes:
			return refuse("a name in it is longer than %d bytes", maxNameBytes)
		case header.Typeflag == tar.TypeReg:
			if err := each(path.Join("engine", path.Clean("/"+header.Name)), content); err != nil {
				return err
			}
		}
	}
	return errTooManyEntries
}
