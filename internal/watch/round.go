package watch

import (
	"time"

	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/model"
)

// Server is what is known of one server: the subject of a ServerSource.
type Server struct {
	model.Server
	// Time is that of the round.
	Time time.Time
	// Calm is set while nothing on the node hints at trouble. A source may then skip what seldom changes.
	Calm bool
	// Spec is nil for a server that only discovery knows, and Process is zero for one that it does not.
	Spec    *Spec
	Process discover.Server
	// Scrape is the text of its metrics, if no earlier Round had it. It is empty unless Options.Text asks for it.
	Scrape []byte
}

// InnerPID returns a process inside the server's container. Its PID may be that of a wrapper outside, given by pid=.
func (s Server) InnerPID() int {
	if len(s.Workers) > 0 {
		return s.Workers[0].PID
	}
	return s.PID
}

// RunsHere reports whether the server's process is seen, or it answers on this node.
func (s Server) RunsHere() bool {
	local := s.Spec == nil || s.Spec.isLocal()
	return s.PID != 0 || local && s.Metrics.Up()
}

// Node is what is known of the node: the subject of a NodeSource.
type Node struct {
	model.Node
	Servers []Server
	// Pods is zero outside Kubernetes.
	Pods kube.View
}

// Round is the node as it stands after its sources have been read.
type Round struct {
	Time    time.Time
	Servers []Server
	model.Node
}

// Readings returns the servers as the detectors may know them.
func (r Round) Readings() []model.Server {
	servers := make([]model.Server, len(r.Servers))
	for i, server := range r.Servers {
		servers[i] = server.Server
	}
	return servers
}
