package testenv

import (
	"time"
	"unsafe"
)

// ClockSet returns what time.Now would have, in place of now, had the wall clock been
// set by so much. The monotonic reading stays, which no method of time.Time allows.
func ClockSet(now time.Time, by time.Duration) time.Time {
	set := now.Add(by)
	(*struct {
		wall      uint64
		monotonic time.Duration
	})(unsafe.Pointer(&set)).monotonic -= by
	if set.Sub(now) != 0 || set.UnixNano()-now.UnixNano() != int64(by) {
		panic("the time has no monotonic reading, or this Go lays it out differently")
	}
	return set
}
