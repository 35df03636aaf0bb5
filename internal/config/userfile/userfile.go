// Package userfile reads the small files that flags name: settings, tokens, keys and certificates.
//
// A user may name a pipe for any of them, as the shell does for <(…). A pipe gives its content once, and opening
// one waits for a writer, but most of these files are read again while kvscope runs, some by libraries.
// So a command first calls CopyPipes, and from then on reads only regular files.
package userfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// MaxBytes is what a ConfigMap or a Secret can hold.
const MaxBytes = 1 << 20

var (
	errNotRegular = errors.New("not a regular file")
	errTooLarge   = fmt.Errorf("larger than %d MiB", MaxBytes>>20)
)

// Read returns a regular file, and refuses any other without waiting. Its error is an *fs.PathError.
func Read(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: path, Err: errNotRegular}
	}
	return readBounded(file)
}

func readBounded(file *os.File) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if len(content) > MaxBytes {
		return nil, &fs.PathError{Op: "read", Path: file.Name(), Err: errTooLarge}
	}
	return content, err
}

// CopyPipes reads each path that names a pipe or a device to its end, and replaces it by the path of a copy
// in memory, which lasts as long as the process. Other paths, bad ones too, are left to whoever reads them.
func CopyPipes(ctx context.Context, paths ...*string) error {
	copies := map[string]string{} // one pipe may hold both a certificate and its key
	for _, path := range paths {
		info, err := os.Stat(*path)
		if err != nil || info.Mode().IsRegular() || info.IsDir() {
			continue
		}
		if copies[*path] == "" {
			copies[*path], err = copyPipe(ctx, *path)
		}
		if err != nil {
			return err
		}
		*path = copies[*path]
	}
	return nil
}

func copyPipe(ctx context.Context, path string) (copied string, err error) {
	var content []byte
	done := make(chan error, 1)
	go func() {
		pipe, err := os.Open(path)
		if err == nil {
			defer pipe.Close()
			content, err = readBounded(pipe)
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", fmt.Errorf("interrupted while waiting for the pipe %s", path)
	case err = <-done:
	}
	if err != nil {
		return "", err
	}
	descriptor, err := unix.MemfdCreate("pipe", unix.MFD_CLOEXEC)
	if err != nil {
		return "", fmt.Errorf("copying %s: %w", path, err)
	}
	copied = fmt.Sprint("/proc/self/fd/", descriptor)
	return copied, os.WriteFile(copied, content, 0)
}
