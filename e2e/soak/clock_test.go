package soak

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/testenv"
)

// clock is how far the soak's clocks are from the machine's. It lies in a file that all its processes map.
type clock struct{ wall, monotonic atomic.Int64 }

func openClock(folder string) (*clock, error) {
	const size = unsafe.Sizeof(clock{})
	file, err := os.OpenFile(filepath.Join(folder, "clock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := file.Truncate(int64(size)); err != nil {
		return nil, err
	}
	mapped, err := unix.MmapPtr(int(file.Fd()), 0, nil, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return (*clock)(mapped), err
}

func (c *clock) now() time.Time {
	wall, monotonic := time.Duration(c.wall.Load()), time.Duration(c.monotonic.Load())
	return testenv.ClockSet(time.Now().Add(monotonic), wall-monotonic)
}
