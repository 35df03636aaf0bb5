package recording

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// packer writes a .tar.gz with one folder at its top. The headers carry no owner, since a recording may be published.
type packer struct {
	*tar.Writer
	zipped *gzip.Writer
	top    string
}

func newPacker(to io.Writer, top string) *packer {
	zipped := gzip.NewWriter(to)
	return &packer{tar.NewWriter(zipped), zipped, top}
}

// begin starts a file, whose content is then written to the packer.
func (p *packer) begin(name string, size int, changed time.Time) error {
	return p.WriteHeader(&tar.Header{Name: path.Join(p.top, name), Mode: fileMode, Size: int64(size), ModTime: changed.Truncate(time.Second)})
}

func (p *packer) add(name string, content []byte, changed time.Time) error {
	if err := p.begin(name, len(content), changed); err != nil {
		return err
	}
	_, err := p.Write(content)
	return err
}

func (p *packer) Close() error { return errors.Join(p.Writer.Close(), p.zipped.Close()) }

// pack writes a folder to a new .tar.gz, under one folder named after it.
func pack(folder, archive string) (err error) {
	file, err := os.OpenFile(archive, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	p := newPacker(file, strings.TrimSuffix(strings.TrimSuffix(filepath.Base(archive), ".tgz"), ".tar.gz"))
	defer func() {
		err = errors.Join(err, p.Close(), file.Sync(), file.Close())
		if err != nil {
			err = errors.Join(err, os.Remove(archive))
		}
	}()

	files := os.DirFS(folder)
	add := func(name string) error {
		info, err := fs.Stat(files, name)
		if err != nil {
			return err
		}
		content, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		return p.add(name, content, info.ModTime())
	}
	// The manifest comes first, since its config says what to look for in the logs.
	if err := add(manifestFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name == manifestFile {
			return err
		}
		return add(name)
	})
}
