package discover

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
)

// stillTrusted returns those of the operator's PIDs that still mean what they meant. Linux reuses PIDs, and
// the process that gets one must not be read or probed, unless it is a launcher or has the same
// arguments, as in a container that has restarted.
func (s *Scanner) stillTrusted(pids []int) []int {
	return slices.DeleteFunc(slices.Clone(pids), func(pid int) bool {
		p := s.table.processes[pid]
		first, named := s.trusted[pid]
		if !named && p != nil {
			first = p.program
		}
		if p != nil && (p.launcher || first.arguments != 0 && p.arguments == first.arguments) {
			first.processID = p.processID
		}
		s.trusted[pid] = first
		return p == nil || p.processID != first.processID
	})
}

// draftsFromProcesses groups the processes into families: a launcher or trusted process with all that descends from it.
// An engine core that is in no family, as under Ray, is a stray, and makes one of its own.
func (s *Scanner) draftsFromProcesses(trusted []int, onlyTrusted bool) []draft {
	isRoot := func(p *process) bool { return slices.Contains(trusted, p.pid) || !onlyTrusted && p.launcher }
	families := map[*process][]*process{}
	strays := map[*process][]*process{}
	isCore := func(p *process) bool { return !onlyTrusted && engines.Titled(p.title).Kind == engine.Core }
	for _, p := range s.table.processes {
		if root := s.table.topmost(p, isRoot); root != nil {
			families[root] = append(families[root], p)
		} else if core := s.table.topmost(p, isCore); core != nil {
			strays[core] = append(strays[core], p)
		}
	}

	for _, family := range slices.AppendSeq(slices.Collect(maps.Values(families)), maps.Values(strays)) {
		slices.SortFunc(family, compareAge)
	}

	var drafts []draft
	launchers := map[program]*launcher{}
	for _, root := range slices.SortedFunc(maps.Keys(families), compareAge) {
		p := s.launcherOf(root, families[root])
		id := p.program
		if !p.launcher {
			id.arguments = 0 // a trusted program may change its title, and stay what it was
		}
		known := s.launchers[id]
		if known == nil {
			known = s.readLauncher(p)
		}
		launchers[id] = known
		drafts = append(drafts, s.draftsOf(root, families[root], known)...)
	}
	s.launchers = launchers
	for _, p := range slices.SortedFunc(maps.Keys(strays), compareAge) {
		// As a Slurm job ends, an engine core may outlive its launcher. It is no new server.
		if !p.inJob {
			drafts = append(drafts, s.draftOfStray(p, strays[p]))
		}
	}
	return drafts
}

// launcherOf looks through a trusted wrapper to its launcher, if it has just one.
func (s *Scanner) launcherOf(root *process, family []*process) *process {
	launchers := slices.DeleteFunc(slices.Clone(family), func(p *process) bool {
		return s.table.topmost(p, func(p *process) bool { return p.launcher }) != p
	})
	if len(launchers) == 1 {
		return launchers[0]
	}
	return root
}

func (s *Scanner) draftOfStray(p *process, family []*process) draft {
	cgroups := s.process(p.pid).Cgroups()
	d := draft{key: fmt.Sprint("/pid", p.pid), Server: Server{
		Identity: model.Identity{Name: s.nameByPID(p.pid), PID: p.pid, Job: cgroups.SlurmJob()}, Start: p.start, Processes: listed(family),
		Failure: model.Failf(model.ReasonNoHTTP, "no vLLM server started this engine: under Ray outside Kubernetes, name the node's metrics port with --engine"),
	}}
	if replica := s.table.topmost(p, func(p *process) bool { return engines.Titled(p.title).Role != "" }); replica != nil {
		d.Settings = &model.Settings{Role: engines.Titled(replica.title).Role}
	}
	d.placeIn(s.place(p.pid, cgroups.Pods()))
	return d
}

// maxProcesses bounds a family, which may start any number of compilers. The oldest are kept, and the workers are among them.
const maxProcesses = 512

func listed(family []*process) []model.Worker {
	processes := make([]model.Worker, min(len(family), maxProcesses))
	for i := range processes {
		processes[i] = model.Worker{PID: family[i].pid, Title: family[i].title}
	}
	return processes
}
