package nixlprobe

import (
	"errors"
	"fmt"
)

// Errors to test for with [errors.Is].
var (
	ErrNoCgo     = errors.New("this program was built without cgo, which NIXL needs")
	ErrNoLibrary = errors.New("no usable NIXL library")
	ErrNoGPU     = errors.New("no usable GPU")
	ErrClosed    = errors.New("the agent is closed")
)

// Memory is where a buffer lies.
type Memory string

// Kinds of memory.
const (
	Host Memory = "host"
	GPU  Memory = "gpu"
)

// Operation is the direction of a transfer, as seen by the agent that starts it.
type Operation string

// Operations.
const (
	Read  Operation = "read"
	Write Operation = "write"
)

// Config describes an agent.
type Config struct {
	// Name must differ from that of every peer.
	Name string
	// Size is that of the buffer, in bytes.
	Size   int64
	Memory Memory
	// Device is the CUDA ordinal of the GPU.
	Device int
}

// Endpoint is what another agent needs to reach an agent's buffer. Whoever has it
// can read and write that buffer, so keep it out of logs.
type Endpoint struct {
	Metadata []byte `json:"metadata"`
	Address  uint64 `json:"address"`
	Size     int64  `json:"size"`
	Memory   Memory `json:"memory"`
	Device   int    `json:"device"`
}

// Segment is one descriptor of a transfer: an offset in each buffer, and a length.
// NIXL may merge segments that are adjacent in both buffers.
type Segment struct {
	Local, Remote, Length int64
}

// Notification is the message that came with a peer's finished transfer.
type Notification struct {
	From, Text string
}

// StatusError is a call that NIXL refused. Most causes share the status -2.
type StatusError struct {
	Function string
	Status   int
}

var statusNames = map[int]string{-1: "invalid parameter", -2: "backend error", -3: "invalid state", -4: "exception"}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("nixl_capi_%s returned %d", e.Function, e.Status)
	if name, known := statusNames[e.Status]; known {
		text += " (" + name + ")"
	}
	return text
}
