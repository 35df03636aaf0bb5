package network

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/proc"
)

// A virtual function that may not read a counter logs a kernel error at each try.
// So a file that fails is left alone, for longer each time.
const firstPause, pauseGrowth, longestPause = 30 * time.Second, 4, time.Hour

// portHistory is what is kept of a port between reads.
type portHistory struct {
	state  string
	failed map[string]pause
}

type pause struct {
	length time.Duration
	until  time.Time
}

// portFiles reads one port's files, once.
type portFiles struct {
	*portHistory
	tree   proc.Sysfs
	folder string
	now    time.Time

	listed     map[string][]string
	unreadable []string
}

// has lists each folder once, which is cheaper than trying the names of every driver.
func (f *portFiles) has(name string) bool {
	folder, base := path.Split(name)
	if _, known := f.listed[folder]; !known {
		f.listed[folder], _ = f.tree.List(path.Join(f.folder, folder))
	}
	return slices.Contains(f.listed[folder], base)
}

// readValue returns a file's value. One that is there but gives none is noted as unreadable.
func readValue[T any](f *portFiles, name string, parse func(string) (T, bool)) (value T, ok bool) {
	if !f.has(name) {
		return value, false
	}
	if last := f.failed[name]; !f.now.Before(last.until) {
		text, err := f.tree.Text(path.Join(f.folder, name))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrClosed) {
			return value, false // the device is leaving, or nobody waits any more
		}
		if parsed, ok := parse(text); ok && err == nil {
			delete(f.failed, name)
			return parsed, true
		}
		length := min(max(pauseGrowth*last.length, firstPause), longestPause)
		f.failed[name] = pause{length, f.now.Add(length)}
	}
	f.unreadable = append(f.unreadable, path.Base(name))
	return value, false
}

func parseCount(text string) (uint64, bool) {
	count, err := strconv.ParseUint(text, 10, 64)
	return count, err == nil
}

// states are the kernel's words for state and phys_state. No other gets into a label.
var states = []string{
	"nop", "down", "init", "armed", "active", "active_defer",
	"sleep", "polling", "disabled", "portconfigurationtraining", "linkup", "linkerrorrecovery", "phy test",
}

// parseState reads "4: ACTIVE". A word that it does not know is no reason to stop asking.
func parseState(text string) (string, bool) {
	_, word, ok := strings.Cut(strings.ToLower(text), ": ")
	if !slices.Contains(states, word) {
		word = ""
	}
	return word, ok
}

// parseRate reads "2.5 Gb/sec (1X SDR)" as bytes a second.
func parseRate(text string) (float64, bool) {
	const bytesPerGigabit, implausible = 1e9 / 8, 1e6
	digits, _, found := strings.Cut(text, " Gb/sec")
	gigabits, err := strconv.ParseFloat(digits, 64)
	return gigabits * bytesPerGigabit, found && err == nil && gigabits >= 0 && gigabits < implausible
}
