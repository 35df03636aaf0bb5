package metrics

import "github.com/kvscope/kvscope/internal/model"

// The most series that each thing on a node can add.
const (
	NodeSeries   = 100
	EngineSeries = 860
	RankSeries   = 10
	FlowSeries   = 6
	GPUSeries    = 30
	// MaxFlows of an engine are 256, and one for each operation with the other peers.
	MaxFlows = 258
)

// PortSeries allows for the counters of every driver, each with a series that says it is full.
var PortSeries = 12 + 2*len(model.RDMACounters)

// Size is what the number of a node's series depends on. All are counted over the whole node.
type Size struct {
	Engines, Ranks int
	// Flows are pairs of an engine and a peer, once for each operation between them.
	Flows int
	// XIDs are pairs of a GPU and a code that it has reported.
	GPUs, XIDs, Ports int
}

// Cap returns the most series that /metrics has, whatever the engines do.
func (s Size) Cap() int {
	return NodeSeries + s.Engines*(EngineSeries+s.GPUs+s.Ports) + RankSeries*s.Ranks + FlowSeries*min(s.Flows, MaxFlows*s.Engines) +
		GPUSeries*s.GPUs + s.XIDs + PortSeries*s.Ports
}
