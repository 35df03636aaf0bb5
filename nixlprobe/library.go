package nixlprobe

// #cgo LDFLAGS: -ldl
// #include "capi.h"
import "C"

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"unsafe"
)

// Available says whether this build can load NIXL.
const Available = true

// Library is a loaded NIXL. It stays loaded, since UCX leaves threads and hooks behind.
type Library struct {
	api *C.struct_capi
}

// Open loads the library at path; see [Find]. It first sets UCX_DEBUG_SIGNO and
// UCX_ERROR_SIGNALS for the whole process, or UCX would take signals that Go needs.
func Open(path string) (*Library, error) {
	if path == "" {
		return nil, fmt.Errorf("%w: the path is empty", ErrNoLibrary)
	}
	for name, value := range map[string]string{"UCX_DEBUG_SIGNO": "0", "UCX_ERROR_SIGNALS": ""} {
		if err := os.Setenv(name, value); err != nil {
			return nil, err
		}
	}
	api, why := new(C.struct_capi), new(reason)
	handle := C.capi_load(api, cString(path), &why[0], C.size_t(len(why)))
	switch {
	case handle == nil:
		return nil, fmt.Errorf("%w: %s", ErrNoLibrary, why)
	case bool(C.capi_is_stub(handle)):
		return nil, fmt.Errorf("%w: %s is NIXL's stub, which moves nothing", ErrNoLibrary, path)
	}
	return &Library{api}, nil
}

// reason is where C writes why a library did not load.
type reason [1024]C.char

func (r *reason) String() string { return C.GoString(&r[0]) }

// cString is for arguments that C does not keep.
func cString(text string) *C.char {
	return (*C.char)(unsafe.Pointer(&append([]byte(text), 0)[0]))
}

func check(function string, status C.int) error {
	if status != 0 {
		return &StatusError{function, int(status)}
	}
	return nil
}

// undo holds what must be released, and releases it in reverse order.
type undo []func() error

// made takes the result of a call that makes something, and on success notes how to destroy it.
func (u *undo) made(function string, status C.int, destroy func() C.int) error {
	if status == 0 {
		*u = append(*u, func() error {
			if status := destroy(); status != 0 {
				return fmt.Errorf("undoing nixl_capi_%s returned %d", function, status)
			}
			return nil
		})
	}
	return check(function, status)
}

// run returns the first error, but goes on after it.
func (u *undo) run() (first error) {
	for _, release := range slices.Backward(*u) {
		first = cmp.Or(first, release())
	}
	*u = nil
	return first
}
