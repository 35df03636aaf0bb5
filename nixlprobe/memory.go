//go:build cgo

package nixlprobe

import (
	"fmt"
	"syscall"
	"unsafe"
)

// buffer is zeroed memory that Go neither moves nor frees. Callers check the bounds.
type buffer interface {
	address() uint64
	// use runs a function on a thread that may touch the buffer.
	use(func() error) error
	load(to []byte, offset int64) error
	store(from []byte, offset int64) error
	free() error
}

// memoryTypes are NIXL's numbers, from the header that capi.h links.
var memoryTypes = map[Memory]int{Host: 0, GPU: 1}

func allocate(config Config) (buffer, error) {
	switch config.Memory {
	case GPU:
		return allocateOnGPU(config.Device, config.Size)
	case Host:
		bytes, err := syscall.Mmap(-1, 0, int(config.Size), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
		if err != nil {
			return nil, fmt.Errorf("mapping %d bytes: %w", config.Size, err)
		}
		return hostBuffer(bytes), nil
	default:
		return nil, fmt.Errorf("unknown memory %q", config.Memory)
	}
}

type hostBuffer []byte

func (b hostBuffer) address() uint64        { return uint64(uintptr(unsafe.Pointer(&b[0]))) }
func (hostBuffer) use(f func() error) error { return f() }
func (b hostBuffer) free() error            { return syscall.Munmap(b) }

func (b hostBuffer) load(to []byte, offset int64) error {
	copy(to, b[offset:])
	return nil
}

func (b hostBuffer) store(from []byte, offset int64) error {
	copy(b[offset:], from)
	return nil
}

func within(offset, length, size int64) error {
	if offset < 0 || length < 0 || offset > size || length > size-offset {
		return fmt.Errorf("%d bytes at offset %d lie outside a buffer of %d", length, offset, size)
	}
	return nil
}
