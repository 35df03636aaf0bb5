package discover

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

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
	base.placeIn(at)
	if at.pod != nil {
		at.pod.withProcess[at.containerID] = true
		l.network.podIP = at.pod.IP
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
	if failure != nil {
		base.Failure = failure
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

// listenersOf returns one zero Listener if the arguments hide the port, since the operator may still give it.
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
		drafts[i] = d
		if listener.Port != 0 && listener.UnixSocket == "" {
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

// locate sets a server's Endpoint, or else its Failure. An endpoint is kept for as long as its socket is open.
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
		server.Failure = model.Failf(model.ReasonHidden, "its HTTP port is not known, because it is no launcher of vLLM or SGLang")
	case l.command.Problem != nil:
		server.Failure = model.Failf(model.ReasonHidden, "its HTTP port is not known, because %v: name it with --engine", l.command.Problem)
	default:
		server.Failure = model.Failf(model.ReasonStarting, "the server does not listen for HTTP yet")
	}
}
