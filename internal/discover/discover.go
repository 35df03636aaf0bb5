// Package discover finds vLLM servers through /proc and in pod specs. It only reads,
// and offers an address only if the server's own HTTP is known to be there.
package discover

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// Server is one vLLM server on this node.
type Server struct {
	model.Identity
	// Start tells this process from a later one with the same PID.
	Start uint64
	// Command is nil for an engine that no known launcher started.
	Command *engine.Command
	// Endpoint is where its metrics can be read; if nil, Failure says why.
	Endpoint *Endpoint
	Failure  *model.Failure
	// Port is the HTTP port that its arguments give, if they give one.
	Port int
	// Outside is where it will listen, for one with an address of its own.
	Outside netip.AddrPort
	// Tentative is set for a container that only its labels point to. It is no engine until it serves vLLM's metrics.
	Tentative bool
	// PodProblem says what is wrong with its pod's annotations.
	PodProblem error
	// Processes are the launcher and all that descends from it: any may hold a connector.
	Processes []model.Worker
}

// Scanner finds servers, and remembers enough to make the next scan cheap. It
// is not safe for concurrent use.
type Scanner struct {
	// OnlyOwnUser leaves other users' processes alone.
	OnlyOwnUser bool

	node      string
	table     processTable
	launchers map[program]*launcher
	scans     int
	// trusted are the programs that had the trusted PIDs when each was first named.
	trusted map[int]program

	// listeners, cluster and logged last for one scan. listeners are by network namespace, and pods by uid.
	listeners            map[string][]proc.Listener
	cluster              *Cluster
	logged               map[string]*kube.Pod
	pods                 map[string]*knownPod
	remotes, nextRemotes map[podSocket]*Endpoint
}

// Query says what a scan looks for.
type Query struct {
	// A Trusted PID counts as a launcher whatever its name; with OnlyTrusted, no other process does.
	Trusted     []int
	OnlyTrusted bool
	// Cluster is nil outside Kubernetes.
	Cluster *Cluster
	// Access, if set, has the last word on whether and where a server is read.
	Access func(server model.Identity, annotated model.Access) model.Access
}

// launcher is what stays the same through the life of the program that started a server.
type launcher struct {
	pid int
	// recognised is false for a program that was only taken on trust.
	recognised bool
	network    network
	pods       []proc.Container
	job        string
	command    *engine.Command
	endpoints  map[engine.Listener]*Endpoint
}

// NewScanner reads the proc filesystem at root. node names this machine.
func NewScanner(root, node string) (*Scanner, error) {
	if _, err := procfs.NewFS(root); err != nil {
		return nil, fmt.Errorf("--path.procfs: %w", err)
	}
	return &Scanner{node: node, table: processTable{root: root, processes: map[int]*process{}}, pods: map[string]*knownPod{}, trusted: map[int]program{}}, nil
}

// Scan returns the servers that run now, oldest first, and then those that only pod specs show.
func (s *Scanner) Scan(query Query) ([]Server, error) {
	s.scans++
	s.cluster, s.nextRemotes = query.Cluster, map[podSocket]*Endpoint{}
	s.listeners = map[string][]proc.Listener{}
	s.refreshPods()
	var drafts []draft
	if !query.OnlyTrusted || len(query.Trusted) > 0 {
		s.table.admits = func(pid int) bool { return slices.Contains(query.Trusted, pid) || s.admits(pid) }
		if err := s.table.refresh(query.Trusted); err != nil {
			return nil, err
		}
		drafts = s.draftsFromProcesses(s.stillTrusted(query.Trusted), query.OnlyTrusted)
	}
	if s.cluster != nil {
		drafts = append(drafts, s.draftsFromSpecs(drafts)...)
		nameInPods(drafts)
	}

	var servers []Server
	for _, d := range drafts {
		var access model.Access
		if d.pod != nil {
			access = d.pod.Access
		}
		if query.Access != nil {
			access = query.Access(d.Identity, access)
		}
		if !access.Ignore && d.locate != nil {
			d.locate(&d.Server, access)
		}
		// A job's end looks like a crash of all its engines at once.
		if jobEnds := d.Job != "" && d.Failure == errNoLongerListens; !access.Ignore && !jobEnds {
			servers = append(servers, d.Server)
		}
	}
	s.remotes = s.nextRemotes
	return renameClashes(servers), nil
}

// stillTrusted leaves out a PID that has passed to a stranger, who must not be read or probed.
// A launcher is none, nor is the same command run again, as in a container that has restarted.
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
		if !p.inJob { // else it has only outlived its launcher, as the job ends
			drafts = append(drafts, s.draftOfStray(p, strays[p]))
		}
	}
	return drafts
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

// maxProcesses bounds a family. Workers are among its oldest, and compilers among the rest.
const maxProcesses = 512

