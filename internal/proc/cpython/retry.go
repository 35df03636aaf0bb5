package cpython

import (
	"context"
	"errors"
	"maps"
	"time"
)

const (
	// maxAttempts, with the growing pause, outlast the 100 ms for which a CPU
	// quota can hold a process in the middle of a change.
	maxAttempts = 16
	// corruptAttempts in a row tell corruption from a pointer that had just been freed.
	corruptAttempts = 4
	// maxKeptTypes bounds the cache of built-in types, of which an engine's objects have a few dozen.
	maxKeptTypes = 64
)

// retry repeats an attempt until the process leaves the object alone for long enough.
func retry[T any](ctx context.Context, p *Process, attempt func() T) (T, error) {
	var nothing T
	malformed := 0
	for i := range maxAttempts {
		if err := sleep(ctx, time.Duration(i)*p.pause); err != nil {
			return nothing, err
		}
		p.beginAttempt()
		result := attempt()
		switch err := p.memory.err; {
		case err == nil:
			return result, nil
		case errors.Is(err, ErrUnstable):
			malformed = 0
		case errors.Is(err, ErrCorrupt) && malformed+1 < corruptAttempts:
			malformed++
		default:
			return nothing, err
		}
	}
	return nothing, ErrUnstable
}

func (p *Process) beginAttempt() {
	p.memory.beginAttempt()
	if p.types == nil || len(p.types) > maxKeptTypes {
		p.types = map[uint64]typeInfo{}
	}
	maps.DeleteFunc(p.types, func(_ uint64, info typeInfo) bool { return info.flags&flagHeapType != 0 })
}

func sleep(ctx context.Context, pause time.Duration) error {
	if pause > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return ctx.Err()
}
