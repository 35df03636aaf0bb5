package path

import (
	"slices"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
)

// Placement is where an engine's process has been seen to have peers. It outlasts a peer's restart.
type Placement struct {
	// A peer is in sight if the node's kvscope watches it, on the node if its process is seen too, and in the network if it shares that namespace.
	PeerInSight, PeerOnNode, PeerInNetwork bool
	// PeerApart and PeerBeside are set by a peer outside, and inside, its PID and IPC namespaces.
	PeerApart, PeerBeside bool

	launcher model.Process
}

func (p *Placement) notePeers(e *detector.Engine) {
	if launcher := e.Sockets.Value.Launcher(); launcher != p.launcher {
		*p = Placement{launcher: launcher}
	}
	for _, peer := range e.Peers() {
		if peer.Node != e.Node {
			continue
		}
		here, there := e.Host.Value, peer.Host.Value
		p.PeerInSight = true
		p.PeerOnNode = p.PeerOnNode || !peer.Host.Time.IsZero()
		p.PeerInNetwork = p.PeerInNetwork || here.SharesNetwork(there)
		if here.Neighbourhood != "" && there.Neighbourhood != "" {
			beside := here.Neighbourhood == there.Neighbourhood
			p.PeerApart, p.PeerBeside = p.PeerApart || !beside, p.PeerBeside || beside
		}
	}
}

// allPeersOnNode goes by the connector's own list of peers. Without that, one peer on the node
// stands for all, but not in a cluster, where a pool's other pods may be anywhere.
func (p *Placement) allPeersOnNode(e *detector.Engine) bool {
	ids := model.DetailsOf(e.State.Value).Peers
	if len(ids) == 0 {
		return p.PeerOnNode && !e.Account.Transport.InPod
	}
	neighbours := e.Neighbours()
	return !slices.ContainsFunc(ids, func(id string) bool {
		return !slices.ContainsFunc(neighbours, func(other *detector.Engine) bool { return model.DetailsOf(other.State.Value).EngineID == id })
	})
}
