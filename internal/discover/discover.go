// Package discover finds vLLM servers through /proc. It only reads, and offers
// an address only if the server's own process listens there.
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

// Server is one vLLM server on this node.
type Server struct {
	model.Identity
	// Start tells this process from a later one with the same PID.
	Start uint64
	// Command is nil for an engine that no known launcher started.
	Command *launch.Command
	// Endpoint is where its metrics can be read; if nil, Failure says why.
	Endpoint *Endpoint
	Failure  *model.Failure
	// Port is the HTTP port that its arguments give, if they give one.
	Port int
	// Processes are the launcher and all that descends from it: any may hold a connector.
	Processes []model.Worker
}

// Scanner finds servers, and remembers enough to make the next scan cheap. It
// is not safe for concurrent use.
type Scanner struct {
	root, node string
	table      processTable
	launchers  map[program]*launcher
}

// launcher is what stays the same through the life of the program that started a server.
type launcher struct {
	pid int
	// recognised is false for a program that was only taken on trust.
	recognised bool
	network    network
	command    *launch.Command
	endpoints  map[launch.Listener]*Endpoint
}

// NewScanner reads the proc filesystem at root. node names this machine.
func NewScanner(root, node string) (*Scanner, error) {
	fs, err := procfs.NewFS(root)
	if err != nil {
		return nil, fmt.Errorf("--path.procfs: %w", err)
	}
	return &Scanner{root: root, node: node, table: processTable{fs: fs, processes: map[int]*process{}}}, nil
}

// Scan returns the servers that run now, oldest first. A trusted PID counts as a
// launcher whatever its name; with onlyTrusted, nothing else does.
func (s *Scanner) Scan(trusted []int, onlyTrusted bool) ([]Server, error) {
	if err := s.table.refresh(trusted); err != nil {
		return nil, err
	}
	isRoot := func(p *process) bool { return slices.Contains(trusted, p.pid) || !onlyTrusted && p.launcher }
	families := map[*process][]*process{}
	strays := map[*process][]*process{}
	isCore := func(p *process) bool { return !onlyTrusted && strings.HasPrefix(p.title, "VLLM::EngineCore") }
	for _, p := range s.table.sorted() {
		if root := s.table.topmost(p, isRoot); root != nil {
			families[root] = append(families[root], p)
		} else if core := s.table.topmost(p, isCore); core != nil {
			strays[core] = append(strays[core], p)
		}
	}

	var servers []Server
	launchers := map[program]*launcher{}
	for _, root := range slices.SortedFunc(maps.Keys(families), compareAge) {
		p := s.launcherOf(root, families[root])
		known := s.launchers[p.program]
		if known == nil {
			known = s.readLauncher(p)
		}
		launchers[p.program] = known
		servers = append(servers, s.serversOf(root, families[root], known)...)
	}
	s.launchers = launchers
	for _, p := range slices.SortedFunc(maps.Keys(strays), compareAge) {
		servers = append(servers, Server{
			Identity: model.Identity{Name: s.nameByPID(p.pid), PID: p.pid}, Start: p.start, Processes: listed(strays[p]),
			Failure: model.Failf(model.ReasonNoHTTP, "no vLLM server started this engine: under Ray, name the node's metrics port with --engine"),
		})
	}
	return renameClashes(servers), nil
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
	var argv, environ []string
	if proc, err := s.table.fs.Proc(p.pid); err == nil {
		// Either may be denied; the settings that they hold are then unknown.
		argv, _ = proc.CmdLine()
		environ, _ = proc.Environ()
	}
	return &launcher{
		pid: p.pid, recognised: p.launcher, network: s.networkOf(p.pid),
		command: launch.Parse(argv, environ, s.jail(p.pid).readFile), endpoints: map[launch.Listener]*Endpoint{},
	}
}

func (s *Scanner) serversOf(root *process, family []*process, l *launcher) []Server {
	base := Server{Identity: model.Identity{Name: s.nameByPID(root.pid), PID: root.pid, Settings: l.command.Settings()}, Start: root.start, Command: l.command}
	base.Processes = listed(family)
	// Only the front end is trusted with HTTP: an engine core's port is its side channel.
	frontEnd := []int{l.pid}
	for _, p := range family {
		if name, titled := strings.CutPrefix(p.title, l.command.TitlePrefix()); titled && p != root {
			base.Workers = append(base.Workers, model.Worker{PID: p.pid, Title: p.title})
			if strings.HasPrefix(name, "APIServer") {
				frontEnd = append(frontEnd, p.pid)
			}
		}
	}

	listeners, failure := l.command.Listeners()
	if base.Failure = failure; failure != nil {
		return []Server{base}
	}
	servers := make([]Server, len(listeners))
	for i, listener := range listeners {
		server := base
		if len(listeners) > 1 {
			settings := *base.Settings
			settings.DataParallelRanks = settings.DataParallelRanks[i : i+1]
			server.Settings = &settings
		}
		s.locate(&server, listener, l, frontEnd)
		servers[i] = server
	}
	return servers
}

// locate names a server after its address, and finds its socket.
func (s *Scanner) locate(server *Server, listener launch.Listener, l *launcher, frontEnd []int) {
	network := l.network
	if listener.UnixSocket != "" {
		server.Name = s.node + ":" + model.CleanLabel(listener.UnixSocket)
	} else {
		server.Name, server.Port = hostPort(cmp.Or(network.address(), s.node), listener.Port), listener.Port
		if network.foreign {
			server.Port = 0 // not the port of that number on this node
		}
	}

	endpoint, listened := l.endpoints[listener]
	if endpoint == nil || !endpoint.socket.StillOpen() {
		endpoint, server.Failure = s.findEndpoint(listener, network, frontEnd)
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
