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
	"regexp"
	"slices"
)

// visit receives each file of a recording. Its name has at least one folder in it.
// An error ends the walk.
type visit func(name string, content io.Reader) error

// errCutShort means that the files visited so far are good, and the rest lost.
var errCutShort = errors.New("the archive is cut short or damaged")

// errOtherArchive is for one that was come across, and may or may not be a recording.
var errOtherArchive = errors.New("it was passed over: if it is a recording, unpack it")

// walker visits the regular files in folders and archives, at any depth. Nothing is unpacked to disk.
type walker struct {
	each visit
	// lost hears of a folder or an archive, within a location, that cannot be read to its end.
	lost func(name string, err error)
	// walked has the paths of the folders and archives so far, and repeats counts those that came again.
	walked  map[string]bool
	repeats int
	// These count against the limits, over all locations.
	entries int
	swelling
}

func newWalker(each visit, lost func(string, error)) walker {
	return walker{each: each, lost: lost, walked: map[string]bool{}}
}

func (w *walker) walk(location string) error {
	info, err := os.Stat(location)
	if err != nil {
		return err
	}
	// An engine keeps its name when only its metrics folder is given, and its neighbours when each one's folder is.
	location, err = filepath.Abs(location)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return w.folder(location, nil)
	default:
		return w.archiveFile(location)
	}
}

// again reports whether a path has been walked before, as it has when one location lies within another.
func (w *walker) again(path string) bool {
	if w.walked[path] {
		w.repeats++
		return true
	}
	w.walked[path] = true
	return false
}

// maxEntries bounds the files and folders, known or not. Links can make a small folder endless.
const maxEntries = 2 * maxScrapes

var errTooManyEntries = refuse("it has more than %d files and folders: replay a part of it", maxEntries)

// refusal is an error after which nothing of the recording is judged.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// folder follows links, but none that leads back to a folder above.
func (w *walker) folder(folder string, above []fs.FileInfo) error {
	info, err := os.Stat(folder)
	if err != nil || slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) || w.again(folder) {
		return err
	}
	entries, unread := os.ReadDir(folder)
	w.entries += len(entries)
	if w.entries > maxEntries {
		return errTooManyEntries
	}
	// The manifest comes first, since its config says what to look for in the logs.
	if i := slices.IndexFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == manifestFile }); i >= 0 {
		entries[0], entries[i] = entries[i], entries[0]
	}
	for _, entry := range entries {
		name, mode := filepath.Join(folder, entry.Name()), entry.Type()
		if mode&fs.ModeSymlink != 0 {
			if target, err := os.Stat(name); err == nil {
				mode = target.Mode()
			}
		}
		switch {
		case mode.IsDir():
			err = w.within(name, w.folder(name, append(above, info)))
		case mode.IsRegular() && isArchive(name):
			err = w.within(name, w.archiveFile(name))
		case mode.IsRegular():
			err = visitFile(name, w.file)
		}
		if err != nil {
			return err
		}
	}
	return unread
}

// within takes the outcome of walking a part of a location. Only a refusal keeps the other parts from being read.
func (w *walker) within(name string, err error) error {
	if _, refused := errors.AsType[refusal](err); refused || err == nil {
		return err
	}
	w.lost(name, err)
	return nil
}

// These leave out the hidden twin that macOS adds for each file that it packs.
var (
	isArchive      = regexp.MustCompile(`/[^./][^/]*\.(tar|tar\.gz|tgz)$`).MatchString
	isOtherArchive = regexp.MustCompile(`/[^./][^/]*\.(zip|7z|txz|tar\.(xz|zst|bz2))$`).MatchString
)

func (w *walker) file(name string, content io.Reader) error {
	if isOtherArchive(name) {
		w.lost(name, errOtherArchive)
		return nil
	}
	return w.each(name, content)
}

// visitFile leaves it to the visitor to report a file that cannot be opened: it may be one that is ignored.
func visitFile(name string, each visit) error {
	file, err := os.Open(name)
	if err != nil {
		return each(name, unreadable{err})
	}
	defer file.Close()
	return each(name, file)
}

type unreadable struct{ err error }

func (u unreadable) Read([]byte) (int, error) { return 0, u.err }

func (w *walker) archiveFile(name string) error {
	if w.again(name) {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return w.archive(name, &counter{file, &w.packed}, 0)
}

// maxNesting allows an archive of several nodes' archives, and one more around that.
const maxNesting = 2

// archive takes how many others it lies within.
func (w *walker) archive(name string, source io.Reader, nesting int) error {
	if nesting > maxNesting {
		return refuse("it has archives within archives, more than %d deep: unpack it, and give the folder", maxNesting)
	}
	stream, err := unzipped(source)
	if err != nil {
		return err
	}
	// The first also counts the files that are passed over, and the second the holes in sparse ones.
	archive := tar.NewReader(w.guard(stream, &w.whole))
	content := w.guard(archive, &w.content)
	for ; w.entries < maxEntries; w.entries++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) && !w.swollen {
			// gzip checks its sum only at the very end, after tar's padding.
			const maxPadding = 1 << 20
			_, err = io.CopyN(io.Discard, w.guard(stream, &w.whole), maxPadding)
			if err == nil || errors.Is(err, io.EOF) {
				return nil
			}
		}
		const maxNameBytes = 4096
		switch {
		case w.swollen:
			return errSwollen
		case err != nil:
			return fmt.Errorf("%w: %w", errCutShort, err)
		case len(header.Name) > maxNameBytes:
			return refuse("a name in it is longer than %d bytes", maxNameBytes)
		case header.Typeflag != tar.TypeReg:
			continue
		}
		// The added folder names an engine whose files lie at the archive's top.
		file := path.Join(name, "engine", path.Clean("/"+header.Name))
		if isArchive(file) {
			err = w.within(file, w.archive(file, content, nesting+1))
		} else {
			err = w.file(file, content)
		}
		if err != nil {
			return err
		}
	}
	return errTooManyEntries
}

// unzipped returns the stream of a tar, whether or not it is packed.
func unzipped(source io.Reader) (io.Reader, error) {
	file := bufio.NewReader(source)
	const tarMagicAt = 257
	head, _ := file.Peek(tarMagicAt + len("ustar")) // a shorter file matches nothing below
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		stream, err := gzip.NewReader(file)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errCutShort, err)
		}
		return stream, nil
	case bytes.HasSuffix(head, []byte("ustar")):
		return file, nil
	default:
		return nil, errors.New("not a folder, .tar.gz or .tar: unpack any other archive, and give the folder")
	}
}
