package cpython

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Monotonic returns what time.monotonic() and time.perf_counter() give in the
// process now. It and the caller may each be in a time namespace:
// https://man7.org/linux/man-pages/man7/time_namespaces.7.html.
func (p *Process) Monotonic() (time.Duration, error) {
	// Only a process with one thread can change its namespace, and no offset ever changes.
	if time.Since(p.clockRead) > maxMapAge {
		ahead, err := p.clockOffset()
		if err != nil {
			return 0, fmt.Errorf("reading the clock: %w", err)
		}
		p.clockAhead, p.clockRead = ahead, time.Now()
	}
	var now unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano()) + p.clockAhead, err
}

// clockOffset returns how far the process's clock is ahead of the caller's.
func (p *Process) clockOffset() (time.Duration, error) {
	// A procfs has a "self" only for the processes of its PID namespace.
	self, err := os.OpenRoot(filepath.Join(p.procPath, "self"))
	if err != nil {
		self, err = os.OpenRoot("/proc/self")
	}
	if err != nil {
		return 0, err
	}
	defer self.Close()

	ours, ourErr := monotonicOffset(self)
	theirs, theirErr := monotonicOffset(p.folder)
	return theirs - ours, cmp.Or(ourErr, theirErr)
}

// monotonicOffset returns how far a process's clock is ahead of the host's.
func monotonicOffset(folder *os.Root) (time.Duration, error) {
	offsets, err := folder.ReadFile("timens_offsets")
	if errors.Is(err, fs.ErrNotExist) {
		// The kernel has no time namespaces, unless it is the process that is missing.
		_, err = startTime(folder)
		return 0, err
	}
	own, ownErr := folder.Readlink("ns/time")
	children, childrenErr := folder.Readlink("ns/time_for_children")
	if err := cmp.Or(err, ownErr, childrenErr); err != nil {
		return 0, orGone(err)
	}
	if own != children {
		return 0, errors.New("the kernel shows only the clock of the process's children, which is another")
	}
	// The monotonic clock is on the first line.
	var clock string
	var seconds, nanoseconds time.Duration
	_, err = fmt.Sscan(string(offsets), &clock, &seconds, &nanoseconds)
	return seconds*time.Second + nanoseconds, err
}
