// Package clock is one that the soak can set, for all its processes at once.
package clock

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/testenv"
)

// FolderVariable tells the binary where the clock lies.
const FolderVariable = "KVSCOPE_SOAK_FOLDER"

// Clock is how far the soak's clocks are from the machine's, in nanoseconds. It lies in a file that all its processes map.
type Clock struct{ Wall, Monotonic atomic.Int64 }

// Open returns the clock in a folder. A new one agrees with the machine's.
func Open(folder string) (*Clock, error) {
	const size = unsafe.Sizeof(Clock{})
	file, err := os.OpenFile(filepath.Join(folder, "clock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := file.Truncate(int64(size)); err != nil {
		return nil, err
	}
	mapped, err := unix.MmapPtr(int(file.Fd()), 0, nil, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return (*Clock)(mapped), err
}

// Now stands in for time.Now.
func (c *Clock) Now() time.Time {
	wall, monotonic := time.Duration(c.Wall.Load()), time.Duration(c.Monotonic.Load())
	return testenv.ClockSet(time.Now().Add(monotonic), wall-monotonic)
}
