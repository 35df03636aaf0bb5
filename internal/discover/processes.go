package discover

import (
	"cmp"
	"fmt"
	"hash/maphash"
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

// program is a process with what it runs, which an exec changes.
type program struct {
	processID
	// arguments is a hash of a launcher's: they can hold keys, so they are not kept.
	arguments uint64
}

var argumentsSeed = maphash.MakeSeed()

type process struct {
	program
	parent   int
	launcher bool
	// title is set where a process has replaced its arguments with one, as vLLM's do.
	title string
	// inJob is set once it has been seen to serve a Slurm job's engine.
	inJob               bool
	firstScan, lastScan int
}

type processTable struct {
	fs        procfs.FS
	processes map[int]*process
	scans     int
	// admits says whether a process's arguments may be read.
	admits func(pid int) bool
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
	t.rereadParents()
	return nil
}

// rereadParents catches an old shell that has become a launcher, whose children
// would otherwise pass for servers of their own until its turn comes.
func (t *processTable) rereadParents() {
	for _, child := range t.processes {
		parent := t.processes[child.parent]
		if !child.launcher && child.title == "" || parent == nil || parent.lastScan == t.scans {
			continue
		}
		if proc, err := t.fs.Proc(parent.pid); err == nil {
			t.processes[parent.pid] = cmp.Or(t.read(proc, parent), parent)
		}
	}
}

// read returns nil for a process that has ended.
func (t *processTable) read(proc procfs.Proc, before *process) *process {
	stat, err := proc.Stat()
	if err != nil || stat.State == "Z" {
		return nil
	}
	p := &process{program: program{processID: processID{proc.PID, stat.Starttime}}, parent: stat.PPID, firstScan: t.scans, lastScan: t.scans}
	if before != nil && before.processID == p.processID {
		p.firstScan, p.inJob = before.firstScan, before.inJob
	}
	if !t.admits(proc.PID) {
		return p
	}
	if argv, err := proc.CmdLine(); err == nil && len(argv) > 0 {
		if p.launcher = launch.IsLauncher(argv); p.launcher {
			p.arguments = maphash.String(argumentsSeed, strings.Join(argv, "\x00"))
		}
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
