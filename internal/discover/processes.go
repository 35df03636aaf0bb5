package discover

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

const (
	// A process may exec or change its title, mostly early in its life. So it is
	// read at each of its first youngScans scans, and then at every recheckScans-th.
	youngScans, recheckScans = 24, 24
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
	// arguments is a hash: they can hold keys, so they are not kept.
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
	inJob bool
	// These are the scans that first saw it, last read it, and last found it running.
	firstScan, lastScan, listed int
}

// processTable is the node's processes. A scan lists them all, but reads only those that may have changed.
type processTable struct {
	root      string
	processes map[int]*process
	// scans counts all, and lastListing is the last that listed the processes.
	scans, lastListing int
	// admits says whether a process's arguments may be read.
	admits func(pid int) bool
	buffer [1024]byte
}

func (t *processTable) refresh(trusted []int, onlyKnown bool) error {
	t.scans++
	ofEngine := func(p *process) bool { return p.launcher || p.title != "" || slices.Contains(trusted, p.pid) }
	if onlyKnown && t.allSame(ofEngine) {
		return nil
	}
	running, err := t.list()
	if err != nil {
		return fmt.Errorf("listing processes: %w", err)
	}
	skipped := t.scans - t.lastListing - 1
	t.lastListing = t.scans
	for _, name := range running {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		p := t.processes[pid]
		switch {
		case p == nil || ofEngine(p):
			p = t.read(pid, p)
		case (t.scans-p.firstScan < youngScans || (t.scans+p.pid)%recheckScans <= skipped) && !t.unchanged(p):
			p = t.read(pid, p)
		}
		if p != nil {
			p.listed = t.scans
			t.processes[pid] = p
		}
	}
	maps.DeleteFunc(t.processes, func(_ int, p *process) bool { return p.listed != t.scans })
	t.rereadParents()
	return nil
}

// allSame reports whether the chosen processes still have their arguments, which one that has ended has not.
func (t *processTable) allSame(chosen func(*process) bool) bool {
	for _, p := range t.processes {
		if chosen(p) && maphash.Bytes(argumentsSeed, t.argumentsOf(p.pid)) != p.arguments {
			return false
		}
	}
	return true
}

// unchanged reports whether a process has the same arguments and parent as before. It reads only
// cmdline, which is cheaper than stat. That is enough: a zombie's arguments are empty, and a
// process gets another parent only when the first has ended, which the table shows.
func (t *processTable) unchanged(p *process) bool {
	parent := t.processes[p.parent]
	if p.arguments == 0 || parent == nil || parent.start > p.start || !t.admits(p.pid) {
		return false
	}
	return maphash.Bytes(argumentsSeed, t.argumentsOf(p.pid)) == p.arguments
}

// readFile returns nothing for a file that cannot be read. Its result is valid until the next call.
func (t *processTable) readFile(pid int, name string) []byte {
	text, _ := proc.ReadFile(t.root+"/"+strconv.Itoa(pid)+"/"+name, t.buffer[:])
	return text
}

func (t *processTable) argumentsOf(pid int) []byte {
	return bytes.TrimRight(t.readFile(pid, "cmdline"), "\x00")
}

func (t *processTable) list() ([]string, error) {
	folder, err := os.Open(t.root)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(-1)
}

// rereadParents reads the parents of new processes and of an engine's. An old shell is seldom read,
// but may exec a launcher; until that is seen, its children would pass for servers of their own.
func (t *processTable) rereadParents() {
	for _, child := range t.processes {
		if !child.launcher && child.title == "" && child.firstScan != t.scans {
			continue
		}
		if parent := t.processes[child.parent]; parent != nil && parent.lastScan != t.scans {
			t.processes[parent.pid] = cmp.Or(t.read(parent.pid, parent), parent)
		}
	}
}

// read returns nil for a process that has ended. It runs for thousands, so it parses only what it needs.
func (t *processTable) read(pid int, before *process) *process {
	stat, ok := proc.ParseStat(t.readFile(pid, "stat"))
	if !ok || stat.Zombie {
		return nil
	}
	p := &process{program: program{processID: processID{pid, stat.Start}}, parent: stat.Parent, firstScan: t.scans, lastScan: t.scans}
	if before != nil && before.processID == p.processID {
		p.firstScan, p.inJob = before.firstScan, before.inJob
	}
	if !t.admits(pid) {
		return p
	}
	if arguments := t.argumentsOf(pid); len(arguments) > 0 {
		argv := strings.Split(string(arguments), "\x00")
		p.launcher, p.arguments = engines.IsLauncher(argv), maphash.Bytes(argumentsSeed, arguments)
		if strings.Contains(argv[0], "::") {
			p.title = strings.Clone(model.CleanLabel(strings.TrimSpace(argv[0])))
		}
	}
	return p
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
