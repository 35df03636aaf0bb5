package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file checks an engine's settings against the links that its node has.

func (s site) noFastPathOnNode() model.Verdict {
	switch {
	case !s.path.PeerOnNode || !s.cacheOnGPU() || !s.UCX || !s.makesTransfers() || s.path.IsFast() || s.host.Verbs == nil || s.opensRDMA():
		return model.Verdict{}
	case s.path.PeerApart && !s.path.PeerBeside:
		return mistake(catalogue.NoFastPathOnNode, model.Info, "It can open no RDMA device, and shares its PID and IPC namespaces with no peer on this node.")
	case s.Account.Compat.Mode != model.ConnectorPush && s.Links.KnowsNVLinks() && !s.Links.HasNVLink():
		return mistake(catalogue.NoFastPathOnNode, model.Info, "It pulls from a peer on this node, and has neither RDMA nor NVLink.")
	default:
		return model.Verdict{}
	}
}

func (s site) mixedCards() model.Verdict {
	if !s.UCX || !s.AllVariables || s.devices().restricts() || !s.opensRDMA() {
		return model.Verdict{}
	}
	var kinds, examples []string
	for _, port := range s.Links.Ports {
		if kind := fmt.Sprintf("%s, %.0f Gb/s", port.Fabric, port.Rate*8/1e9); port.IsFast() && port.Rate > 0 && !slices.Contains(kinds, kind) {
			kinds, examples = append(kinds, kind), append(examples, fmt.Sprintf("%s (%s)", port.Name(), kind))
		}
	}
	if len(kinds) < 2 {
		return model.Verdict{}
	}
	return mistake(catalogue.MixedCards, model.Info, "UCX_NET_DEVICES does not choose among %s.", strings.Join(examples, " and "))
}

func (s site) multiNodeNVLinkOff() model.Verdict {
	gpu := s.Links.MultiNodeGPU()
	if gpu == "" || s.MultiNodeNVLink || !s.UCX || !s.AllVariables || !s.AllArguments || !s.cacheOnGPU() || s.path.Likely() == model.PathNVLink {
		return model.Verdict{}
	}
	return mistake(catalogue.MultiNodeNVLinkOff, model.Info, "It runs on %s, without the cumem allocator or with UCX_CUDA_IPC_ENABLE_MNNVL off.", gpu)
}
