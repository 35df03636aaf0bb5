package discover

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/kvscope/kvscope/internal/launch"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	// A process may exec or change its title, mostly early in its life. So it is
	// read at each of its first youngScans scans, and then at every recheckScans-th.
	youngScans, recheckScans = 24, 6
	// maxAncestors bounds a walk up a table whose parents changed as it was read.
	maxAncestors = 32
)

type processID struct {
	pid   int
	start uint64
}

type process struct {
	processID
	parent   int
	launcher bool
	// title is set where a process has replaced its arguments with one, as vLLM's do.
	title     string
	firstScan int
}

type processTable struct {
	fs        procfs.FS
	processes map[int]*process
	scans     int
}

func (t *processTable) refresh(trusted []int) error {
	running, err := t.fs.AllProcs()
	if err != nil {
		return fmt.Errorf("listing processes: %w", err)
	}
	t.scans++
	next := make(map[int]*process, len(running))
	for _, proc := range running {
		p := t.processes[proc.PID]
		if p == nil || p.launcher || p.title != "" || slices.Contains(trusted, p.pid) ||
			t.scans-p.firstScan < youngScans || (t.scans+p.pid)%recheckScans == 0 {
			p = t.read(proc, p)
		}
		if p != nil {
			next[proc.PID] = p
		}
	}
	t.processes = next
	return nil
}

// read returns nil for a process that has ended.
func (t *processTable) read(proc procfs.Proc, before *process) *process {
	stat, err := proc.Stat()
	if err != nil || stat.State == "Z" {
		return nil
	}
	p := &process{processID: processID{proc.PID, stat.Starttime}, parent: stat.PPID, firstScan: t.scans}
	if before != nil && before.processID == p.processID {
		p.firstScan = before.firstScan
	}
	if argv, err := proc.CmdLine(); err == nil && len(argv) > 0 {
		p.launcher = launch.IsLauncher(argv)
		if strings.Contains(argv[0], "::") {
			p.title = model.CleanLabel(strings.TrimSpace(argv[0]))
		}
	}
	return p
}

// sorted returns the processes, oldest first.
func (t *processTable) sorted() []*process {
	return slices.SortedFunc(maps.Values(t.processes), compareAge)
}

// topmost returns the highest of p and its ancestors that matches: a forked
// child looks like its launcher until it changes its title.
func (t *processTable) topmost(p *process, matches func(*process) bool) (found *process) {
	for range maxAncestors {
		if p == nil {
			break
		}
		if matches(p) {
			found = p
		}
		p = t.processes[p.parent]
	}
	return found
}

func compareAge(a, b *process) int {
	return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.pid, b.pid))
}
