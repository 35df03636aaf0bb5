package cpython

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/proc"
)

// source is an address space.
type source interface {
	// read fills buffer with the spans, one after another. It stops short,
	// without an error, at an address that is not mapped.
	read(buffer []byte, spans ...region) (int, error)
}

// memFile is the descriptor of /proc/PID/mem, which is bound to one address space.
type memFile int

func (f memFile) read(buffer []byte, spans ...region) (int, error) {
	total := 0
	for _, span := range spans {
		size := int(span.end - span.start)
		n, err := f.readAt(buffer[total:total+size], span.start)
		total += n
		if err != nil || n < size {
			return total, err
		}
	}
	return total, nil
}

func (f memFile) readAt(buffer []byte, address uint64) (int, error) {
	for {
		n, err := unix.Pread(int(f), buffer, int64(address))
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EIO):
			return 0, nil
		case err != nil:
			return 0, fmt.Errorf("reading memory: %w", err)
		case n == 0:
			return 0, ErrGone
		default:
			return n, nil
		}
	}
}

// check gives ErrGone once the address space has ended.
func (f memFile) check() error {
	_, err := f.readAt(make([]byte, 1), 0)
	return err
}

// vectorSource reads batches with process_vm_readv, which is three times as fast.
// That call goes by a PID, which can be reused, so it counts only if the file's
// address space was there both before and after it.
type vectorSource struct {
	file memFile
	pid  int
}

func (v vectorSource) read(buffer []byte, spans ...region) (int, error) {
	// With its two checks it takes three system calls, so it gains nothing on three short spans.
	const calls, short = 3, 16 << 10
	if len(spans) <= calls && len(buffer) < short {
		return v.file.read(buffer, spans...)
	}
	local, remote := []unix.Iovec{{Base: &buffer[0]}}, make([]unix.RemoteIovec, len(spans))
	local[0].SetLen(len(buffer))
	for i, span := range spans {
		remote[i] = unix.RemoteIovec{Base: uintptr(span.start), Len: int(span.end - span.start)}
	}
	if err := v.file.check(); err != nil {
		return 0, err
	}
	n, err := unix.ProcessVMReadv(v.pid, local, remote, 0)
	if err != nil {
		// The file tells a hole from an exit, and works where seccomp forbids the call.
		return v.file.read(buffer, spans...)
	}
	return n, v.file.check()
}

// newSource keeps to the file for a process that has no PID in kvscope's namespace.
func newSource(file memFile, process proc.Process) source {
	if pid, ok := process.LocalPID(); ok {
		return vectorSource{file, pid}
	}
	return file
}
