package recording

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// pack writes a folder to a new .tar.gz, under one folder named after it. The
// headers carry no owner, since a recording may be published.
func pack(folder, archive string) (err error) {
	file, err := os.OpenFile(archive, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	zipped := gzip.NewWriter(file)
	writer := tar.NewWriter(zipped)
	defer func() {
		err = errors.Join(err, writer.Close(), zipped.Close(), file.Sync(), file.Close())
		if err != nil {
			err = errors.Join(err, os.Remove(archive))
		}
	}()

	top := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(archive), ".tgz"), ".tar.gz")
	files := os.DirFS(folder)
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		header := &tar.Header{Name: path.Join(top, name), Mode: fileMode, Size: int64(len(content)), ModTime: info.ModTime()}
		if err := writer.WriteHeader(header); err != nil {
			return err
		}
		_, err = writer.Write(content)
		return err
	})
}