func listed(family []*process) []model.Worker {
	processes := make([]model.Worker, min(len(family), maxProcesses))
	for i := range processes {
		processes[i] = model.Worker{PID: family[i].pid, Title: family[i].title}
	}
	return processes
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

func (s *Scanner) readLauncher(p *process) *launcher {
	// The arguments or the environment may be denied; the settings that they hold are then unknown.
	process := s.process(p.pid)
	var argv []string
	if reader, err := process.Procfs(); err == nil {
		argv, _ = reader.CmdLine()
	}
	environ, cgroups := process.Environ(), process.Cgroups()
	return &launcher{
		pods: cgroups.Pods(), job: cmp.Or(cgroups.SlurmJob(), jobIn(environ)),
		pid: p.pid, recognised: p.launcher, network: s.networkOf(p.pid),
		command: engines.Parse(argv, environ, process.ReadInside), endpoints: map[engine.Listener]*Endpoint{},
	}
}

func (s *Scanner) draftsOf(root *process, family []*process, l *launcher) []draft {
	base := draft{Server: Server{
		Identity: model.Identity{Name: s.nameByPID(root.pid), PID: root.pid, Settings: l.command.Settings, Job: l.job},
		Start:    root.start, Command: l.command, Processes: listed(family),
	}}
	at := s.place(l.pid, l.pods)
	if base.placeIn(at); at.pod != nil {
		at.pod.withProcess[at.containerID], l.network.podIP = true, at.pod.IP
	}
	base.key = "/" + cmp.Or(base.container, fmt.Sprint("pid", root.pid))
	// Only the front end is trusted with HTTP: an engine core's port is its side channel.
	frontEnd := []int{l.pid}
	for _, p := range family {
		p.inJob = base.Job != ""
		if strings.HasPrefix(p.title, l.command.TitlePrefix) && p != root {
			base.Workers = append(base.Workers, model.Worker{PID: p.pid, Title: p.title})
			if engines.Titled(p.title).Kind == engine.FrontEnd {
				frontEnd = append(frontEnd, p.pid)
			}
		}
	}

	listeners, failure := listenersOf(l.command)
	if base.Failure = failure; failure != nil {
		return []draft{base}
	}
	drafts := base.split(listeners)
	for i, listener := range listeners {
		s.nameByAddress(&drafts[i].Server, listener, l.network)
		drafts[i].locate = func(server *Server, access model.Access) {
			portHidden := l.command.NoListener
			switch listener := overridden(listener, i, access); {
			case portHidden != nil && access.Port == 0:
				server.Failure = portHidden
			case access.Port != 0 && l.command.Reserves(listener.Port):
				server.Failure = errReserved(listener.Port)
			default:
				s.locate(server, listener, l, frontEnd)
			}
		}
	}
	return drafts
}

// listenersOf has a zero Listener for a port that the arguments hide, which may yet be given.
func listenersOf(command *engine.Command) ([]engine.Listener, *model.Failure) {
	listeners, failure := command.Listeners, command.NoListener
	if failure != nil && failure.Reason == model.ReasonHidden {
		return []engine.Listener{{}}, nil
	}
	return listeners, failure
}

// split returns a server for each listener.
func (d draft) split(listeners []engine.Listener) []draft {
	drafts := make([]draft, len(listeners))
	for i, listener := range listeners {
		if drafts[i] = d; listener.Port != 0 && listener.UnixSocket == "" {
			drafts[i].key = fmt.Sprint(":", listener.Port)
		}
		if len(listeners) > 1 && len(listeners) == len(d.Settings.DataParallelRanks) {
			settings := *d.Settings
			settings.DataParallelRanks = settings.DataParallelRanks[i : i+1]
			drafts[i].Settings = &settings
		}
	}
	return drafts
}

// overridden applies the operator's port and scheme to a server's n-th listener.
func overridden(listener engine.Listener, n int, access model.Access) engine.Listener {
	if access.Port != 0 {
		listener.Port, listener.UnixSocket = access.Port+n, ""
	}
	if access.Scheme != "" {
		listener.TLS = access.Scheme == "https"
	}
	return listener
}

func (s *Scanner) nameByAddress(server *Server, listener engine.Listener, network network) {
	switch {
	case listener.UnixSocket != "":
		server.Name = s.node + ":" + model.CleanLabel(listener.UnixSocket)
	case listener.Port == 0:
	case network.foreign:
		server.Name = hostPort(cmp.Or(network.address(), s.node), listener.Port)
		server.Outside, _ = netip.ParseAddrPort(server.Name) // it may have no address
	default:
		server.Name, server.Port = hostPort(s.node, listener.Port), listener.Port
	}
}

// locate finds a server's socket.
func (s *Scanner) locate(server *Server, listener engine.Listener, l *launcher, frontEnd []int) {
	endpoint, listened := l.endpoints[listener]
	if endpoint == nil || endpoint.network != l.network || !endpoint.socket.StillOpen() {
		endpoint, server.Failure = s.findEndpoint(listener, l.network, frontEnd)
	}
	switch {
	case endpoint != nil:
		l.endpoints[listener], server.Endpoint, server.Address = endpoint, endpoint, endpoint.String()
	case server.Failure != nil:
	case listened:
		server.Failure = errNoLongerListens
	case !l.recognised:
		server.Failure = model.Failf(model.ReasonHidden, "its HTTP port is not known, because it is not one of vLLM's launchers")
	case l.command.Problem != nil:
		server.Failure = model.Failf(model.ReasonHidden, "its HTTP port is not known, because %v: name it with --engine", l.command.Problem)
	default:
		server.Failure = model.Failf(model.ReasonStarting, "the server does not listen for HTTP yet")
	}
}

func (s *Scanner) nameByPID(pid int) string { return fmt.Sprintf("%s:pid%d", s.node, pid) }

// renameClashes keeps names unique, as where servers share a port on different addresses.
func renameClashes(servers []Server) []Server {
	taken := map[string]bool{}
	for i := range servers {
		if server := &servers[i]; taken[server.Name] {
			server.Name = fmt.Sprintf("%s/pid%d", server.Name, server.PID)
		}
		taken[servers[i].Name] = true
	}
	return servers
}
