package discover

import (
	"net/netip"
	"slices"

	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
)

// This file finds servers from pod specs alone. With no socket table to check, a
// port is used only if the spec or the operator says that it serves HTTP.

// draftsFromSpecs returns the engines of the containers in which no server's process has been seen.
func (s *Scanner) draftsFromSpecs(running []draft) (drafts []draft) {
	for _, pod := range s.cluster.Pods {
		for i := range pod.Containers {
			c := &pod.Containers[i]
			if pod.Ended || !c.IsEngine() {
				continue
			}
			known := s.remember(pod.UID, pod)
			// The status may not have the container's id yet, and a guess at the container may be wrong.
			runs := func(d draft) bool {
				return d.pod == known && d.Command != nil && (d.container == c.Name || d.container == "" || c.Command == nil)
			}
			if !known.withProcess[c.ID] && !slices.ContainsFunc(running, runs) {
				drafts = append(drafts, s.draftsOfContainer(known, c)...)
			}
		}
	}
	return drafts
}

func (s *Scanner) draftsOfContainer(pod *knownPod, c *kube.Container) []draft {
	base := draft{Server: Server{Command: c.Command, Tentative: c.Suspected}, pod: pod, container: c.Name, key: "/" + c.Name}
	listeners := []engine.Listener{{}}
	if c.Command != nil {
		base.Settings = c.Command.Settings
		listeners, base.Failure = listenersOf(c.Command)
		if base.Failure != nil {
			return []draft{base}
		}
	}
	hidesMore := c.Command != nil && c.Command.HidesListeners
	if hidesMore {
		listeners = consecutiveListeners(pod.Pod, c, listeners[0])
	}
	drafts := base.split(listeners)
	for i, listener := range listeners {
		drafts[i].locate = func(server *Server, access model.Access) {
			chosen, failure := chooseListener(pod.Pod, c, listener, i, access)
			server.Failure = failure
			if failure == nil {
				s.locateInPod(server, pod.Pod, c, chosen)
			}
		}
	}
	// Say that the other ports are not read, or this one would pass for the whole container.
	if hidesMore && len(listeners) == 1 {
		base.key, base.Failure = "/other-ranks", model.Failf(model.ReasonHidden,
			"its container serves on several ports, and the spec does not show which: list them in its ports, or give kvscope the host's PID namespace")
		drafts = append(drafts, base)
	}
	return drafts
}

// consecutiveListeners returns a container's first listener, and one for each port that it declares in a row after that.
func consecutiveListeners(pod *kube.Pod, c *kube.Container, given engine.Listener) []engine.Listener {
	next, failure := chooseListener(pod, c, given, 0, model.Access{})
	if failure != nil || !slices.Contains(c.Ports, next.Port) {
		return []engine.Listener{given}
	}
	var run []engine.Listener
	for ; slices.Contains(c.Ports, next.Port) && !c.Reserves(next.Port); next.Port++ {
		run = append(run, next)
	}
	return run
}

// chooseListener returns the port that is known to serve the metrics of a container's n-th listener.
func chooseListener(pod *kube.Pod, c *kube.Container, given engine.Listener, n int, access model.Access) (engine.Listener, *model.Failure) {
	listener := given
	switch probed := c.ProbeAt(given.Port).Port != 0; {
	case access.Port != 0:
	case given.UnixSocket != "":
		return listener, model.Failf(model.ReasonHidden, "it listens on a Unix socket: use --port, or give kvscope the host's PID namespace")
	case given.Port != 0 && (c.PortSure || probed || slices.Contains(c.Ports, given.Port-n)):
	// Where each rank has a port, the probe may be their supervisor's. So a port after it counts only if it is declared.
	case len(c.Probes) > 0 && (n == 0 || slices.Contains(c.Ports, c.Probes[0].Port+n)):
		listener.Port = c.Probes[0].Port + n
	case c.StackPort != 0 && len(c.Probes) == 0:
		listener.Port = c.StackPort + n
	default:
		return listener, model.Failf(model.ReasonHidden, "its pod's spec does not show its HTTP port: give it an HTTP probe, or the annotation %s", kube.AnnotationPort)
	}
	if probe := c.ProbeAt(listener.Port); probe.Port != 0 {
		listener.TLS = probe.TLS
	}
	listener = overridden(listener, n, access)

	switch {
	case pod.Reserves(listener.Port), c.Command == nil && engines.IsDefaultSideChannel(listener.Port):
		return listener, errReserved(listener.Port)
	case listener.Port == given.Port && c.Command != nil && c.Command.OnlyLoopback:
		return listener, model.Failf(model.ReasonHidden, "it listens only on its pod's loopback: start it with --host 0.0.0.0")
	}
	return listener, nil
}

func errReserved(port int) *model.Failure {
	return model.Failf(model.ReasonHidden, "port %d may be a side channel, which one HTTP request would kill: give the HTTP port", port)
}

// podSocket is one port of one run of a container.
type podSocket struct {
	uid, containerID string
	address          netip.AddrPort
	tls              bool
}

func (s *Scanner) locateInPod(server *Server, pod *kube.Pod, c *kube.Container, listener engine.Listener) {
	address := netip.AddrPortFrom(pod.IP, uint16(listener.Port))
	socket := podSocket{pod.UID, c.ID, address, listener.TLS}
	endpoint := s.remotes[socket]
	answered := c.ProbeAt(listener.Port).Passed
	server.Outside = address
	switch {
	case !c.Running || !pod.IP.IsValid():
		server.Failure = model.Failf(model.ReasonStarting, "its container does not run yet")
	case !pod.HasAddress() || listener.Port != int(address.Port()):
		server.Failure = model.Failf(model.ReasonHidden, "%s is no address of a pod", hostPort(pod.IP.String(), listener.Port))
	case pod.HostNetwork:
		server.Failure = s.checkHostPort(pod, c, listener.Port, answered || endpoint != nil)
	}
	if server.Failure != nil {
		return
	}
	if endpoint == nil {
		endpoint = &Endpoint{TLS: listener.TLS, bound: address, remote: &remote{}}
	}
	endpoint.remote.ready.Store(answered)
	endpoint.remote.stale.Store(s.cluster.Stale(pod.Namespace))
	s.nextRemotes[socket], server.Endpoint, server.Address = endpoint, endpoint, endpoint.String()
}

// checkHostPort wants two proofs, since on the node's network a port may be anyone's. The container
// declares it, so the scheduler has kept it free, and the kubelet has had an HTTP answer there.
func (s *Scanner) checkHostPort(pod *kube.Pod, c *kube.Container, port int, answered bool) *model.Failure {
	switch {
	case s.cluster.Reserves(pod, port):
		return errReserved(port)
	case !slices.Contains(c.Ports, port) || !c.ProbeAt(port).Reported:
		return model.Failf(model.ReasonHidden, "on the host's network, port %d is not known to be its own: "+
			"list it in the container's ports with an HTTP readiness probe, or give kvscope the host's PID namespace", port)
	case !answered:
		return model.Failf(model.ReasonStarting, "its HTTP probe has not passed yet")
	}
	return nil
}
