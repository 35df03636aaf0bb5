// Package cpython reads objects from a running CPython 3.10 to 3.14.
//
// It only reads memory: the process is not stopped, signalled or traced,
// and none of its files is opened. The process runs on meanwhile, so a table is
// read twice and accepted only if both passes agree. Its memory is untrusted:
// every pointer is checked, and every walk, size and string is bounded.
package cpython

import "errors"

// Errors of this package wrap one of these, fs.ErrPermission, or the context's error.
var (
	// ErrGone means that the process has ended, or has replaced its program.
	ErrGone = errors.New("the process has ended")
	// ErrNotPython means that no interpreter runs in the process, or none yet.
	ErrNotPython = errors.New("no Python runs in the process")
	// ErrUnsupported means that the layout of the interpreter's objects is not known.
	ErrUnsupported = errors.New("unsupported Python")
	// ErrUnstable means that an object changed during every attempt to read it.
	ErrUnstable = errors.New("no two passes over an object agreed")
	// ErrCorrupt means that memory does not hold what the pointers to it promise.
	ErrCorrupt = errors.New("malformed Python object")
)
