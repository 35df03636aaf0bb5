package proc

import (
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"
)

// ReadFile returns a whole file, in buffer if it fits. The kernel must bound its size,
// and write it in one piece: a short read is taken for the end, which in a table it need not be.
func ReadFile(path string, buffer []byte) ([]byte, error) {
	file, err := retry(func() (int, error) { return unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0) })
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(file)
	for text := buffer[:0]; ; {
		text = slices.Grow(text, 256)
		n, err := retry(func() (int, error) { return unix.Read(file, text[len(text):cap(text)]) })
		if err != nil {
			return nil, &fs.PathError{Op: "read", Path: path, Err: err}
		}
		text = text[:len(text)+n]
		if len(text) < cap(text) {
			return text, nil
		}
	}
}

func retry(call func() (int, error)) (int, error) {
	for {
		n, err := call()
		if !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
