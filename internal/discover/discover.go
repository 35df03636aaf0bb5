// Package discover finds the engines' servers through /proc and in pod specs. It only reads,
// and offers an address only if the server's own HTTP is known to be there.
package discover

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/prometheus/procfs"

	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// Server is one server on this node.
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

	// pods are by uid.
	pods map[string]*knownPod
	// remotes are the endpoints that pod specs gave in the last scan, and nextRemotes those of this one.
	remotes, nextRemotes map[podSocket]*Endpoint

	// The rest lasts for one scan. listeners are by network namespace.
	cluster   *Cluster
	listeners map[string][]proc.Listener
	logged    map[string]*kube.Pod
}

// Query says what a scan looks for.
type Query struct {
	// A Trusted PID counts as a launcher whatever its name; with OnlyTrusted, no other process does.
	Trusted     []int
	OnlyTrusted bool
	// OnlyKnown looks for no new process, unless one of an engine's has ended or changed.
	OnlyKnown bool
	// Cluster is nil outside Kubernetes.
	Cluster *Cluster
	// Access, if set, has the last word on whether and where a server is read.
	Access func(server model.Identity, annotated model.Access) model.Access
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
		if err := s.table.refresh(query.Trusted, query.OnlyKnown); err != nil {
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
		// When a Slurm job ends, all its servers stop listening. They count as gone, though their processes may linger.
		if jobEnds := d.Job != "" && d.Failure == errNoLongerListens; !access.Ignore && !jobEnds {
			servers = append(servers, d.Server)
		}
	}
	s.remotes = s.nextRemotes
	return renameClashes(servers), nil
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

func (s *Scanner) process(pid int) proc.Process { return proc.Process{Mount: s.table.root, PID: pid} }
